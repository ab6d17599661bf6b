"""Decides whether a picture shows a fundus at all, from its outline, colour and texture."""

import tensorflow as tf

from fundus_tf.data.rim import THUMBNAIL, Rim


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
    # Thin dark lines on a lighter ground skew the detail below zero.
    clipped = tf.clip_by_value(detail, -5 * texture, 5 * texture)
    squared = clipped * clipped
    lined = _mean(squared * clipped, region) < -0.2 * _mean(squared, region) ** 1.5
    passes_without = (texture > 0.002) & (sharp_edges < 0.03) & (warm | (grey & lined))
    return tf.where(has_rim, passes_with_rim, passes_without), has_rim
