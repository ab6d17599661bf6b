"""`screening.csv`, which grows row by row, and is read again to resume."""

import csv
import hashlib
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from fundus_tf.data.digests import file_digest
from fundus_tf.errors import FundusError
from fundus_tf.files import spreadsheet_safe, write_csv
from fundus_tf.screening.findings import COLUMNS, Findings

TABLE = "screening.csv"


class Fingerprint(NamedTuple):
    """Short hashes of what a row came from. `place` is of the file's absolute path."""

    models: str
    content: str
    place: str

    @classmethod
    def of_file(cls, image: Path, models: str) -> Self:
        return cls(models, _hash(file_digest(image), 16), place_of(image))

    @classmethod
    def of_row(cls, row: Findings) -> Self:
        if not re.fullmatch(r"[0-9a-f]{6}-[0-9a-f]{16}-[0-9a-f]{12}", row.fingerprint):
            raise ValueError(row.fingerprint)
        return cls(*row.fingerprint.split("-"))

    def __str__(self) -> str:
        return "-".join(self)


def place_of(image: str | Path) -> str:
    return _hash(os.path.abspath(image), 12)


def _hash(text: str, letters: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:letters]


def finished_rows(path: Path, models: str) -> list[Findings]:
    """An earlier call's rows, less a last one that was cut short."""
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.exists() else ""
    try:
        header, *lines = [*filter(any, csv.reader(io.StringIO(text, newline="")))] or [COLUMNS]
        if header != COLUMNS:
            raise ValueError(header)
        whole = lines if text.endswith("\n") else lines[:-1]
        rows = [Findings.from_cells(dict(zip(COLUMNS, line, strict=True))) for line in whole]
        others = {Fingerprint.of_row(row).models for row in rows} - {models}
    except (csv.Error, ValueError):
        raise FundusError(f"{path} was edited or is not ours. Choose another --out.") from None
    if others:
        raise FundusError(f"{path} is from other models. Choose another --out.")
    return rows


def write_rows(path: Path, rows: Iterable[Findings]) -> None:
    write_csv(path, (row.cells() for row in rows), COLUMNS)


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Findings], None]]:
    with path.open("a", newline="", encoding="utf-8", errors="surrogateescape") as file:
        writer = csv.DictWriter(file, COLUMNS)

        def append(row: Findings) -> None:
            writer.writerow(spreadsheet_safe(row.cells()))
            file.flush()

        yield append
