"""A data folder's files, indexed so that a table's rows find their photographs."""

import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.names import NameIndex, folded, highest
from fundus_tf.datasets.files.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Row, Table
from fundus_tf.digests import file_digest
from fundus_tf.errors import FundusError
from fundus_tf.images.finding import looks_like_picture
from fundus_tf.images.formats import OTHER_FORMATS
from fundus_tf.progress import notice

_LABELS = columns.LABEL + columns.MASK


def is_table(path: Path) -> bool:
    # Excel keeps a `~$` lock file beside an open workbook.
    return path.suffix.lower() in TEXT_SUFFIXES | WORKBOOK_SUFFIXES and path.name[:2] != "~$"


@dataclass
class Listing:
    """
    Attributes:
        expected: The sets that the recipe or model is meant for.
        wanted: The labels that are asked for, or None for all that there are.
        named_table: The table that the user named in place of a folder.
        missing: Fills with the files that should be there and are not.
    """

    root: Path
    files: Sequence[Path]
    expected: Sequence[str] = ()
    wanted: Sequence[str] | None = None
    named_table: Path | None = None
    missing: list[str] = field(default_factory=list)
    unreadable_tables: list[FundusError] = field(default_factory=list)

    @cached_property
    def name(self) -> str:
        return self.root.resolve().name

    @cached_property
    def tables(self) -> list[Table]:
        """Those that can be read. A set may do without the others, so their errors are kept."""
        tables = []
        for path in filter(is_table, self.files):
            table = Table(path, path == self.named_table or _is_named_for_labels(path))
            # Most text files are notes or licences, which count for nothing.
            is_text = path.suffix.lower() == ".txt"
            try:
                next(table.first_cells(), None)
            except FundusError as error:
                if table.may_be_list or not is_text:
                    self.unreadable_tables.append(error)
                continue
            if not is_text or table.rows(columns.IMAGE, _LABELS + tuple(self.wanted or ())):
                tables.append(table)
        return tables

    @cached_property
    def pictures(self) -> list[Path]:
        """Less the raw or editable twins that cameras and drawing programs keep beside them."""
        found = [path for path in self.files if looks_like_picture(path)]
        readable = {p.with_suffix("") for p in found if p.suffix.lower() not in OTHER_FORMATS}
        return [
            path
            for path in found
            if path.suffix.lower() not in OTHER_FORMATS or path.with_suffix("") not in readable
        ]

    @cached_property
    def _name_index(self) -> NameIndex[Path]:
        return NameIndex(self.pictures)

    def folders_of(self, path: Path) -> tuple[str, ...]:
        return Path(os.path.relpath(path, self.root)).parent.parts

    def rows(self, *columns: str | Collection[str]) -> Iterator[Row]:
        """The rows of every table that has these columns."""
        for table in self.tables:
            yield from table.rows(*columns)

    def picture(
        self,
        row: Row,
        name: str,
        folder: str = "",
        prefer: Callable[[Path], int] = bool,
        other_than: Path | None = None,
    ) -> Path | None:
        """The photograph that a row names: by its path from the table, or else by its stem.

        Args:
            folder: A pattern that one of its folders must match, where splits share names.
            prefer: Decides first among several with that stem.
        """
        if not name:
            raise row.error("it names no photograph")
        written = PureWindowsPath(name)
        exact = Path(os.path.normpath(row.table.parent / written.as_posix()))
        if not folder and exact != other_than and os.path.isfile(exact):
            return exact
        found = [path for path in self._name_index.like(written) if path != other_than]
        found = [path for path in found if not folder or self._lies_in(path, folder)]
        if len(found) > 1:
            found = highest(found, prefer)
            found = highest(found, lambda path: folded(path.name) == folded(written.name))
            found = highest(found, lambda path: len(os.path.commonpath([path, row.table])))
            if any(file_digest(path) != file_digest(found[0]) for path in found):
                raise row.error(f"{name} may be {found[0]} or {found[1]}. Give its folder too")
        # A file of this name elsewhere is another patient's, if the named folder is there.
        if not found or (written.parent.name and not folder and _elsewhere(found[0], exact)):
            self.missing.append(f"{name} ({row.table.name}, row {row.number})")
            return None
        return found[0]

    def _lies_in(self, path: Path, pattern: str) -> bool:
        folders = self.folders_of(path) or [self.name]
        return any(re.search(pattern, name, re.IGNORECASE) for name in folders)

    def report_missing(self) -> None:
        for error in self.unreadable_tables:
            notice(f"{error} It is passed over.")
        if self.missing:
            notice(
                f"{self.root}: {len(self.missing)} file(s) are missing, and their photographs are "
                f"left out. First: {self.missing[0]}."
            )


def _is_named_for_labels(path: Path) -> bool:
    words = r"train(ing)?|val(id(ation)?)?|dev|test(ing)?|labels?|grades?|annotations?|pred\w*"
    return any(re.fullmatch(words, word) for word in re.split(r"[\W\d_]+", path.stem.lower()))


def _elsewhere(found: Path, named: Path) -> bool:
    return os.path.isdir(named.parent) and not found.parent.samefile(named.parent)
