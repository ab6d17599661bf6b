"""Measures of arteries, of veins and of both, over the field and over each zone."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from fundus_tf.images.field import MARGIN
from fundus_tf.measures.base import COUNT, PER_PIXEL, PIXELS, Column, Measure
from fundus_tf.measures.eye import KINDS, SIZE, ZONES, Eye, only_if, ratio
from fundus_tf.measures.tracing import SHORTEST_BRANCH

FIELD_DIAMETER = SIZE / MARGIN
# On a shorter piece the pixels' staircase hides the bend.
_SHORTEST_TO_BEND = 0.03 * FIELD_DIAMETER
_BOX_SIDES = (2.0 ** -np.arange(4, 6.6, 0.25) * FIELD_DIAMETER).astype("float32")
# In doublings of a step: how far either way a bend is taken, and from where to where a direction.
_BEND, _ARM = 3, (2, 4)
_WORDS = dict(zip(KINDS, ("arteries", "veins", "all vessels"), strict=True))


def _as_float(flags: tf.Tensor) -> tf.Tensor:
    return tf.cast(flags, tf.float32)


def _calibre(eye: Eye) -> tf.Tensor:
    tracing = eye.tracing
    widths = tf.where(tracing.is_clear > 0, tracing.width, tracing.mean_width())
    lengths = tracing.length * _as_float(widths > 0)
    return ratio(eye.summed(widths * lengths), eye.summed(lengths))


def _fractal_dimension(eye: Eye) -> tf.Tensor:
    """The boxes are centred on the frame, so that a mirror image gets the same."""
    across = 2 * math.ceil(SIZE / 2 / _BOX_SIDES.min())
    forward = tf.where(eye.tracing.steps.start < eye.tracing.steps.stop)[:, 0]
    x, y = tf.unstack(tf.gather(eye.tracing.cell, forward) - SIZE / 2, axis=1)
    column, row = (tf.cast(each / _BOX_SIDES[:, None] + across / 2, tf.int32) for each in (x, y))
    groups = tf.gather(eye.in_zone, forward)[:, :, None] * tf.gather(eye.of_kind, forward)[:, None]

    def touched(boxes: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.sign(tf.math.unsorted_segment_sum(groups, boxes, across**2)), 0)

    counts = tf.stack(
        [touched(boxes) for boxes in tf.unstack(row * across + column, len(_BOX_SIDES))], -1
    )
    scales = np.log(_BOX_SIDES).mean() - np.log(_BOX_SIDES)
    slope = tf.reduce_sum(tf.math.log(counts) * (scales / np.sum(scales**2)), -1)
    return only_if(counts[..., 0] > 0, tf.maximum(slope, 0))


def _tortuosity(eye: Eye) -> tf.Tensor:
    """A segment's chord in a zone is the sum of its steps there."""
    tracing, count = eye.tracing, tf.size(eye.tracing.plane)
    x, y = tf.unstack(tracing.stop - tracing.start, axis=1)
    across, down, arcs = (
        tf.math.unsorted_segment_sum(eye.in_zone * each[:, None], tracing.steps.last, count)
        for each in (x, y, tracing.length)
    )
    is_long = _as_float(arcs >= _SHORTEST_TO_BEND)
    chords = tf.sqrt(across**2 + down**2)
    return ratio(
        *(tf.matmul(is_long * each, eye.of_kind, transpose_a=True) for each in (arcs, chords))
    )


def _angle(one: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    (a, b), (c, d) = tf.unstack(one, 2, axis=1), tf.unstack(other, 2, axis=1)
    return tf.atan2(tf.abs(a * d - b * c), a * c + b * d)


def _curvature(eye: Eye) -> tf.Tensor:
    """That of the circle through each step and two points either side of it."""
    tracing, steps = eye.tracing, eye.tracing.steps
    middle = (tracing.start + tracing.stop) / 2
    ahead = tf.gather(middle, steps.ahead(_BEND)) - middle
    behind = tf.gather(ahead, steps.back)
    bend = tf.math.divide_no_nan(2 * tf.sin(_angle(ahead, behind)), tf.norm(ahead - behind, axis=1))
    # Thinning bends a line's last few steps.
    room = tf.minimum(steps.remaining, tf.gather(steps.remaining, steps.back))
    lengths = tracing.length * _as_float(room >= 2**_BEND + 3)
    return ratio(eye.summed(bend * lengths), eye.summed(lengths))


def _branch_points(eye: Eye) -> tf.Tensor:
    steps = eye.tracing.steps
    leaves_junction = _as_float(steps.lines_here > 2)
    is_link = _as_float((steps.lines_ahead > 2) & (steps.count < SHORTEST_BRANCH))
    junctions = eye.summed(leaves_junction * (1 / _as_float(steps.lines_here) - is_link / 2))
    return tf.maximum(tf.round(junctions), 0)


def _branching_angle(eye: Eye) -> tf.Tensor:
    tracing, steps = eye.tracing, eye.tracing.steps
    near, far = (tf.gather(tracing.stop, steps.ahead(doublings)) for doublings in _ARM)
    # The steps that leave one pixel follow each other.
    is_first = (steps.lines_here == 3) & (steps.start != tf.roll(steps.start, 1, 0))
    a, b, c = (tf.roll(far - near, -n, 0) for n in range(3))
    shortest = tf.reduce_min([tf.roll(steps.remaining, -n, 0) for n in range(3)], 0)
    counts = _as_float(is_first & (shortest >= SHORTEST_BRANCH))
    smallest = tf.reduce_min([_angle(a, b), _angle(b, c), _angle(c, a)], 0)
    return ratio(eye.summed(smallest * counts), eye.summed(counts)) * (180 / math.pi)


def _by_zone_and_kind(
    name: str, unit: str, definition: str, function: Callable[[Eye], tf.Tensor]
) -> Measure:
    """`function` gives (zones, kinds)."""
    columns = [
        Column(
            f"{kind}_{name}" + (f"_zone_{zone}" if zone else ""),
            unit,
            f"{definition}. Of {_WORDS[kind]}, in "
            + (f"zone {zone.upper()}" if zone else "the field of view"),
        )
        for zone in ZONES
        for kind in KINDS
    ]

    def values(eye: Eye) -> dict[str, tf.Tensor]:
        each = tf.unstack(tf.reshape(only_if(eye.is_measurable, function(eye)), [len(columns)]))
        return {column.name: value for column, value in zip(columns, each, strict=True)}

    return Measure(columns, values)


VESSEL_MEASURES = [
    _by_zone_and_kind(
        "density", "share", "Vessel area over the area in view", lambda eye: eye.density
    ),
    _by_zone_and_kind("calibre", PIXELS, "Mean width along the centre lines", _calibre),
    _by_zone_and_kind(
        "fractal_dimension",
        "none",
        "Box-counting slope of the centre lines, for boxes from 1/16 to 1/90 of the "
        "field's diameter",
        _fractal_dimension,
    ),
    _by_zone_and_kind(
        "tortuosity",
        "ratio",
        "Summed length over summed chord of the segments between ends and junctions that are at "
        "least 3% of the field's diameter long",
        _tortuosity,
    ),
    _by_zone_and_kind(
        "curvature",
        PER_PIXEL,
        "Mean of 1 / radius of the circle through three centre-line points, about 2% of the "
        "field's diameter apart",
        _curvature,
    ),
    _by_zone_and_kind(
        "branch_points",
        COUNT,
        "Junctions. Side branches under about 2% of the field's diameter are ignored, and "
        "junctions closer than that count once",
        _branch_points,
    ),
    _by_zone_and_kind(
        "branching_angle",
        "degrees",
        "Mean of the smallest of the three angles at each fork",
        _branching_angle,
    ),
]
