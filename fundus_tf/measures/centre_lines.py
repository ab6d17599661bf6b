"""Thins masks to their centre lines, and follows those. In TensorFlow ops, so it exports.

Only a tenth of a frame is vessel, so all of it works on lists of pixels, not on the image. A pixel
is a row of mask, y and x.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# A pixel's neighbours as (down, across): east first, then anticlockwise.
_AROUND = np.array([(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)], "int32")
# Enough to reach the end of a line of 2**this steps.
_DOUBLINGS = 12
# No vessel is wider than twice this many pixels, and a blot would take long.
_MOST_ROUNDS = 24


class Steps(NamedTuple):
    """Every step from a centre-line pixel to its neighbour, once in each direction.

    A segment runs from one end or junction to the next. Steps and pixels are named by their places.
    """

    start: tf.Tensor  # The pixel that the step leaves,
    stop: tf.Tensor  # and that it reaches.
    back: tf.Tensor  # The same step in the other direction.
    onward: tf.Tensor  # The next one in its segment, or itself at the end.
    last: tf.Tensor  # The last one in its segment, which stands for that.
    remaining: tf.Tensor  # How many more steps there are to that.
    lines_here: tf.Tensor  # How many lines meet at `start`,
    lines_ahead: tf.Tensor  # at the end of the segment that the step leads to,
    lines_behind: tf.Tensor  # and at its other end.

    def ahead(self, doublings: int) -> tf.Tensor:
        """The step that is 2**doublings further on, or else the last."""
        reached = self.onward
        for _ in range(doublings):
            reached = tf.gather(reached, reached)
        return reached

    def over_segment(self, values: tf.Tensor) -> tf.Tensor:
        """For each step, the sum of `values` over its segment."""
        return tf.gather(
            tf.math.unsorted_segment_sum(values, self.last, tf.size(self.last)), self.last
        )

    @property
    def count(self) -> tf.Tensor:
        """How many steps each one's segment has."""
        return self.remaining + tf.gather(self.remaining, self.back) + 1


def _survivors() -> np.ndarray:
    """Guo and Hall's (1989) two passes: for each of the 256 neighbourhoods, 1 if a pixel stays."""
    x = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    side, corner, next_side = x[:, 0::2], x[:, 1::2], np.roll(x[:, 0::2], -1, axis=1)
    filled = np.minimum((side | corner).sum(1), (corner | next_side).sum(1))
    simple = ((~side & (corner | next_side)).sum(1) == 1) & (filled >= 2) & (filled <= 3)
    held = [(y[:, 1] | y[:, 2] | ~y[:, 7]) & y[:, 0] for y in (x, np.roll(x, 4, axis=1))]
    return (~simple | np.array(held)).astype("int32")


def _neighbours(pixels: tf.Tensor, shape: tf.TensorShape) -> tf.Tensor:
    """For each of the 8 directions, the neighbour's place in `pixels` plus 1, or 0 for none."""
    masks, side = shape[0], shape[1] + 2
    flat = (pixels[:, 0] * side + pixels[:, 1] + 1) * side + pixels[:, 2] + 1
    places = tf.scatter_nd(flat[:, None], tf.range(tf.size(flat)) + 1, [masks * side**2])
    return tf.gather(places, flat[:, None] + (_AROUND[:, 0] * side + _AROUND[:, 1]))


def thin(masks: tf.Tensor) -> tf.Tensor:
    """The pixels of the centre lines of boolean `masks`, which are (masks, size, size)."""
    pixels = tf.cast(tf.where(masks), tf.int32)
    around = tf.transpose(_neighbours(pixels, masks.shape))
    bits = 2 ** np.arange(8, dtype="int32")[:, None]

    def peel(alive: tf.Tensor, changed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        left = alive
        for survivors in _survivors():
            codes = tf.reduce_sum(tf.gather(tf.pad(left, [[1, 0]]), around) * bits, axis=0)
            left *= tf.gather(survivors, codes)
        return left, tf.reduce_any(left != alive)

    start = (tf.ones_like(pixels[:, 0]), True)
    alive, _ = tf.while_loop(
        lambda _, changed: changed, peel, start, maximum_iterations=_MOST_ROUNDS
    )
    return tf.boolean_mask(pixels, alive > 0)


def follow(pixels: tf.Tensor, shape: tf.TensorShape) -> Steps:
    around = _neighbours(pixels, shape)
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

    last, remaining = onward, tf.cast(goes_on, tf.int32)
    for _ in range(_DOUBLINGS):
        last, remaining = tf.gather(last, last), remaining + tf.gather(remaining, last)
    ahead = tf.gather(lines, tf.gather(stop, last))
    here = tf.gather(lines, start)
    return Steps(start, stop, back, onward, last, remaining, here, ahead, tf.gather(ahead, back))


def without_spurs(pixels: tf.Tensor, shape: tf.TensorShape, fewest_steps: int) -> tf.Tensor:
    """Less the short side branches, which are bumps in an outline, and the specks."""
    steps = follow(pixels, shape)
    is_spur = (steps.count < fewest_steps) & (
        tf.minimum(steps.lines_ahead, steps.lines_behind) == 1
    )
    is_kept = tf.cast(~is_spur | (steps.lines_here > 2), tf.int32)
    return tf.boolean_mask(
        pixels, tf.math.unsorted_segment_sum(is_kept, steps.start, tf.shape(pixels)[0]) > 0
    )
