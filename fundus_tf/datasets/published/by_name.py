"""Finds a published set's files by their names, so that its folders may be renamed or nested."""

import re
from collections.abc import Sequence
from pathlib import Path

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.digests import file_digest
from fundus_tf.errors import FundusError
from fundus_tf.images.finding import bare_stem


def by_key(files: Sequence[Path], pattern: str) -> dict[str, Path]:
    """Pictures whose lower-case stem matches `pattern`, by its first group, in key order."""
    found: dict[str, Path] = {}
    for path in files:
        match = re.fullmatch(pattern, bare_stem(path).lower())
        if match:
            earlier = found.setdefault(match[1], path)
            unpacked_beside = earlier.with_name(earlier.name + ".gz") == path
            if (
                earlier != path
                and not unpacked_beside
                and file_digest(earlier) != file_digest(path)
            ):
                raise FundusError(
                    f"{earlier} and {path} differ but have the same role. Move one elsewhere."
                )
    return dict(sorted(found.items()))


def split_of_file(path: Path, listing: Listing) -> str:
    """`train` or `test`, as the nearest of its folders that names one says."""
    for folder in reversed((listing.name, *listing.folders_of(path))):
        named = [split for split in ("train", "test") if split in folder.lower()]
        if len(named) == 1:
            return named[0]
    raise FundusError(f"{path} lies in no folder whose name says whether it is for training.")
