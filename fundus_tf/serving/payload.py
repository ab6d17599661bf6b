"""What leaves the machine for a server: a photograph's upright pixels, and nothing else."""

import re
from pathlib import Path

import cv2
import numpy as np

from fundus_tf.images.photographs import Photograph, is_plain_jpeg, read_photograph

# Overlays are drawn on a JPEG that was decoded no smaller than this.
_PREVIEW_SIDE = 576
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START, _END, _SCAN, _JFIF, _ADOBE = 0xD8, 0xD9, 0xDA, 0xE0, 0xEE
_BARE_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"


def payload(path: Path) -> tuple[bytes, Photograph]:
    """A file that TensorFlow decodes as we do, and the pixels. Damage raises `ImageError`."""
    photograph = read_photograph(path, _PREVIEW_SIDE)
    if is_plain_jpeg(path):
        return without_metadata(path.read_bytes()), photograph
    if photograph.pixels.shape[:2] != photograph.shape:
        return png_bytes(read_photograph(path).pixels), photograph
    return png_bytes(photograph.pixels), photograph


def png_bytes(pixels: np.ndarray) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def without_metadata(jpeg: bytes) -> bytes:
    """Keeps the tables and scans. Comments, application segments and any trailer are dropped."""
    kept, place = [b"\xff\xd8"], 2
    while (found := _MARKER.search(jpeg, place)) and (kind := found[0][1]) not in (_START, _END):
        start = found.start()
        place = start + 2 + int.from_bytes(jpeg[start + 2 : start + 4])
        if kind == _SCAN:  # A scan's data run on to the next marker.
            place = following.start() if (following := _MARKER.search(jpeg, place)) else len(jpeg)
        segment = jpeg[start:place]
        # These two say how the colours are coded.
        if kind == _JFIF and segment[4:9] == b"JFIF\0":
            kept.append(_BARE_JFIF)
        elif kind == _ADOBE and segment[4:9] == b"Adobe" and len(segment) >= 16:
            kept.append(b"\xff\xee\x00\x0e" + segment[4:16])
        elif kind < _JFIF:
            kept.append(segment)
    return b"".join([*kept, b"\xff\xd9"])
