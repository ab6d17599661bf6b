"""Resamples in a graph by small matrix products, which is faster than TensorFlow's own ops."""

import math
from collections.abc import Callable

import tensorflow as tf

# This many neighbouring output rows share one window of input rows.
_BLOCK = 32
# From distances, in input rows, to weights. It reaches no further than 3.
Kernel = Callable[[tf.Tensor], tf.Tensor]


def lanczos(gap: tf.Tensor) -> tf.Tensor:
    """Of three lobes."""
    angle = tf.maximum(gap, 1e-4) * math.pi
    return tf.where(gap < 3, 3 * tf.sin(angle) * tf.sin(angle / 3) / (angle * angle), 0.0)


def cubic(gap: tf.Tensor) -> tf.Tensor:
    """OpenCV's (a = -0.75). TensorFlow's own differs enough to move thin vessels' edges."""
    gap = tf.minimum(gap, 2)
    return tf.where(gap < 1, (1.25 * gap - 2.25) * gap**2 + 1, 0.75 * (1 - gap) * (gap - 2) ** 2)


def resample_rows(
    rows: tf.Tensor,
    count: tf.Tensor | int,
    start: tf.Tensor,
    step: tf.Tensor,
    kernel: Kernel,
    widening: tf.Tensor | float,
) -> tf.Tensor:
    """`count` float rows, each `step` input rows high, from the edge at `start` on.

    `widening` stretches the kernel, against aliasing. Only the rows that exist count.
    """
    height = tf.shape(rows)[0]
    reach, blocks = 3 * widening, (count + _BLOCK - 1) // _BLOCK
    centres = start + (tf.cast(tf.range(blocks * _BLOCK), tf.float32) + 0.5) * step
    centres = tf.reshape(centres, [-1, _BLOCK, 1])
    window = tf.range(tf.cast(_BLOCK * step + 2 * reach, tf.int32) + 2)
    taken = tf.cast(tf.floor(centres[:, 0] - reach), tf.int32) + window
    gaps = tf.abs(tf.cast(taken, tf.float32)[:, None] + 0.5 - centres) / widening
    weights = kernel(gaps) * tf.cast((taken >= 0) & (taken < height), tf.float32)[:, None]
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, -1, keepdims=True))
    taken = tf.clip_by_value(taken, 0, height - 1)

    def block(index: tf.Tensor) -> tf.Tensor:
        return weights[index] @ tf.cast(tf.gather(rows, taken[index]), tf.float32)

    # One at a time, or a large photograph would be held whole as floats.
    made = tf.map_fn(block, tf.range(blocks), fn_output_signature=tf.float32, parallel_iterations=2)
    return tf.reshape(made, [blocks * _BLOCK, -1])[:count]
