"""SegNet's upsampling."""

import keras
from keras import ops

from fundus_tf.layers.base import Shape, Tensor, serializable


@serializable
class MaxUnpooling(keras.layers.Layer):
    """Takes `[values, before_pooling]`; puts each value where its 2 x 2 cell had its maximum."""

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[1]

    def call(self, inputs: list[Tensor]) -> Tensor:
        values, before = inputs
        _, height, width, channels = before.shape
        before = ops.stop_gradient(before)
        corners = [before[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]
        highest = ops.max_pool(before, 2, 2)
        placed = []
        for corner in corners:
            # Ties are common after a ReLU. The first takes the value, as with stored indices.
            here = values * ops.cast(corner == highest, values.dtype)
            placed.append(here)
            values = values - here
        rows = [ops.concatenate(placed[:2], axis=-1), ops.concatenate(placed[2:], axis=-1)]
        return ops.reshape(ops.stack(rows, axis=2), (-1, height, width, channels))
