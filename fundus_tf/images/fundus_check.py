"""Decides whether a picture shows a fundus at all, from its outline, colour and texture."""

import numpy as np
import tensorflow as tf

from fundus_tf.images.rim import THUMBNAIL, Rim

# Offsets, down and across, to either side of a thin line in each of four directions.
_ACROSS_LINES = ((0, 4), (3, 3), (4, 0), (3, -3))


def _region(rim: Rim, scale: float) -> tf.Tensor:
    """1 inside the ellipse scaled by `scale`, and 0 outside."""
    steps = (tf.range(THUMBNAIL, dtype=tf.float32) + 0.5) / THUMBNAIL
    x, y = ((steps - rim.centre[axis]) / rim.radii[axis] for axis in (0, 1))
    return tf.cast(x * x + (y * y)[:, None] < scale**2, tf.float32)


def _uncut(rim: Rim) -> tf.Tensor:
    steps = (tf.range(THUMBNAIL, dtype=tf.float32) + 0.5) / THUMBNAIL
    x, y = ((steps > rim.bounds[i] + 0.02) & (steps < rim.bounds[i + 2] - 0.02) for i in (0, 1))
    return tf.cast(x & y[:, None], tf.float32)


def _mean(values: tf.Tensor, region: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(values, tf.float32) * region) / (tf.reduce_sum(region) + 1e-6)


def check_fundus(thumbnail: tf.Tensor, rim: Rim) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns whether the picture is a fundus, and whether `rim` is its outline.

    A rim is strong evidence, so almost any smooth content passes inside one: a dense cataract
    shows no detail at all. A picture without a rim must look like retina throughout.
    """
    red, green, blue = tf.unstack(thumbnail, axis=-1)
    uncut = _uncut(rim)
    inside, outside = _region(rim, 0.94) * uncut, (1 - _region(rim, 1.04)) * uncut
    # An outline with more retina round it is the optic disc or a lesion.
    has_rim = rim.seen & (_mean(red - blue, outside) < 0.3 * tf.abs(_mean(red - blue, inside)) + 12)
    region = tf.where(has_rim, inside, uncut)

    neighbours = [tf.roll(green, shift, axis) for shift in (-2, 2) for axis in (0, 1)]
    brightness = _mean(tf.maximum(red, green), region)
    detail = (green - tf.add_n(neighbours) / 4) / (brightness + 16)
    texture = _mean(tf.abs(detail), region)
    sharp_edges = _mean(tf.abs(detail) > 0.1, region)
    vivid_and_cold = _mean(tf.maximum(green, blue) > 3 * red + 60, region)
    # Only a drawing is perfectly flat, unless the exposure has burnt the detail out.
    flat = _mean((tf.abs(detail) < 1e-5) & ((green < 254) | (blue > 254)), region)
    passes_with_rim = (flat < 0.8) & (sharp_edges < 0.15) & (vivid_and_cold < 0.1)

    warm = _mean((red > green) & (red > 1.1 * blue), region) > 0.9
    grey = _mean(tf.abs(red - green) + tf.abs(green - blue), region) < 6
    # Thin dark lines on a lighter ground skew faint detail below zero.
    clipped = tf.clip_by_value(detail, -5 * texture, 5 * texture)
    squared = clipped * clipped
    lined = _mean(squared * clipped, region) < -0.2 * _mean(squared, region) ** 1.5
    smooth_retina = (sharp_edges < 0.03) & (warm | (grey & lined))
    # An infrared or a stretched picture is not smooth.
    stark_retina = tf.cond(
        grey & ~has_rim, lambda: _shows_vessels(green, uncut), lambda: tf.constant(False)
    )
    passes_without = (texture > 0.002) & (smooth_retina | stark_retina)
    return tf.where(has_rim, passes_with_rim, passes_without), has_rim


def _shows_vessels(grey: tf.Tensor, region: tf.Tensor) -> tf.Tensor:
    """Whether the detail is mostly thin dark lines that run in all directions, at any contrast."""
    smooth = tf.nn.avg_pool2d(grey[None, ..., None], 3, 1, "SAME")[0, ..., 0]
    one, other = (
        tf.stack([tf.roll(smooth, [sign * y, sign * x], [0, 1]) for y, x in _ACROSS_LINES])
        for sign in (1, -1)
    )
    region *= np.pad(np.ones((THUMBNAIL - 16,) * 2, "float32"), 8)  # `roll` wraps round the edges.
    darker = tf.nn.relu(tf.minimum(one, other) - smooth)
    lighter = tf.nn.relu(smooth - tf.maximum(one, other))
    steps = tf.reduce_max(tf.abs(one - other), 0)

    # A spot stands out in all directions, and a line in all but its own.
    dark_lines, light_lines = (
        _mean(tf.square(tf.reduce_max(x, 0) - tf.reduce_min(x, 0)), region)
        for x in (darker, lighter)
    )
    dark_spots = _mean(tf.square(tf.reduce_min(darker, 0)), region)
    brightness = _mean(grey, region) + 16
    by_direction = tf.reduce_sum(tf.square(darker) * region, [1, 2])
    return (
        (dark_lines > 1.6 * light_lines)
        & (dark_lines > 22 * dark_spots)
        & (dark_lines > 0.025 * _mean(steps * steps, region))
        & (tf.reduce_min(by_direction) > 0.33 * tf.reduce_max(by_direction))
        & (_mean(steps > 0.6 * brightness, region) < 0.13)
        & (_mean(tf.abs(grey - smooth) > 0.12 * brightness, region) < 0.06)  # Print is finer.
    )


def has_several_fields(thumbnail: tf.Tensor, height_by_width: tf.Tensor) -> tf.Tensor:
    """Whether a waist parts the picture into two large round areas of retina, in either direction.

    It does not rest on the rim, which may be fitted to either area or round both.
    """
    side = THUMBNAIL // 2
    pixels = tf.nn.avg_pool2d(thumbnail[None], 2, 2, "VALID")[0]
    red, green, blue = tf.unstack(pixels, axis=-1)
    ends = [1, side - 2]
    corners = tf.reshape(tf.gather(tf.gather(pixels, ends), ends, axis=1), [4, 3])
    surround = tf.reduce_mean(tf.sort(corners, axis=0)[1:3], axis=0)
    brightest = tf.maximum(tf.maximum(red, green), blue)
    contrast = tf.minimum(tf.abs(brightest - tf.reduce_max(surround)), brightest)
    lit = contrast > tf.maximum(0.4 * tf.reduce_mean(contrast), 12)
    warm = (red > blue + 6) & (red > 1.1 * blue) & (red > 0.8 * green)
    coloured = brightest - tf.minimum(tf.minimum(red, green), blue) > 6
    is_grey = tf.reduce_mean(tf.cast(coloured, tf.float32)) < 0.05
    retina = tf.where(is_grey, lit & (green < 235), warm)  # White is a label.

    def thickness_of(region: tf.Tensor) -> tf.Tensor:
        """(direction, place), as a share of the picture."""
        return tf.stack([tf.reduce_mean(tf.cast(region, tf.float32), axis) for axis in (0, 1)])

    thickness, waist = thickness_of(retina), thickness_of(retina | lit)
    stretch = tf.stack([height_by_width, 1 / height_by_width])[:, None]
    before = np.tri(side, k=-1, dtype="float32")
    # (side of the place, direction, place)
    beside = thickness[:, None] * np.stack([before, before.T])[:, None]
    area, thickest = tf.reduce_mean(beside, -1), tf.reduce_max(beside, -1)
    are_large = tf.reduce_all((thickest > 0.2) & (area > 0.04) & (area > 0.2 * area[::-1]), 0)
    narrowing = waist / (tf.reduce_min(thickest, 0) + 1e-6)
    # A circle fills 0.79 of its square. Half of one, or a crescent beside a shadow, fills far less.
    are_round = tf.reduce_all(area > 0.62 * thickest * thickest * stretch, 0)
    is_grid = tf.reduce_all(tf.reduce_any(are_large & (narrowing < 0.35), 1))
    is_on_plain_ground = (tf.reduce_max(surround) < 40) | (tf.reduce_min(surround) > 235)
    return is_on_plain_ground & (
        is_grid | tf.reduce_any(are_large & are_round & (narrowing < 0.85))
    )
