"""Finds the outline of a field of view: an upright ellipse, perhaps with straight cuts.

Scan lines run inwards from the four sides of a thumbnail, and each reports its strongest step
away from the surround. Many small samples of those points each propose an ellipse, and the one
that most points agree with wins. Notches, text and shadows are the points that disagree.

Axes are named G (guess of the surround), S (side), L (scan line), T (trial) and N (= S x L).
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

THUMBNAIL = 256
_LINES = 64
_TRIALS = 48
_REACH = 3  # An edge is measured over this many thumbnail pixels on either side.
_TOLERANCE = 1.5 / THUMBNAIL
_MIN_LOG_STEP = 0.45
_MIN_CUT_LINES = 12
_MIN_RIM_LINES = 10
_MAX_SQUASH = 2.2

# Sides are left, right, top, bottom.
_IS_ROW = np.repeat([True, True, False, False], _LINES)
_INWARD = np.repeat([1.0, -1.0, 1.0, -1.0], _LINES).astype("float32")
_LINE_AT = np.tile((np.arange(_LINES) + 0.5) / _LINES, 4).astype("float32")
# One draw from each quarter of the points, so that a sample is spread round the rim.
_DRAWS = ((np.random.RandomState(0).rand(_TRIALS, 4) + np.arange(4)) / 4).astype("float32")
_IS_CIRCLE = np.arange(_TRIALS) % 2 == 0


class Rim(NamedTuple):
    """An outline, in fractions of the photograph's width and height."""

    centre: tf.Tensor  # x, y
    radii: tf.Tensor  # x, y
    bounds: tf.Tensor  # left, top, right, bottom: where the field is cut off
    seen: tf.Tensor  # whether enough of the ellipse is visible to believe it


def find_rim(thumbnail: tf.Tensor, aspect: tf.Tensor) -> Rim:
    """`thumbnail` is a float RGB square; `aspect` is the photograph's (width, height) / longest."""
    depth, weight = _edges(thumbnail)
    along = tf.where(_INWARD > 0, depth, 1 - depth)
    x = (tf.where(_IS_ROW, along, _LINE_AT) - 0.5) * aspect[0]
    y = (tf.where(_IS_ROW, _LINE_AT, along) - 0.5) * aspect[1]

    straight = tf.reshape(_level_with(depth, weight > 0), [3, -1]) >= _MIN_CUT_LINES
    ellipses, agreement = _fit_ellipses(x, y, (weight > 0) & ~straight, aspect)
    # A circle is the likelier shape, so an ellipse has to fit clearly better.
    score = tf.reduce_sum(agreement * weight[:, None], -1) * np.where(_IS_CIRCLE, 1.0, 0.96)
    best = tf.argmax(tf.reshape(score, [-1]))
    ellipse = tf.reshape(ellipses, [-1, 4])[best]
    centre, radii = ellipse[:2] / aspect + 0.5, ellipse[2:] / aspect
    on_rim = tf.reshape(agreement, [-1, 4 * _LINES])[best] > 0

    # A straight edge counts only where it crosses the ellipse: a caption beside it is no cut.
    reach = tf.square((x - ellipse[0]) / ellipse[2]) + tf.square((y - ellipse[1]) / ellipse[3])
    on_field = (reach < 1) | (tf.reduce_sum(tf.cast(on_rim, tf.int32)) < 2 * _MIN_RIM_LINES)
    cuts = _cuts(depth, (weight > 0) & on_field)
    crossing = _lines_that_cross(centre, radii, cuts)
    support = tf.reduce_sum(tf.cast(on_rim & crossing, tf.float32))
    seen = support >= tf.maximum(
        0.35 * tf.reduce_sum(tf.cast(crossing, tf.float32)), _MIN_RIM_LINES
    )
    left, right, top, bottom = tf.unstack(cuts)
    return Rim(centre, radii, tf.stack([left, top, 1 - right, 1 - bottom]), seen)


def _edges(thumbnail: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """How deep each line meets its edge (0-1), and how much to trust that. Both are (G, N)."""
    spacing = THUMBNAIL // _LINES
    both = tf.stack([thumbnail, tf.transpose(thumbnail, [1, 0, 2])])
    # Here and below, gathering and reversing are several times faster than slicing with a step.
    middles = np.arange(spacing // 2, THUMBNAIL, spacing)
    lines = (tf.gather(both, middles - 1, axis=1) + tf.gather(both, middles, axis=1)) / 2
    red, green, blue = tf.unstack(lines, axis=-1)

    # The middle two of the four corners: text or a logo may cover one.
    ends = [2, THUMBNAIL - 3]
    corners = tf.reshape(tf.gather(tf.gather(thumbnail, ends), ends, axis=1), [4, 3])
    surround = tf.reduce_mean(tf.sort(corners, axis=0)[1:3], axis=0)
    from_corners = tf.maximum(
        tf.maximum(tf.abs(red - surround[0]), tf.abs(green - surround[1])),
        tf.abs(blue - surround[2]),
    )
    # The last guess is that there is also black, inside a border of the corners' colour.
    from_either = tf.minimum(tf.maximum(tf.maximum(red, green), blue), 3 * from_corners)
    distance = tf.stack([from_corners, from_corners, from_either])
    # A low floor sees the rim of a dark photograph. A high one ignores halos round a bright one.
    floor = 1.5 + tf.reduce_mean(distance, [1, 2, 3]) * [0.25, 0.02, 0.08]

    distance = tf.reshape(tf.stack([distance, tf.reverse(distance, [-1])], 2), [3, -1, THUMBNAIL])
    distance = tf.concat([distance[..., :1]] * _REACH + [distance], 2)
    level = tf.math.log(distance + floor[:, None, None])
    # A step has to last for a few pixels, which the strokes of burnt-in text do not.
    after = tf.minimum(tf.minimum(level[..., 4:-4], level[..., 6:-2]), level[..., 8:])
    steps = after - level[..., 1:-7]
    start = tf.argmax(steps, -1, output_type=tf.int32)
    window = tf.gather(distance, start[..., None] + 1 + tf.range(2 * _REACH), batch_dims=2)
    # The share of the window that is still surround places the edge to a fraction of a pixel.
    rise = tf.reduce_max(window, -1) - window[..., 0]
    risen = tf.clip_by_value((window - window[..., :1]) / (0.9 * rise[..., None] + 1e-3), 0, 1)
    depth = tf.cast(start + 1 + _REACH, tf.float32) - tf.reduce_sum(risen, -1)
    weight = tf.where(tf.reduce_max(steps, -1) > _MIN_LOG_STEP, rise / (rise + 4.0), 0.0)
    # A step from a light border down to black is seldom the rim: that usually lies further in.
    into_black = (rise > 64) & (tf.abs(tf.reduce_max(window, -1) - surround[0]) < 24)
    into_black &= tf.constant([[True], [True], [False]])
    return depth / THUMBNAIL, tf.where(into_black, weight / 4, weight)


def _fit_ellipses(
    x: tf.Tensor, y: tf.Tensor, usable: tf.Tensor, aspect: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Ellipses as (G, T, [x, y, x radius, y radius]), and each point's agreement (G, T, N)."""
    # x² + y² + squash (x² - y²) + a x + b y + c = 0 is linear in its unknowns.
    terms = tf.stack([x * x - y * y, x, y, tf.ones_like(x), -(x * x + y * y)], -1)
    products = tf.reshape(terms[..., :4, None] * terms[..., None, :], [3, -1, 20])
    # The ridge holds circles' squash at 0, and keeps every system solvable.
    ridge = np.eye(4) * 1e-5 + _IS_CIRCLE[:, None, None] * np.diag([1e6, 0, 0, 0])

    usable = tf.cast(usable, tf.float32)
    rank = tf.cumsum(usable, -1)
    chosen = tf.searchsorted(rank, _DRAWS.ravel() * rank[:, -1:], side="right")
    agreement = tf.reduce_sum(tf.one_hot(tf.reshape(chosen, [3, _TRIALS, 4]), 4 * _LINES), 2)

    x, y, usable = x[:, None], y[:, None], usable[:, None]
    for tolerance in (2 * _TOLERANCE, _TOLERANCE, _TOLERANCE):
        system = tf.reshape(tf.cast(agreement @ products, tf.float64), [3, _TRIALS, 4, 5])
        solution = tf.linalg.solve(system[..., :4] + ridge, system[..., 4:])
        squash, a, b, c = tf.unstack(tf.cast(solution, tf.float32), axis=2)
        squash = tf.clip_by_value(squash, -0.9, 0.9)
        centre_x, centre_y = -a / (2 + 2 * squash), -b / (2 - 2 * squash)
        extent = tf.maximum(-(a * centre_x + b * centre_y) / 2 - c, 1e-6)
        radius_x, radius_y = tf.sqrt(extent / (1 + squash)), tf.sqrt(extent / (1 - squash))
        u, v = (x - centre_x) / radius_x, (y - centre_y) / radius_y
        miss = (tf.sqrt(u * u + v * v) - 1) * (tf.sqrt(extent) / tolerance)
        facing = tf.cast(tf.where(_IS_ROW, u, v) * _INWARD < 0, tf.float32)
        agreement = tf.nn.relu(1 - miss * miss) * facing * usable

    ellipses = tf.concat([centre_x, centre_y, radius_x, radius_y], -1)
    shortest, longest = tf.minimum(radius_x, radius_y), tf.maximum(radius_x, radius_y)
    plausible = (
        (longest < _MAX_SQUASH * shortest)
        & (longest > 0.15 * tf.reduce_min(aspect))
        & (longest < 0.85)
        & (tf.abs(centre_x) < aspect[0] / 2)
        & (tf.abs(centre_y) < aspect[1] / 2)
    )
    return ellipses, tf.where(plausible, agreement, 0.0)


def _level_with(depth: tf.Tensor, usable: tf.Tensor) -> tf.Tensor:
    """How many of its side's lines meet an edge at the same depth as each line: (G, S, L)."""
    depth = tf.reshape(depth, [3, 4, _LINES])
    usable = tf.reshape(usable, [3, 4, _LINES]) & (depth < 0.4)
    level = tf.abs(depth[..., None] - depth[..., None, :]) < 0.6 / THUMBNAIL
    return tf.reduce_sum(tf.cast(level & usable[..., None] & usable[..., None, :], tf.int32), -1)


def _cuts(depth: tf.Tensor, usable: tf.Tensor) -> tf.Tensor:
    """The depth of a straight edge along each side, or 0 where there is none: (S,)."""
    votes = _level_with(depth, usable)
    cut = tf.gather(tf.reshape(depth, [3, 4, _LINES]), tf.argmax(votes, -1), batch_dims=2)
    return tf.reduce_max(tf.where(tf.reduce_max(votes, -1) >= _MIN_CUT_LINES, cut, 0.0), axis=0)


def _lines_that_cross(centre: tf.Tensor, radii: tf.Tensor, cuts: tf.Tensor) -> tf.Tensor:
    """Which lines would meet the ellipse's own curve, rather than a cut or nothing: (N,)."""
    along_centre, across_centre = (tf.where(_IS_ROW, centre[i], centre[1 - i]) for i in (0, 1))
    along_radius, across_radius = (tf.where(_IS_ROW, radii[i], radii[1 - i]) for i in (0, 1))
    chord = 1 - tf.square((_LINE_AT - across_centre) / across_radius)
    depth = tf.where(_INWARD > 0, along_centre, 1 - along_centre)
    depth -= along_radius * tf.sqrt(tf.nn.relu(chord))
    uncut = (tf.where(_IS_ROW, cuts[2], cuts[0]) < _LINE_AT) & (
        1 - tf.where(_IS_ROW, cuts[3], cuts[1]) > _LINE_AT
    )
    return (chord > 0) & uncut & (depth > tf.repeat(cuts, _LINES) + _TOLERANCE)
