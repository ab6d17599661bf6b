"""`screening.csv`, which grows row by row, and is read again to resume."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fundus_tf.errors import FundusError
from fundus_tf.files import spreadsheet_safe, write_csv
from fundus_tf.screening.findings import COLUMNS, Findings

TABLE = "screening.csv"
_FINGERPRINT = re.compile(r"([0-9a-f]{6})-[0-9a-f]{16}")


def fingerprint(models: str, file_digest: str) -> str:
    return f"{models}-{file_digest[:16]}"


def finished_rows(path: Path, models: str) -> list[Findings]:
    """An earlier call's rows. One that was cut short is left out, and so is an `error`."""
    if not path.exists():
        return []
    edited = FundusError(f"{path} was edited or is not ours. Choose another --out.")
    rows = []
    with path.open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        try:
            header, *lines = [*filter(any, csv.reader(file))] or [COLUMNS]
            if header != COLUMNS or any(len(line) > len(COLUMNS) for line in lines):
                raise edited
            for line in lines:
                if len(line) == len(COLUMNS) and (whole := _FINGERPRINT.fullmatch(line[-1])):
                    if whole[1] != models:
                        raise FundusError(f"{path} is from other models. Choose another --out.")
                    rows.append(Findings.from_cells(dict(zip(COLUMNS, line, strict=True))))
        except (csv.Error, ValueError):
            raise edited from None
    return [row for row in rows if row.status != "error"]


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
