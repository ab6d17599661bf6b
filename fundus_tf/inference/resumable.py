"""A table with a row for each photograph, which grows row by row and is read again to resume."""

import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, get_args, get_type_hints

import filelock

from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.digests import UNREADABLE, file_digest
from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, require_replaceable, spreadsheet_safe, write_csv, writing_to
from fundus_tf.progress import notice, progress_bar
from fundus_tf.threads import map_ahead

STATUSES = ("ok", "ungradable", "unsupported", "not_fundus", "error")
REPLACED = "another photograph has since taken this file's name"
_FINGERPRINT = r"[0-9a-f]{6}-[0-9a-f]{16}-[0-9a-f]{12}(-[0-9a-f]{8})?"


@dataclass(frozen=True)
class TableRow:
    """A subclass adds a field for each further column. An empty cell is None.

    Attributes:
        image: The file, or empty for an array.
        fingerprint: By which a finished row is known again.
        LATER_COLUMNS: Those that a table of format 1 lacks.
    """

    image: str
    status: str
    detail: str = ""
    fingerprint: str = field(default="", kw_only=True)

    LATER_COLUMNS: ClassVar[Collection[str]] = ()

    @classmethod
    def columns(cls) -> list[str]:
        return sorted((each.name for each in fields(cls)), key="fingerprint".__eq__)

    def cells(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.columns()}

    @classmethod
    def from_cells(cls, cells: Mapping[str, str]) -> Self:
        """Raises `ValueError` if they are not what `cells` gave."""
        if cells["status"] not in STATUSES:
            raise ValueError(cells)
        optional = _optional_types(cls)  # type: ignore[arg-type]
        values: dict[str, Any] = {
            name: optional[name](text) if name in optional else text
            for name, text in cells.items()
            if text or name not in optional
        }
        return cls(**values)


@cache
def _optional_types(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind).items()
    return {name: get_args(hint)[0] for name, hint in hints if type(None) in get_args(hint)}


Row = TypeVar("Row", bound=TableRow)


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
        return cls(models, short_hash(file_digest(image), 16), place_of(image))

    @classmethod
    def of_row(cls, row: TableRow) -> Self:
        if not re.fullmatch(_FINGERPRINT, row.fingerprint):
            raise ValueError(row.fingerprint)
        return cls(*row.fingerprint.split("-"))

    @property
    def photograph(self) -> str:
        """One photograph at one path. A camera may give the path to another later."""
        return f"{self.content}-{self.place}"

    def stamp(self, row: Row) -> Row:
        """The row with this fingerprint, and with its own checksum."""
        origin = "-".join(self[:3])
        cells = replace(row, fingerprint=origin).cells().values()
        text = json.dumps([cell_text(cell) for cell in cells])
        return replace(row, fingerprint=f"{origin}-{short_hash(text, 8)}")


Prints = Mapping[Path, Fingerprint]


def photograph_of(row: TableRow) -> str:
    return Fingerprint.of_row(row).photograph


def place_of(image: str | Path) -> str:
    return short_hash(os.path.abspath(image), 12)


def short_hash(text: str, letters: int) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:letters]


_NO_CONTENT = short_hash(UNREADABLE, 16)


@contextmanager
def sole_writer(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(out / ".lock", timeout=0):
            yield
    except filelock.Timeout:
        raise FundusError(f"Another process is writing into {out}.") from None


def fingerprints(images: Sequence[Path], models: str) -> Prints:
    prints, of_file = {}, partial(Fingerprint.of_file, models=models)
    with progress_bar("Reading", len(images)) as advance:
        for image, fingerprint in zip(images, map_ahead(of_file, images), strict=True):
            prints[image] = fingerprint
            advance()
    return prints


def finished_rows(path: Path, kind: type[Row], *models: str) -> list[Row]:
    """An earlier call's rows by any of these models, less a last one that was cut short."""
    former = [name for name in kind.columns() if name not in kind.LATER_COLUMNS]
    require_replaceable(path, rf"({','.join(kind.columns())}|{','.join(former)})\n|\s*$")
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.exists() else ""
    try:
        header, *lines = [*filter(any, csv.reader(io.StringIO(text, newline="")))] or [[]]
        whole = lines if text.endswith("\n") else lines[:-1]
        rows = [kind.from_cells(dict(zip(header, line, strict=True))) for line in whole]
        others = {Fingerprint.of_row(row).models for row in rows} - set(models)
    except (csv.Error, ValueError):
        raise FundusError(f"{path} was edited or is not ours. Choose another --out.") from None
    if others:
        raise FundusError(f"{path} is from other models or options. Choose another --out.")
    for row in rows:
        if (own := Fingerprint.of_row(row)).checksum and own.stamp(row) != row:
            raise edited(path, row.image)
    return rows


def edited(table: Path, image: str) -> FundusError:
    return FundusError(
        f"{table} was edited, in the row of {image}. Undo that, or choose another --out."
    )


def still_true(
    earlier: Sequence[Row], prints: Prints, holds: Callable[[Row, Path], bool]
) -> dict[Path, Row]:
    """A photograph is known by its content, so it may have been moved or renamed."""
    by_origin: dict[tuple[str, str], list[Row]] = {}
    for row in earlier:
        by_origin.setdefault(Fingerprint.of_row(row)[:2], []).append(row)
    found = {}
    for image, each in prints.items():
        if kept := next((x for x in by_origin.get(each[:2], ()) if holds(x, image)), None):
            detail = _own_detail(kept)
            found[image] = each.stamp(replace(kept, image=path_cell(image), detail=detail))
    return found


def of_others(earlier: Sequence[Row], prints: Prints) -> list[Row]:
    """The rows that none of these photographs takes over. That of a path with no file goes.

    A row outlives its file, since a camera's card gives the same name to the next patient.
    """
    places, contents = {p.place for p in prints.values()}, {p.content for p in prints.values()}
    contents.add(_NO_CONTENT)
    others = []
    for row in earlier:
        own = Fingerprint.of_row(row)
        is_replaced = own.place in places or row.detail.endswith(REPLACED)
        is_all_that_is_left = own.content not in contents
        if is_replaced and is_all_that_is_left:
            detail = "; ".join(filter(None, [_own_detail(row), REPLACED]))
            others.append(own.stamp(replace(row, detail=detail)))
        elif not is_replaced and (is_there(row) or is_all_that_is_left):
            others.append(own.stamp(row))
    return others


def _own_detail(row: TableRow) -> str:
    return row.detail.removesuffix(REPLACED).removesuffix("; ")


def is_there(row: TableRow) -> bool:
    """A relative path may be from another working folder."""
    is_its_path = place_of(row.image) == Fingerprint.of_row(row).place
    return is_its_path and os.path.exists(row.image) and not row.detail.endswith(REPLACED)


def completed(
    path: Path,
    kind: type[Row],
    others: Sequence[Row],
    rows: Mapping[Path, Row | None],
    process: Callable[[Path], Row],
    activity: str,
) -> list[Row]:
    """Makes each of `rows` that is None, and returns them all. The table has `others` first."""
    done: dict[Path, Row] = {image: row for image, row in rows.items() if row}
    if done:
        notice(f"{len(done)} of {len(rows)} photographs were done before.")
    if others:
        notice(f"{path} also keeps its {len(others)} earlier photograph(s).")

    def write(own: Iterable[Row]) -> None:
        write_csv(path, (row.cells() for row in (*others, *own)), kind.columns())

    write(done.values())
    left = [image for image in rows if image not in done]
    with (
        writing_to(path),
        path.open("a", newline="", encoding="utf-8", errors="surrogateescape") as file,
        progress_bar(activity, len(rows), len(done)) as advance,
    ):
        writer = csv.DictWriter(file, kind.columns())
        for image, made in zip(left, map_ahead(process, left), strict=True):
            done[image] = made
            writer.writerow(spreadsheet_safe(made.cells()))
            file.flush()
            advance()
    write(ordered := [done[image] for image in rows])
    return ordered
