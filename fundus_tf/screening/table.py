"""`screening.csv`, which grows row by row, and is read again to resume."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.digests import UNREADABLE, file_digest
from fundus_tf.errors import FundusError
from fundus_tf.files import require_replaceable, spreadsheet_safe, write_csv, writing_to
from fundus_tf.screening.findings import COLUMNS, Findings

TABLE = "screening.csv"
_FINGERPRINT = r"[0-9a-f]{6}-[0-9a-f]{16}-[0-9a-f]{12}(-[0-9a-f]{8})?"


class Fingerprint(NamedTuple):
    """Short hashes of what a row came from, and of the row.

    Attributes:
        place: Of the file's absolute path.
        checksum: Of the row's other cells, so that an edit shows. Rows of format 1 have none.
    """

    models: str
    content: str
    place: str
    checksum: str = ""

    @classmethod
    def of_file(cls, image: Path, models: str) -> Self:
        return cls(models, _hash(file_digest(image), 16), place_of(image))

    @classmethod
    def of_row(cls, row: Findings) -> Self:
        if not re.fullmatch(_FINGERPRINT, row.fingerprint):
            raise ValueError(row.fingerprint)
        return cls(*row.fingerprint.split("-"))

    @property
    def photograph(self) -> str:
        """One photograph at one path. A camera may give the path to another later."""
        return f"{self.content}-{self.place}"

    def stamp(self, row: Findings) -> Findings:
        """The row with this fingerprint, and with its own checksum."""
        origin = "-".join(self[:3])
        cells = replace(row, fingerprint=origin).cells().values()
        text = json.dumps([cell_text(cell) for cell in cells])
        return replace(row, fingerprint=f"{origin}-{_hash(text, 8)}")


def photograph_of(row: Findings) -> str:
    return Fingerprint.of_row(row).photograph


def place_of(image: str | Path) -> str:
    return _hash(os.path.abspath(image), 12)


def _hash(text: str, letters: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:letters]


NO_CONTENT = _hash(UNREADABLE, 16)


def finished_rows(path: Path, models: str) -> list[Findings]:
    """An earlier call's rows, less a last one that was cut short."""
    require_replaceable(path, rf"{','.join(COLUMNS)}\n|\s*$")
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.exists() else ""
    try:
        lines = [*filter(any, csv.reader(io.StringIO(text, newline="")))][1:]
        whole = lines if text.endswith("\n") else lines[:-1]
        rows = [Findings.from_cells(dict(zip(COLUMNS, line, strict=True))) for line in whole]
        others = {Fingerprint.of_row(row).models for row in rows} - {models}
    except (csv.Error, ValueError):
        raise FundusError(f"{path} was edited or is not ours. Choose another --out.") from None
    if others:
        raise FundusError(f"{path} is from other models. Choose another --out.")
    for row in rows:
        if (own := Fingerprint.of_row(row)).checksum and own.stamp(row) != row:
            raise edited(path, row.image)
    return rows


def edited(table: Path, image: str) -> FundusError:
    return FundusError(
        f"{table} was edited, in the row of {image}. Undo that, or choose another --out."
    )


def write_rows(path: Path, rows: Iterable[Findings]) -> None:
    write_csv(path, (row.cells() for row in rows), COLUMNS)


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Findings], None]]:
    with (
        writing_to(path),
        path.open("a", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.DictWriter(file, COLUMNS)

        def append(row: Findings) -> None:
            writer.writerow(spreadsheet_safe(row.cells()))
            file.flush()

        yield append
