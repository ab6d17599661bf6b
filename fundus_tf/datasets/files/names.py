"""Matches names to files, where many files may share a stem and differ only by their folders."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from pathlib import Path, PurePath, PureWindowsPath
from typing import Generic, TypeVar

from fundus_tf.images.finding import bare_stem
from fundus_tf.images.formats import SUFFIXES

AnyPath = TypeVar("AnyPath", bound=PurePath)


def folded(text: str) -> str:
    """Without the differences of letter case, and of how macOS stores accents."""
    return unicodedata.normalize("NFC", text).casefold()


def name_stem(name: str) -> str:
    """A table's name for a photograph, without its folders and its extension, if it has one."""
    path = PureWindowsPath(name.removesuffix(".gz"))  # Splits at either kind of slash.
    return path.stem if path.suffix.lower() in SUFFIXES else path.name


def stem_of(path: PurePath) -> str:
    """Of a file, or of a name that a table gives."""
    return folded(bare_stem(path) if isinstance(path, Path) else name_stem(path.name))


def shared_depth(folders: Iterable[Sequence[str]]) -> int:
    """How many folders wrap everything, as an archive's top folder does."""
    levels = zip(*folders, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def highest(paths: Sequence[AnyPath], score: Callable[[AnyPath], int]) -> list[AnyPath]:
    scores = [score(path) for path in paths]
    best = max(scores, default=0)
    return [path for path, value in zip(paths, scores, strict=True) if value == best]


class NameIndex(Generic[AnyPath]):
    def __init__(self, paths: Iterable[AnyPath], stem: Callable[[AnyPath], str] = stem_of) -> None:
        self._index: dict[tuple[str, str], list[AnyPath]] = defaultdict(list)
        for path in paths:
            for folder in {"", *_folders(path)}:
                self._index[stem(path), folder].append(path)

    def like(self, named: PurePath, stem: str | None = None) -> list[AnyPath]:
        """Those with this stem that share the most folder names with `named`."""
        stem, folders = stem_of(named) if stem is None else stem, _folders(named)
        return highest(self._few(stem, folders), lambda path: len(folders & _folders(path)))

    def ending_in(self, parts: tuple[str, ...]) -> list[AnyPath]:
        """Those whose `parts_of` end so, where one that is merely alike will not do."""
        few = self._few(parts[-1], set(parts[:-1]))
        return [path for path in few if parts_of(path)[-len(parts) :] == parts]

    def _few(self, stem: str, folders: set[str]) -> list[AnyPath]:
        """The rarest shared folder narrows them down without a look at each."""
        buckets = (self._index.get((stem, folder)) for folder in ("", *sorted(folders)))
        return min(filter(None, buckets), key=len, default=[])


def parts_of(path: PurePath) -> tuple[str, ...]:
    return (*map(folded, path.parent.parts), stem_of(path))


def _folders(path: PurePath) -> set[str]:
    return set(map(folded, path.parent.parts))
