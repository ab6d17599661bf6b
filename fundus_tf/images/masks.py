"""Reads masks, and other tools' maps of probabilities."""

import re
from collections.abc import Collection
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
MOST_CLASSES, _COLOUR = 32, 2**24
_COLOUR_NAMES = {0xFF0000: "red", 0x00FF00: "green", 0x0000FF: "blue"}
_COLOUR_NAMES |= {0xFFFF00: "yellow", 0x00FFFF: "cyan", 0xFF00FF: "magenta"}


def mask_values(path: Path, by_index: bool = False) -> list[str]:
    """The grey levels or colours that a mask holds, such as `0` or `red`, commonest first.

    Args:
        by_index: Name a palette's colours by their places in it. Some programs order those anew
            in each file, so it is not the default.
    """
    codes = _codes(path, by_index)
    marked, counts = np.unique(codes[codes > 0], return_counts=True)
    areas = {0: codes.size - counts.sum(), **dict(zip(marked.tolist(), counts, strict=True))}
    return [_value_name(code) for code in sorted(areas, key=lambda x: -areas[x]) if areas[code]]


def is_value_name(text: str) -> bool:
    return bool(re.fullmatch(r"\d+|#[0-9a-f]{6}", text)) or text in _COLOUR_NAMES.values()


def _value_name(code: int) -> str:
    return (
        _COLOUR_NAMES.get(code - _COLOUR, f"#{code - _COLOUR:06x}") if code > _COLOUR else str(code)
    )


def _codes(path: Path, by_index: bool = False) -> np.ndarray:
    """Each pixel's grey level, or its colour as one number above `_COLOUR`."""
    with opened_picture(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        pixels = np.atleast_3d(np.asarray(image) if image.mode == "L" else image_array(image))
        if image.mode == "P" and by_index and np.ptp(pixels, axis=-1).any():
            return np.asarray(image, "int32")
    some = pixels[pixels.any(axis=-1)]
    if len(np.unique(some[:: len(some) // 2**14 + 1], axis=0)) > MOST_CLASSES:
        return _soft_codes(pixels)
    if pixels.shape[2] == 1:
        return pixels[..., 0].astype("int32")
    red, green, blue = (pixels[..., channel].astype("int32") for channel in range(3))
    return np.where(
        (red == green) & (green == blue), red, _COLOUR + (red << 16 | green << 8 | blue)
    )


class SoftClasses(ImageError):
    """Where two classes blend, a pixel may have the very value of a third."""


def _soft_codes(pixels: np.ndarray) -> np.ndarray:
    """Of a mask with soft edges, or a JPEG, which has to be of one class."""
    levels = np.ascontiguousarray(pixels.max(axis=-1))
    is_marked = levels > levels.max() / 2
    hues = np.bincount(pixels[is_marked].argmax(axis=-1)[np.ptp(pixels[is_marked], axis=-1) > 64])
    if _faintest_class(levels) < 0.7 * levels.max() or np.sum(hues > 0.1 * is_marked.sum()) > 1:
        raise SoftClasses("it has several classes and soft edges. Save it as PNG, unsmoothed")
    return is_marked.astype("int32") * 255


def read_mask(path: Path, values: Collection[str] | None = None) -> np.ndarray:
    """True on those `mask_values`, or else on every class but the background."""
    if values is not None:
        codes = _codes(path, by_index=all(x.isdecimal() and int(x) < 255 for x in values))
        present = [0, *np.unique(codes[codes > 0]).tolist()]
        return np.isin(codes, [code for code in present if _value_name(code) in values])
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
