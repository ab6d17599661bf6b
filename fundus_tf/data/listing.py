"""A data folder's files, indexed so that a table's rows find their photographs."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import TypeVar

from fundus_tf.data.digests import file_digest
from fundus_tf.data.photographs import SUFFIXES, bare_stem, looks_like_picture
from fundus_tf.data.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Row, Table
from fundus_tf.progress import notice

Found = TypeVar("Found")


def name_stem(name: str) -> str:
    """A table's name for a photograph, without its folders and its extension, if it has one."""
    path = PureWindowsPath(name)  # Splits at either kind of slash.
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


@dataclass
class Listing:
    """
    Attributes:
        expected: The sets that the recipe or model is meant for.
        missing: Fills with the rows whose photograph is not there.
    """

    root: Path
    files: Sequence[Path]
    expected: Sequence[str] = ()
    missing: list[tuple[Row, str]] = field(default_factory=list)

    @cached_property
    def tables(self) -> list[Table]:
        suffixes = TEXT_SUFFIXES | WORKBOOK_SUFFIXES
        # Excel keeps a `~$` lock file beside an open workbook.
        return [Table(p) for p in self.files if p.suffix.lower() in suffixes and p.name[:2] != "~$"]

    @cached_property
    def pictures(self) -> list[Path]:
        return [path for path in self.files if looks_like_picture(path)]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.pictures:
            index[bare_stem(path).casefold()].append(path)
        return index

    def rows(self, *columns: str | Collection[str]) -> Iterator[Row]:
        """The rows of every table that has these columns."""
        for table in self.tables:
            yield from table.rows(*columns)

    def picture(self, row: Row, name: str, folder: str = "") -> Path | None:
        """The photograph that a row names. Of several, the one that lies nearest to the table.

        Args:
            folder: A pattern that one of its folders must match, where splits share names.
        """
        if not name:
            raise row.error("it names no photograph")
        found = self._by_stem.get(name_stem(name).casefold(), [])
        if folder:
            found = [path for path in found if self._lies_in(path, folder)]
        if len(found) > 1:
            found = _highest(found, lambda path: len(os.path.commonpath([path, row.table])))
            if len(set(map(file_digest, found))) > 1:
                raise row.error(f"{name} may be {found[0]} or {found[1]}. Move one elsewhere")
        if not found:
            self.missing.append((row, name))
        return found[0] if found else None

    def _lies_in(self, path: Path, pattern: str) -> bool:
        folders = path.relative_to(self.root).parent.parts or [self.root.resolve().name]
        return any(re.search(pattern, name, re.IGNORECASE) for name in folders)

    def report_missing(self) -> None:
        if self.missing:
            row, name = self.missing[0]
            notice(
                f"{self.root}: {len(self.missing)} labelled photograph(s) are not there and are "
                f"left out, such as {name} ({row.table.name}, row {row.number})."
            )


def _highest(items: Iterable[Found], score: Callable[[Found], int]) -> list[Found]:
    scored = [(score(item), item) for item in items]
    best = max(value for value, _ in scored)
    return [item for value, item in scored if value == best]
