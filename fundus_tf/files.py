"""Writes files whole or not at all, and never over one that is not ours."""

import csv
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from fundus_tf.errors import FundusError

DRAFT_PREFIX = ".draft-"
_LONGEST_START = 100_000
# The start of a file that cannot be ours, since no table of ours lies beside it.
NEVER = "(?!)"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def private_cache(name: str) -> Path:
    """A subfolder that the machine's other users cannot read, for patients' photographs."""
    root = os.environ.get("FUNDUS_TF_CACHE") or platformdirs.user_cache_dir("fundus-tf", False)
    (folder := Path(root, name)).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def is_ours(path: Path, start: str) -> bool:
    """Whether the file begins as the pattern `start` says, with any line ends."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.match(start, file.read(_LONGEST_START)))


def require_replaceable(path: Path, start: str) -> None:
    if path.exists() and not is_ours(path, start):
        raise FundusError(f"{path} was edited or is not ours. Move it, or choose another --out.")


@contextmanager
def writing_to(target: Path) -> Iterator[None]:
    """Names `target` in an error that names no file, as that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.filename and not Path(str(error.filename)).name.startswith(DRAFT_PREFIX):
            raise
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise OSError(error.errno, cause, str(target)) from error


@contextmanager
def written_aside(target: Path, durable: bool = False) -> Iterator[Path]:
    """Yields a hidden path to write a file or folder to, and renames it to `target` on success.

    A `durable` file is on the disk before that, so not even a power cut loses both versions.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{DRAFT_PREFIX}{uuid.uuid4().hex}{target.suffix}")
    try:
        with writing_to(target):
            yield draft
            if durable:
                with draft.open("rb+") as file:
                    os.fsync(file.fileno())
            os.replace(draft, target)
    finally:
        remove(draft)


def remove_drafts(paths: Iterable[Path]) -> None:
    """Those among `paths` that a killed `written_aside` left."""
    for path in paths:
        if re.match(f"{re.escape(DRAFT_PREFIX)}[0-9a-f]{{32}}", path.name):
            remove(path)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with written_aside(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def path_cell(path: Path) -> str:
    """Still a path that opens, and never the start of a spreadsheet formula."""
    return f"./{path}" if str(path).startswith(FORMULA_STARTS) else str(path)


def spreadsheet_safe(row: Mapping[str, Any]) -> dict[str, Any]:
    """Puts an apostrophe before any text that a spreadsheet would run as a formula."""
    return {
        key: f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
        for key, value in row.items()
    }


def write_csv(path: Path, rows: Iterable[Mapping[str, Any]], columns: Sequence[str] = ()) -> None:
    """Columns default to the first row's keys."""
    rows = list(rows)
    with (
        written_aside(path) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.DictWriter(file, columns or list(rows[0]))
        writer.writerow(spreadsheet_safe({name: name for name in writer.fieldnames}))
        writer.writerows(map(spreadsheet_safe, rows))


def read_csv(path: Path) -> list[dict[str, str]]:
    """Reads what `write_csv` wrote."""
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        return list(csv.DictReader(file))
