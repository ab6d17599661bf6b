"""Five numbers for a framed vessel mask. docs/screening.md defines each.

Lengths are shares of the field of view's diameter, so the photograph's size does not matter.
"""

import numpy as np
import tensorflow as tf

from fundus_tf.images.field import MARGIN
from fundus_tf.measures.centre_lines import Steps, follow, thin

# A shorter side branch is a bump in the outline, and a shorter link is the middle of a crossing.
_SHORTEST_BRANCH = 0.015
# On a shorter segment the pixels' staircase hides the bend.
_SHORTEST_TO_BEND = 0.03
_BOX_SIDES = 2.0 ** -np.arange(4, 6.6, 0.25)


def vessel_measures(mask: tf.Tensor, inside: tf.Tensor) -> dict[str, tf.Tensor]:
    """Takes the vessels and the field of view as boolean frames. An undefined measure is -1."""
    size = mask.shape[0]
    diameter = size / MARGIN
    points = _without_spurs(thin(mask), size, _SHORTEST_BRANCH * diameter)
    steps = follow(points, size)
    area = _count(mask)
    return {
        "vessel_density": _ratio(area, _count(inside)),
        "fractal_dimension": _box_dimension(points, diameter),
        "mean_calibre": _ratio(100 * area / diameter, tf.reduce_sum(steps.length) / 2),
        "tortuosity": _tortuosity(steps, _SHORTEST_TO_BEND * diameter),
        "branch_points": _branch_points(steps, _SHORTEST_BRANCH * diameter),
    }


def _count(flags: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(flags, tf.float32))


def _ratio(above: tf.Tensor, below: tf.Tensor) -> tf.Tensor:
    return tf.where(below > 0, above / below, -1.0)


def _without_spurs(points: tf.Tensor, size: int, shortest: float) -> tf.Tensor:
    steps = follow(points, size)
    on_spur = (steps.segment_length < shortest) & (steps.lines_here <= 2)
    on_spur &= (steps.lines_ahead == 1) & (steps.lines_behind > 2) | (
        (steps.lines_behind == 1) & (steps.lines_ahead > 2)
    )
    votes = tf.math.unsorted_segment_sum(
        tf.cast(on_spur, tf.int32), steps.start, tf.shape(points)[0]
    )
    return tf.boolean_mask(points, votes == 0)


def _box_dimension(points: tf.Tensor, diameter: float) -> tf.Tensor:
    """The slope of the log of the boxes that the centre lines touch, against the log of scale."""
    counts = []
    for side in _BOX_SIDES * diameter:
        row, column = tf.unstack(tf.cast(tf.cast(points, tf.float32) / side, tf.int32), 2, axis=1)
        counts.append(tf.size(tf.unique(row * 2**12 + column).y))
    scales = np.log(_BOX_SIDES).mean() - np.log(_BOX_SIDES)
    slope = tf.reduce_sum(tf.math.log(tf.cast(counts, tf.float32)) * (scales / np.sum(scales**2)))
    return tf.where(counts[0] > 0, tf.maximum(slope, 0), -1.0)


def _tortuosity(steps: Steps, shortest: float) -> tf.Tensor:
    """Segments' summed lengths over their summed chords. Each counts once from either end."""
    counted = tf.cast((steps.lines_here != 2) & (steps.segment_length >= shortest), tf.float32)
    along = tf.maximum(steps.segment_length, steps.chord)
    return _ratio(tf.reduce_sum(along * counted), tf.reduce_sum(steps.chord * counted))


def _branch_points(steps: Steps, shortest: float) -> tf.Tensor:
    leaves_junction = steps.lines_here > 2
    junctions = tf.size(tf.unique(tf.boolean_mask(steps.start, leaves_junction)).y)
    links = _count(leaves_junction & (steps.lines_ahead > 2) & (steps.segment_length < shortest))
    return tf.maximum(junctions - tf.cast(links, tf.int32) // 2, 0)
