"""Unpacks a data set's zip archive into the cache, once."""

import glob
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import filelock

from fundus_tf.digests import file_digest
from fundus_tf.errors import FundusError
from fundus_tf.files import DRAFT_PREFIX, private_cache, remove, written_aside
from fundus_tf.progress import notice

MAX_FILES = 1_000_000
# Photographs hardly compress. Only an archive of bare masks comes near this.
_MAX_GROWTH, _ALWAYS_ALLOWED_BYTES = 50, 2**30


def unpacked(archive: Path) -> Path:
    """The folder with the archive's files, and with those of the archives directly inside it."""
    folder = private_cache("archives-v2") / file_digest(archive)[:32] / archive.stem.lstrip(".")
    folder.parent.mkdir(exist_ok=True)
    with filelock.FileLock(folder.parent / ".lock"):
        if not folder.exists():
            notice(f"Unpacking {archive} into {folder}.")
            for left_over in folder.parent.glob(f"{DRAFT_PREFIX}*"):
                remove(left_over)
            allowed = max(_MAX_GROWTH * archive.stat().st_size, _ALWAYS_ALLOWED_BYTES)
            with written_aside(folder) as draft:
                allowed -= _unpack(archive, draft, allowed, archive)
                for first in first_parts(draft.rglob("*")):
                    _join_parts(first, archive)
                for inner in sorted(draft.rglob("[!.]*.[zZ][iI][pP]")):
                    allowed -= _unpack(inner, inner.with_suffix(""), allowed, archive)
                    inner.unlink()
    return folder


def first_parts(files: Iterable[Path]) -> list[Path]:
    """Of archives that were cut into `.zip.001`, `.zip.002` and so on, as EyePACS's are."""
    return sorted(path for path in files if re.fullmatch(r"[^.].*\.zip\.001", path.name, re.I))


def _join_parts(first: Path, named: Path) -> None:
    """The parts are plain pieces of one file. Each goes once it is copied, to save room."""
    parts = sorted(first.parent.glob(f"{glob.escape(first.stem)}.[0-9][0-9][0-9]"))
    with first.with_suffix("").open("wb") as whole:
        for number, part in enumerate(parts, 1):
            if int(part.suffix[1:]) != number:
                raise FundusError(f"{named} lacks {first.stem}.{number:03}.")
            with part.open("rb") as piece:
                shutil.copyfileobj(piece, whole)
            part.unlink()


def _unpack(archive: Path, folder: Path, allowed: int, named: Path) -> int:
    """Returns the bytes written. `zipfile` keeps every member inside `folder`."""
    folder.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(archive, metadata_encoding="utf-8") as opened:
            size = sum(member.file_size for member in opened.infolist())
            if size > allowed or len(opened.infolist()) > MAX_FILES:
                raise FundusError(
                    f"{named} unpacks to over {_MAX_GROWTH} times its size or {MAX_FILES:,} files."
                )
            if size > shutil.disk_usage(folder).free:
                raise FundusError(
                    f"{named} needs {size / 1e9:.1f} GB in the cache. Point FUNDUS_TF_CACHE at a "
                    "disk with room."
                )
            opened.extractall(folder)
    except UnicodeDecodeError:
        raise FundusError(f"{named} has file names that are not UTF-8. Unpack it first.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise FundusError(f"{named} cannot be unpacked: {error}") from None
    return size
