"""Small pieces that several networks share."""

from collections.abc import Iterator
from typing import Any

import keras

from fundus_tf.layers.base import Tensor


def batch_norm(**options: Any) -> keras.layers.BatchNormalization:
    """With PyTorch's constants. Keras's slower average goes stale on a small data set."""
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5, **options)


def conv_norm(
    x: Tensor, filters: int, size: int = 1, stride: int = 1, activation: str = "relu"
) -> Tensor:
    x = keras.layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
    return keras.layers.Activation(activation)(batch_norm()(x))


def all_layers(model: keras.Model) -> Iterator[keras.Layer]:
    """With those of the models inside it."""
    for layer in model.layers:
        yield layer
        if isinstance(layer, keras.Model):
            yield from all_layers(layer)
