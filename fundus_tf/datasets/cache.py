"""Frames on disk, so that a photograph is decoded once and training can go without TensorFlow."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from fundus_tf.datasets.sample import naming
from fundus_tf.digests import file_digest
from fundus_tf.files import private_cache, written_aside
from fundus_tf.images.field import FieldOfView, Frame
from fundus_tf.images.photographs import read_photograph

# Raise this whenever framing gives other pixels.
FRAMING_VERSION = 3
FrameReader = Callable[[Path, int], Frame]


def read_frame(path: Path, size: int) -> Frame:
    """Frames one of a data set's photographs, which has to show a fundus."""
    from fundus_tf.images.framing import frame_photograph  # Needs TensorFlow.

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
