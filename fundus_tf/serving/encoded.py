"""Decodes a file in a graph. A graph cannot catch a decoder's error, so it looks first."""

import tensorflow as tf

from fundus_tf.images.framing import decode_jpeg
from fundus_tf.images.photographs import MAX_ELONGATION, MAX_PIXELS, MIN_SIDE

_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8\xff", b"\xff\xda", b"\xff\xd9"
_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"IEND"


def within_limits(shape: tf.Tensor) -> tf.Tensor:
    shortest, longest = (
        tf.cast(side(shape), tf.float64) for side in (tf.reduce_min, tf.reduce_max)
    )
    sized = (shortest >= MIN_SIDE) & (shortest * longest <= MAX_PIXELS)
    return sized & (longest <= MAX_ELONGATION * shortest)


def is_decodable(contents: tf.Tensor) -> tf.Tensor:
    """Whether this is a JPEG or PNG file that is not cut short, and is within the limits."""

    def whole_jpeg() -> tf.Tensor:
        # A thumbnail has its own end marker, so the one that counts follows the last scan.
        whole = _follows(contents, _JPEG_END, _JPEG_SCAN)
        return tf.cond(whole, lambda: within_limits(tf.image.extract_jpeg_shape(contents)[:2]), no)

    def whole_png() -> tf.Tensor:
        header = tf.cast(tf.io.decode_raw(contents, tf.uint8, fixed_length=24), tf.int64)
        sides = tf.reduce_sum(tf.reshape(header[16:], [2, 4]) * [2**24, 2**16, 256, 1], 1)
        return within_limits(sides) & _follows(contents, _PNG_END, b"IDAT")

    def no() -> tf.Tensor:
        return tf.constant(False)

    png_or_no = lambda: tf.cond(_starts_with(contents, _PNG_START), whole_png, no)  # noqa: E731
    return tf.cond(_starts_with(contents, _JPEG_START), whole_jpeg, png_or_no)


def decode(contents: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixels, perhaps at a reduced size, and the full height and width."""

    def png() -> tuple[tf.Tensor, tf.Tensor]:
        pixels = tf.io.decode_png(contents, 3)
        return pixels, tf.shape(pixels)[:2]

    return tf.cond(_starts_with(contents, _JPEG_START), lambda: decode_jpeg(contents, size), png)


def _starts_with(contents: tf.Tensor, start: bytes) -> tf.Tensor:
    return tf.strings.substr(contents, 0, len(start)) == start


def _follows(contents: tf.Tensor, end: bytes, marker: bytes) -> tf.Tensor:
    """Whether `marker` occurs, and `end` occurs after the last one."""
    parts = tf.strings.split(contents[None], marker).values
    after_last = tf.strings.split(parts[-1:], end, maxsplit=1).values
    return (tf.size(parts) > 1) & (tf.size(after_last) > 1)
