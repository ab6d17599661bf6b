"""Frames on disk, so that a photograph is decoded once and training can go without TensorFlow."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fundus_tf.data.datasets import naming
from fundus_tf.data.digests import file_digest
from fundus_tf.data.field import FieldOfView, Frame
from fundus_tf.data.photographs import read_photograph
from fundus_tf.files import written_aside

# Raise this whenever framing gives other pixels.
FRAMING_VERSION = 3
FrameReader = Callable[[Path, int], Frame]


def cache_folder() -> Path:
    if chosen := os.environ.get("FUNDUS_TF_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fundus-tf")


def private_cache(name: str) -> Path:
    """A subfolder that the machine's other users cannot read, for patients' photographs."""
    (folder := cache_folder() / name).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def read_frame(path: Path, size: int) -> Frame:
    """Frames one of a data set's photographs, which has to show a fundus."""
    from fundus_tf.data.framing import frame_photograph  # Needs TensorFlow.

    with naming(path):
        return frame_photograph(read_photograph(path, size), size)


def cached_frame(path: Path, size: int) -> Frame:
    """`read_frame` through the cache. Entries are named by content, so none can go stale."""
    entry = private_cache(f"frames-v{FRAMING_VERSION}-{size}") / f"{file_digest(path)}.npz"
    try:
        with np.load(entry) as stored:
            geometry = (tuple(stored[name].tolist()) for name in ("shape", "box", "visible"))
            return Frame(stored["pixels"], FieldOfView(*geometry))
    except (FileNotFoundError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        frame = read_frame(path, size)
    with written_aside(entry) as draft:
        np.savez(draft, pixels=frame.pixels, **vars(frame.field))
    return frame
