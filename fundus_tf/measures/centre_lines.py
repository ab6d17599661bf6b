"""Thins a vessel mask to its centre lines, and follows them. In TensorFlow ops, so it exports.

Only a tenth of a frame is vessel, so all of it works on lists of pixels, not on the image.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# A pixel's neighbours as (down, across): east first, then anticlockwise.
_AROUND = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)], "int32")
# A line's length is measured over 2**this steps either way, which smooths the pixels' staircase.
_SMOOTHING_DOUBLINGS, _DOUBLINGS = 2, 13


class Steps(NamedTuple):
    """Every step from a centre-line pixel to its neighbour, once in each direction.

    A segment runs from one end or junction to the next.
    """

    start: tf.Tensor  # The pixel that the step leaves.
    length: tf.Tensor
    segment_length: tf.Tensor
    chord: tf.Tensor  # The straight distance between the segment's ends.
    lines_here: tf.Tensor  # How many lines meet at `start`,
    lines_ahead: tf.Tensor  # at the end of the segment that the step leads to,
    lines_behind: tf.Tensor  # and at its other end.


def _survivors() -> np.ndarray:
    """Guo and Hall's (1989) two passes: for each of the 256 neighbourhoods, 1 if a pixel stays."""
    x = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    side, corner, next_side = x[:, 0::2], x[:, 1::2], np.roll(x[:, 0::2], -1, axis=1)
    filled = np.minimum((side | corner).sum(1), (corner | next_side).sum(1))
    simple = ((~side & (corner | next_side)).sum(1) == 1) & (filled >= 2) & (filled <= 3)
    held = [(y[:, 1] | y[:, 2] | ~y[:, 7]) & y[:, 0] for y in (x, np.roll(x, 4, axis=1))]
    return (~simple | np.array(held)).astype("int32")


def _neighbours(points: tf.Tensor, size: int) -> tf.Tensor:
    """For each of the 8 directions, the neighbour's place in `points` plus 1, or 0 for none."""
    flat = (points[:, 0] + 1) * (size + 2) + points[:, 1] + 1
    places = tf.scatter_nd(flat[:, None], tf.range(tf.size(flat)) + 1, [(size + 2) ** 2])
    return tf.gather(places, flat[:, None] + _AROUND[:, 0] * (size + 2) + _AROUND[:, 1])


def thin(mask: tf.Tensor) -> tf.Tensor:
    """The rows and columns of a square mask's centre lines: (pixels, 2)."""
    points = tf.cast(tf.where(mask), tf.int32)
    around, bits = _neighbours(points, mask.shape[0]), 2 ** np.arange(8, dtype="int32")

    def peel(alive: tf.Tensor, changed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        left = alive
        for survivors in _survivors():
            codes = tf.reduce_sum(tf.gather(tf.pad(left, [[1, 0]]), around) * bits, axis=1)
            left *= tf.gather(survivors, codes)
        return left, tf.reduce_any(left != alive)

    alive, _ = tf.while_loop(lambda _, changed: changed, peel, (tf.ones_like(points[:, 0]), True))
    return tf.boolean_mask(points, alive > 0)


def follow(points: tf.Tensor, size: int) -> Steps:
    around = _neighbours(points, size)
    # A diagonal step is no link where two straight ones lead to the same pixel.
    detour = tf.roll(around, 1, 1) + tf.roll(around, -1, 1) > 0
    linked = (around > 0) & ~(detour & (np.arange(8) % 2 == 1))
    start, direction = tf.unstack(tf.cast(tf.where(linked), tf.int32), 2, axis=1)
    stop = tf.gather(tf.reshape(around, [-1]), start * 8 + direction) - 1
    lines = tf.reduce_sum(tf.cast(linked, tf.int32), axis=1)
    numbers = tf.cumsum(tf.cast(tf.reshape(linked, [-1]), tf.int32), exclusive=True)
    back = tf.gather(numbers, stop * 8 + (direction + 4) % 8)
    # Of the two steps that leave a plain pixel, the one that does not go back. Ends stay put.
    goes_on = tf.gather(lines, stop) == 2
    onward = tf.where(goes_on, 2 * tf.gather(numbers, stop * 8) + 1 - back, tf.range(tf.size(stop)))

    def span(ahead: tf.Tensor) -> tf.Tensor:
        reached = tf.cast(tf.gather(points, tf.gather(stop, ahead)), tf.float32)
        return tf.norm(reached - tf.gather(reached, back), axis=1)

    taken = tf.cast(goes_on, tf.float32)
    for _ in range(_SMOOTHING_DOUBLINGS):
        taken, onward = taken + tf.gather(taken, onward), tf.gather(onward, onward)
    length = span(onward) / (1 + taken + tf.gather(taken, back))
    for _ in range(_DOUBLINGS - _SMOOTHING_DOUBLINGS):
        onward = tf.gather(onward, onward)
    segment_length = tf.gather(tf.math.unsorted_segment_sum(length, onward, tf.size(stop)), onward)
    ahead = tf.gather(lines, tf.gather(stop, onward))
    here = tf.gather(lines, start)
    return Steps(start, length, segment_length, span(onward), here, ahead, tf.gather(ahead, back))
