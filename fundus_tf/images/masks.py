"""Reads masks, and other tools' maps of probabilities."""

from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from fundus_tf.errors import ImageError
from fundus_tf.images.photographs import image_array, opened_picture

# With more levels than this, a mask has soft edges, or was saved as a JPEG.
_MOST_EXACT_LEVELS = 4
# No soft mask, or map of vessels, is this faint, so such values are class numbers.
_HIGHEST_CLASS_NUMBER = 16


def read_mask(path: Path) -> np.ndarray:
    """True on every class but the background, be they 0/1/2, 0/255, greys or colours."""
    levels = _levels(path)
    is_exact = _has_few_levels(levels)
    if is_exact and levels.min() == 0 and levels.max() == 255 and (levels == 1).any():
        raise ImageError("it holds 255 beside class numbers. Set what is to be ignored to 0")
    if is_exact or 1 < levels.max() <= _HIGHEST_CLASS_NUMBER:
        return _above_background(levels)
    return levels > _faintest_class(levels) / 2


def read_map(path: Path) -> np.ndarray:
    """Probabilities from an 8-bit, 16-bit or float picture. A mask gives 0 and 1."""
    levels = _levels(path)
    if levels.dtype.kind == "f":
        if not (levels.min() >= 0 and levels.max() <= 1):
            raise ImageError("a map of floats must hold probabilities from 0 to 1")
        return levels
    if _has_few_levels(levels) or levels.max() <= _HIGHEST_CLASS_NUMBER:
        return _above_background(levels).astype("float32")
    return levels.astype("float32") / (255 if levels.dtype == np.uint8 else 2**16 - 1)


def _has_few_levels(levels: np.ndarray) -> bool:
    marked = levels[levels > levels.min()]
    return len(np.unique(marked[:: len(marked) // 2**16 + 1])) < _MOST_EXACT_LEVELS


def _above_background(levels: np.ndarray) -> np.ndarray:
    return levels > (levels.min() if levels.min() < levels.max() else 0)


def _faintest_class(levels: np.ndarray) -> float:
    """Soft edges pass through every level, but only a class has flat stretches."""
    top = float(levels.max())
    spread = cv2.morphologyEx(levels, cv2.MORPH_GRADIENT, np.ones((3, 3), "uint8"))
    flat = levels[(spread < 0.08 * top) & (levels > 0.1 * top)]
    return float(np.quantile(flat, 0.03)) if flat.size else top


def _levels(path: Path) -> np.ndarray:
    """Each pixel's strongest channel, so that a mask may be drawn in any colour."""
    with opened_picture(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        levels = np.asarray(image) if image.mode == "L" else image_array(image)
    if levels.ndim == 2:
        return levels.astype(levels.dtype.newbyteorder("="), copy=False)
    return np.maximum(np.maximum(levels[..., 0], levels[..., 1]), levels[..., 2])
