"""Writes masks and overlays. OpenCV encodes them several times faster than Pillow does."""

from pathlib import Path

import cv2
import numpy as np

from fundus_tf.files import written_aside


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Takes a boolean mask, grey levels or RGB."""
    options = []
    if pixels.dtype == bool:
        pixels, options = pixels.view("uint8"), [cv2.IMWRITE_PNG_BILEVEL, 1]
    elif pixels.ndim == 3:
        pixels, options = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 90]
    _, encoded = cv2.imencode(path.suffix, pixels, options)
    with written_aside(path) as draft:
        draft.write_bytes(encoded.tobytes())
