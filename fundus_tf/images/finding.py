"""Finds the pictures in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from fundus_tf.images.dicom import is_dicom
from fundus_tf.images.formats import FORMATS, SUFFIXES, unreadable_format
from fundus_tf.images.photographs import DAMAGE
from fundus_tf.progress import notice

_SYSTEM_NAMES = {"thumbs.db", "desktop.ini", "__macosx", "lost+found", "dicomdir", "$recycle.bin"}


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in name order, except hidden and system files.

    A subfolder that cannot be listed comes last, as itself, so that it does not vanish silently.
    """

    def shown(names: list[str]) -> list[str]:
        return sorted(n for n in names if n[0] != "." and n.lower() not in _SYSTEM_NAMES)

    seen = set()
    unreadable: list[OSError] = []
    for parent, folders, files in os.walk(folder, onerror=unreadable.append, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen:  # A link may lead back up the tree.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = shown(folders)
        yield from (Path(parent, name) for name in shown(files))
    yield from (Path(error.filename) for error in unreadable)


def bare_stem(path: Path) -> str:
    """The file's name without its extension, or without both of `.ppm.gz`."""
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def looks_like_picture(path: Path) -> bool:
    """Whether the name, or failing that the content, is a picture's, in any format."""
    if Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES:
        return True
    if is_dicom(path) or unreadable_format(path):
        return True
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except Image.DecompressionBombError:
        return True
    except DAMAGE:
        return False


def find_photographs(path: Path) -> list[Path]:
    """The pictures below a folder. A path with none stands for itself, and fails alone."""
    if not path.is_dir():
        return [path]
    files = list(walk(path))
    pictures = [file for file in files if looks_like_picture(file) or file.is_dir()]
    if others := sorted(set(files) - set(pictures)):
        notice(f"{path}: passed over {len(others)} non-picture file(s), such as {others[0].name}.")
    return pictures or [path]
