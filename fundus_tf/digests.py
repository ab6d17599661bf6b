"""Hashes that are the same on every machine and in every library version."""

import hashlib
from functools import lru_cache
from pathlib import Path

UNREADABLE = "unreadable"


def file_digest(path: Path) -> str:
    """Of the file's content. A file is read again only if it has changed."""
    try:
        status = path.stat()
        return _digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:  # Whoever decodes the file reports why it cannot be read.
        return UNREADABLE


@lru_cache(maxsize=2**18)
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def shuffled_place(text: str) -> bytes:
    """Sorting by this shuffles."""
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()


def split_by_name(name: str, one_in: int = 5) -> str:
    """For sets with no published split. No other file's presence can change the answer."""
    return "train" if int.from_bytes(shuffled_place(name.casefold())) % one_in else "test"
