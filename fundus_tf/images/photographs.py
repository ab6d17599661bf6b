"""Reads photographs."""

import gzip
import os
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from fundus_tf.errors import ImageError
from fundus_tf.images.dicom import as_bytes, is_dicom, read_dicom
from fundus_tf.images.formats import FORMATS, unreadable_format

MAX_PIXELS = 100_000_000
MIN_SIDE = 64
MAX_ELONGATION = 8
# A JPEG is decoded at the largest of these reductions that keeps its shorter side at or above
# the frame's size. That is also what Pillow's `draft` picks.
REDUCTIONS = (1, 2, 4, 8)
# What Pillow and gzip raise on damaged files.
DAMAGE = (
    *(OSError, EOFError, RuntimeError, SyntaxError, TypeError, ValueError),
    *(struct.error, zlib.error),
)

# `_check_shape` has its own, slightly higher, limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Photograph:
    """Upright `uint8` RGB pixels, perhaps at a reduced size, and the full height and width."""

    pixels: np.ndarray
    shape: tuple[int, int]


@contextmanager
def opened_picture(path: Path) -> Iterator[ImageFile.ImageFile]:
    if name := unreadable_format(path):
        raise ImageError(f"the format {name} is not read. Save it as JPEG, PNG or TIFF")
    try:
        with (
            gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file,
            Image.open(cast(BinaryIO, file), formats=FORMATS) as image,
        ):
            _check_shape(image.height, image.width)
            yield image
    except UnidentifiedImageError:
        raise ImageError(f"not a picture in a known format ({', '.join(FORMATS)}, DICOM)") from None
    except Image.DecompressionBombError:
        raise ImageError(f"larger than {MAX_PIXELS // 10**6} megapixels") from None
    except DAMAGE as error:
        raise ImageError(f"cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _check_shape(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ImageError(f"{width} x {height} is larger than {MAX_PIXELS // 10**6} megapixels")
    if min(height, width) < MIN_SIDE:
        raise ImageError(f"{width} x {height} is too small: each side needs {MIN_SIDE} pixels")
    if max(height, width) > MAX_ELONGATION * min(height, width):
        raise ImageError(f"{width} x {height} is over {MAX_ELONGATION} times as long as wide")


def read_photograph(path: Path, frame_size: int | None = None) -> Photograph:
    """Reads a file. Given `frame_size`, a large JPEG is decoded no larger than that needs."""
    if path.is_dir() and os.access(path, os.R_OK):
        raise ImageError("this folder holds no pictures")
    if is_dicom(path):
        return photograph_from_array(read_dicom(path, _check_shape))
    with opened_picture(path) as image:
        if _has_deep_colour(image):
            return photograph_from_array(_deep_colour(path))
        width, height = image.size
        if frame_size:
            image.draft("RGB", (frame_size, frame_size))
        # Pillow turns a TIFF upright by itself, and reports its upright size.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in range(5, 9):
            width, height = height, width
        ImageOps.exif_transpose(image, in_place=True)
        return Photograph(_rgb_bytes(image_array(image)), (height, width))


def photograph_of(source: Path | np.ndarray, frame_size: int | None = None) -> Photograph:
    if isinstance(source, Path):
        return read_photograph(source, frame_size)
    return photograph_from_array(source)


def _has_deep_colour(image: ImageFile.ImageFile) -> bool:
    return (
        image.mode in ("RGB", "RGBA")
        and any(";16" in str(tile.args) for tile in image.tile)
        and image.format in ("PNG", "TIFF")
    )


def _deep_colour(path: Path) -> np.ndarray:
    """Pillow keeps only the upper byte, which leaves a 12-bit camera's picture nearly black."""
    flags = (
        cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    )  # OpenCV 5.0 garbles a TIFF that it reads as RGB.
    if (pixels := cv2.imdecode(np.fromfile(path, "uint8"), flags)) is None:
        raise ImageError("cannot be read: its 16-bit pixels are damaged")
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def is_plain_jpeg(path: Path) -> bool:
    """Whether this is an upright RGB or grey JPEG, which any decoder reads as we do."""
    if is_dicom(path):
        return False
    with opened_picture(path) as image:
        upright = image.getexif().get(ExifTags.Base.Orientation) not in range(2, 9)
        plain = image.format in ("JPEG", "MPO") and image.mode in ("RGB", "L") and upright
    return plain and path.suffix.lower() != ".gz"


def image_array(image: Image.Image) -> np.ndarray:
    """RGB, or grey at its own depth where converting would clip it to 8 bits."""
    if image.mode == "I":
        return np.asarray(image).astype("uint16")
    if image.has_transparency_data and not image.mode.startswith("I"):
        # What is wholly transparent is surround, whatever colour lies under it.
        pixels = np.asarray(image.convert("RGBA"))
        return pixels[..., :3] * ((pixels[..., 3:] > 0) | ~pixels[..., 3].any())
    return np.asarray(
        image if image.mode.startswith(("I", "F")) or image.mode == "RGB" else image.convert("RGB")
    )


def photograph_from_array(array: np.ndarray) -> Photograph:
    """Takes grey, RGB or RGBA pixels as `uint8`, `uint16`, or floats in 0-1 or 0-255."""
    if array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ImageError(f"expected an array of (height, width, 3), not {array.shape}")
    _check_shape(*array.shape[:2])
    return Photograph(_rgb_bytes(array), (array.shape[0], array.shape[1]))


def _rgb_bytes(array: np.ndarray) -> np.ndarray:
    pixels = np.atleast_3d(array)
    pixels = pixels[..., :3] if pixels.shape[2] > 1 else pixels.repeat(3, axis=2)
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return as_bytes(pixels)
    low, high = float(pixels.min()), float(pixels.max())
    if not (low >= 0 and high <= 255):
        raise ImageError(f"expected values in 0-1 or 0-255, not {low:g} to {high:g}")
    return np.rint(pixels.astype("float32") * (255 if high <= 1 else 1)).astype("uint8")
