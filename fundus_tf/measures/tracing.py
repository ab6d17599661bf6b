"""From maps of vessels to smooth centre lines with widths, finer than a pixel."""

from typing import NamedTuple

import tensorflow as tf

from fundus_tf.measures.centre_lines import Steps, follow, thin, without_spurs
from fundus_tf.measures.profiles import extent_in_map, extent_in_photograph

# Lines are found on cells of this many pixels a side, which is eight times as quick. Their places
# and widths then come from whole pixels.
CELL = 2
# A shorter side branch is a bump in the outline, and a shorter link is the middle of a crossing.
SHORTEST_BRANCH = 8


class Tracing(NamedTuple):
    """Each of `steps` as a piece of a vessel. Points are x and y, and all lengths in pixels."""

    steps: Steps
    plane: tf.Tensor  # Which of the maps it lies in.
    cell: tf.Tensor  # The centre of the cell that it leaves, as thinning gave that.
    start: tf.Tensor
    stop: tf.Tensor
    length: tf.Tensor
    width: tf.Tensor
    # 1 where the width is this vessel's own, and 0 near a junction or an end.
    is_clear: tf.Tensor

    def mean_width(self, weights: tf.Tensor | float = 1.0) -> tf.Tensor:
        """For each step, that of its segment's clear steps, or 0 if there is none."""
        counted = self.is_clear * self.length * weights
        summed = self.steps.over_segment
        return tf.math.divide_no_nan(summed(counted * self.width), summed(counted))


def trace(maps: tf.Tensor, frame: tf.Tensor | None = None) -> Tracing:
    """
    Args:
        maps: (planes, size, size): the share of each pixel that a vessel covers.
        frame: If given, widths are the photograph's own, and the maps only say where to look.
    """
    cells = shrunk(maps, CELL) > 0.3
    pixels = without_spurs(thin(cells), cells.shape, SHORTEST_BRANCH)
    steps = follow(pixels, cells.shape)
    plane = tf.gather(pixels[:, 0], steps.start)
    centres = (tf.cast(pixels[:, :0:-1], tf.float32) + 0.5) * CELL
    points = _smoothed(centres, steps, 5)

    start, stop = tf.gather(points, steps.start), tf.gather(points, steps.stop)
    normal = tf.math.l2_normalize(stop - start, axis=1)[:, ::-1] * (1.0, -1.0)
    one_side = extent_in_map(maps, plane, (start + stop) / 2, normal)
    other_side = tf.gather(one_side, steps.back)
    shift = tf.clip_by_value((one_side - other_side) / 2, -0.75 * CELL, 0.75 * CELL)
    points += tf.math.unsorted_segment_mean(
        normal * shift[:, None], steps.start, tf.shape(points)[0]
    )
    points = _smoothed(points, steps, 2)

    start, stop = tf.gather(points, steps.start), tf.gather(points, steps.stop)
    width = one_side + other_side
    # Near a junction the profile runs into the other vessel, and the more so the wider it reads.
    to_end = tf.norm(tf.gather(stop, steps.last) - start, axis=1)
    is_clear = to_end > width * tf.where(steps.lines_ahead > 2, 1.5, 0.5)
    is_clear &= tf.gather(is_clear, steps.back)
    if frame is not None:
        one_side = extent_in_photograph(frame, (start + stop) / 2, normal, width / 2, steps)
        width = one_side + tf.gather(one_side, steps.back)
        is_clear &= (one_side > 0) & tf.gather(one_side > 0, steps.back)
    length = tf.norm(stop - start, axis=1)
    return Tracing(
        steps,
        plane,
        tf.gather(centres, steps.start),
        start,
        stop,
        length,
        width,
        tf.cast(is_clear, tf.float32),
    )


def shrunk(maps: tf.Tensor, factor: int) -> tf.Tensor:
    """The means over squares. Adding whole rows first is several times as fast as pooling."""
    planes, size = maps.shape[0], maps.shape[1] // factor
    rows = tf.add_n(tf.unstack(tf.reshape(maps, [planes * size, factor, -1]), axis=1))
    means = tf.matmul(tf.reshape(rows, [-1, factor]), tf.fill([factor, 1], factor**-2.0))
    return tf.reshape(means, [planes, size, size])


def _smoothed(points: tf.Tensor, steps: Steps, rounds: int) -> tf.Tensor:
    """Each point moves towards its two neighbours. Ends and junctions stay."""
    pull = 0.35 * tf.cast(steps.lines_here == 2, tf.float32)[:, None]
    for _ in range(rounds):
        offsets = tf.gather(points, steps.stop) - tf.gather(points, steps.start)
        points += tf.math.unsorted_segment_sum(offsets * pull, steps.start, tf.shape(points)[0])
    return points
