"""Reads label tables as people save them: CSV with any usual separator, or a workbook."""

import codecs
import csv
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook

from fundus_tf.errors import FundusError
from fundus_tf.images.formats import SUFFIXES

TEXT_SUFFIXES, WORKBOOK_SUFFIXES = {".csv", ".tsv", ".txt"}, {".xls", ".xlsx", ".ods"}
MAX_TABLE_BYTES = 200 * 2**20
# Rows that a title and notes may take up above the header.
_HEADER_WITHIN = 30
# A line of a list without a header: a picture's name, and its label or its mask's name.
_ENDING = "|".join(map(re.escape, sorted(SUFFIXES)))
_LISTED = re.compile(rf"(.+?(?:{_ENDING}))[\s,;]+([^,;\t]+?)\s*", re.IGNORECASE)


@lru_cache(4096)
def column_key(name: str) -> str:
    """`Image name `, `image_name` and `IMAGE-NAME` are one column."""
    return re.sub(r"[\W_]+", "", name.casefold())


def cell_text(value: object) -> str:
    """`2.0`, `2,0` and NumPy's `2.000e+00` are `2`, and our own `'=x` is `=x`."""
    return re.sub(r"^(\d+)[.,]0+(?:[eE]\+0+)?$|^'(?=[=+@-])", r"\1", str(value).strip())


def as_number(text: str) -> float | None:
    """With a decimal point or comma."""
    if re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?", text):
        return float(text.replace(",", "."))
    return None


@dataclass(frozen=True)
class Row:
    """`cells` are by `column_key`, and `headings` gives each such key as the table spells it.

    Attributes:
        doubled: The keys of several columns whose cells differ in this row.
    """

    table: Path
    number: int
    cells: dict[str, str]
    sheet: str = ""
    headings: Mapping[str, str] = field(default_factory=dict)
    doubled: Collection[str] = ()

    def __contains__(self, column: str) -> bool:
        return column_key(column) in self.cells

    def __getitem__(self, column: str) -> str:
        """The cell's text, which is empty if the table lacks that column."""
        text = self.cells.get(column_key(column), "")
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise self.error(f"{column} is not UTF-8 text. Save the table as CSV UTF-8")
        return text

    def has_any(self, columns: Sequence[str]) -> bool:
        return any(column in self for column in columns)

    def first_of(self, columns: Sequence[str]) -> str:
        return next((self[column] for column in columns if column in self), "")

    def whole_number(self, column: str, allowed: range) -> int:
        if self[column] not in map(str, allowed):
            expected = f"a whole number from {allowed[0]} to {allowed[-1]}"
            raise self.error(f"{column} must be {expected}, not {self[column]!r}")
        return int(self[column])

    @property
    def place(self) -> str:
        sheet = f", sheet {self.sheet}" if self.sheet else ""
        return f"{self.table}{sheet}, row {self.number}"

    def error(self, cause: str) -> FundusError:
        return FundusError(f"{self.place}: {cause}.")


@dataclass(frozen=True)
class Table:
    """
    Attributes:
        may_be_list: It may lack a header, and have lines such as `12.jpg 3`.
    """

    path: Path
    may_be_list: bool = False

    def rows(self, *columns: str | Collection[str]) -> list[Row]:
        """The filled rows below the first header that has all `columns`, or none without one.

        A column is given by its name, or by all the names that it may have.
        """
        wanted = [{column_key(n) for n in ([c] if isinstance(c, str) else c)} for c in columns]
        rows = []
        for way, (sheet, top) in enumerate(self._tops):
            headers = ([column_key(str(cell)) for cell in line] for line in top)
            fitting = (
                (n, h) for n, h in enumerate(headers, 1) if all(w.intersection(h) for w in wanted)
            )
            if found := next(fitting, None):
                skip, header = found
                if twice := [name for name in set().union(*wanted) if header.count(name) > 1]:
                    raise FundusError(f"{self.path} has two columns named {twice[0]}.")
                rows += self._below(sheet, top[skip - 1], skip, self._readings(strict=True)[way][1])
                if not sheet:  # One separator is the right one, but every sheet counts.
                    break
        if rows or not all(names & {"image", "label", "mask"} for names in wanted):
            return rows
        return [row for row in self._listed if all(names & set(row.cells) for names in wanted)]

    @cached_property
    def _listed(self) -> list[Row]:
        """Its rows as a list, if its first line is one."""
        if not self.may_be_list or self.path.suffix.lower() not in TEXT_SUFFIXES:
            return []
        rows: list[Row] = []
        for number, line in enumerate(self._lines(), 1):
            if found := _LISTED.fullmatch(line.strip()):
                column = "mask" if Path(found[2]).suffix.lower() in SUFFIXES else "label"
                if re.fullmatch(r"[\d.]+(\s+[\d.]+)+", found[2]):
                    raise Row(self.path, number, {}).error("it has several labels, and no header")
                cells = {"image": found[1], column: cell_text(found[2])}
                rows.append(Row(self.path, number, cells))
            elif rows and line.strip(" ,;\t\r\n"):
                raise Row(self.path, number, {}).error("expected a picture's name and its label")
            elif line.strip():
                return []
        return rows

    def first_cells(self) -> Iterator[str]:
        return (cell_text(cell) for _, top in self._tops for line in top for cell in line)

    def _below(
        self, sheet: str, spelt: Sequence[object], skip: int, lines: Iterator[Sequence[object]]
    ) -> list[Row]:
        header = [column_key(str(cell)) for cell in spelt]
        headings, rows = dict(zip(header, map(cell_text, spelt), strict=True)), []
        try:
            for number, line in islice(enumerate(lines, 1), skip, None):
                cells = [cell_text(cell) for cell in line]
                named = dict(zip(header, cells, strict=False))
                pairs = zip(header, cells, strict=False) if len(headings) < len(header) else ()
                doubled = [key for key, cell in pairs if cell != named[key]]
                row = Row(self.path, number, named, sheet, headings, doubled or ())
                if any(cells[len(header) :]):
                    raise row.error("it has more cells than the header. Is a separator unquoted?")
                if any(cells):
                    rows.append(row)
        except csv.Error as error:
            last = rows[-1].number if rows else skip
            raise FundusError(
                f"{self.path}, after row {last}: {error}. Is a quotation mark astray?"
            ) from None
        return rows

    @cached_property
    def _tops(self) -> list[tuple[str, list[Sequence[object]]]]:
        try:
            if self.path.stat().st_size > MAX_TABLE_BYTES:
                raise FundusError(f"{self.path} is larger than {MAX_TABLE_BYTES >> 20} MB.")
            with self.path.open("rb") as file:
                if file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                    raise FundusError(f"{self.path} is UTF-16 text. Save it as CSV UTF-8.")
            return [(name, list(islice(lines, _HEADER_WITHIN))) for name, lines in self._readings()]
        except (CalamineError, OSError, csv.Error) as error:
            raise FundusError(f"{self.path} cannot be read: {error}.") from None

    def _readings(self, strict: bool = False) -> list[tuple[str, Iterator[Sequence[object]]]]:
        """Each sheet's name and lines, or the text's lines as split by each separator."""
        if self.path.suffix.lower() in TEXT_SUFFIXES:
            return [("", self._split(separator, strict)) for separator in ",;\t"]
        with CalamineWorkbook.from_path(self.path) as book:
            sheets = [
                book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            ]
        return [(sheet.name, sheet.iter_rows()) for sheet in sheets if sheet.height]

    def _split(self, separator: str, strict: bool) -> Iterator[list[str]]:
        return csv.reader(self._lines(), delimiter=separator, skipinitialspace=True, strict=strict)

    def _lines(self) -> Iterator[str]:
        # Bytes of another encoding matter only in a cell that is used, where `Row` names them.
        with self.path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            yield from file
