"""A data folder's files, indexed so that a table's rows find their photographs."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath, PureWindowsPath
from typing import TypeVar

from fundus_tf.data.digests import file_digest
from fundus_tf.data.photographs import SUFFIXES, bare_stem, looks_like_picture
from fundus_tf.data.tables import TEXT_SUFFIXES, WORKBOOK_SUFFIXES, Row, Table
from fundus_tf.progress import notice

AnyPath = TypeVar("AnyPath", bound=PurePath)


def folded(text: str) -> str:
    """Without the differences of letter case, and of how macOS stores accents."""
    return unicodedata.normalize("NFC", text).casefold()


def name_stem(name: str) -> str:
    """A table's name for a photograph, without its folders and its extension, if it has one."""
    path = PureWindowsPath(name.removesuffix(".gz"))  # Splits at either kind of slash.
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def is_table(path: Path) -> bool:
    # Excel keeps a `~$` lock file beside an open workbook.
    return path.suffix.lower() in TEXT_SUFFIXES | WORKBOOK_SUFFIXES and path.name[:2] != "~$"


def most_alike(paths: Sequence[AnyPath], named: PurePath) -> list[AnyPath]:
    """Those of `paths`, all with one stem, that share the most folder names with `named`."""
    folders = set(map(folded, named.parent.parts))
    return _highest(paths, lambda path: len(folders.intersection(map(folded, path.parent.parts))))


def _highest(paths: Sequence[AnyPath], score: Callable[[AnyPath], int]) -> list[AnyPath]:
    scores = [score(path) for path in paths]
    best = max(scores, default=0)
    return [path for path, value in zip(paths, scores, strict=True) if value == best]


@dataclass
class Listing:
    """
    Attributes:
        expected: The sets that the recipe or model is meant for.
        missing: Fills with the files that should be there and are not.
    """

    root: Path
    files: Sequence[Path]
    expected: Sequence[str] = ()
    missing: list[str] = field(default_factory=list)

    @cached_property
    def tables(self) -> list[Table]:
        return [Table(path) for path in self.files if is_table(path)]

    @cached_property
    def pictures(self) -> list[Path]:
        return [path for path in self.files if looks_like_picture(path)]

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for path in self.pictures:
            index[folded(bare_stem(path))].append(path)
        return index

    def rows(self, *columns: str | Collection[str]) -> Iterator[Row]:
        """The rows of every table that has these columns."""
        for table in self.tables:
            yield from table.rows(*columns)

    def picture(
        self, row: Row, name: str, folder: str = "", prefer: Callable[[Path], bool] = bool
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
        if not folder and os.path.isfile(exact):
            return exact
        found = self._by_stem.get(folded(name_stem(name)), [])
        found = [path for path in found if not folder or self._lies_in(path, folder)]
        if len(found) > 1:
            found = most_alike(_highest(found, prefer), written)
            found = _highest(found, lambda path: folded(path.name) == folded(written.name))
            found = _highest(found, lambda path: len(os.path.commonpath([path, row.table])))
            if any(file_digest(path) != file_digest(found[0]) for path in found):
                raise row.error(f"{name} may be {found[0]} or {found[1]}. Give its folder too")
        # A namesake in another folder is another patient's, if the named folder is there.
        if not found or (written.parent.name and not folder and _elsewhere(found[0], exact)):
            self.missing.append(f"{name} ({row.table.name}, row {row.number})")
            return None
        return found[0]

    def _lies_in(self, path: Path, pattern: str) -> bool:
        folders = path.relative_to(self.root).parent.parts or [self.root.resolve().name]
        return any(re.search(pattern, name, re.IGNORECASE) for name in folders)

    def report_missing(self) -> None:
        if self.missing:
            notice(
                f"{self.root}: {len(self.missing)} file(s) are missing, and their photographs are "
                f"left out. First: {self.missing[0]}."
            )


def _elsewhere(found: Path, named: Path) -> bool:
    return os.path.isdir(named.parent) and not found.parent.samefile(named.parent)
