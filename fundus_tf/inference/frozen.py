"""A Keras model as one TensorFlow graph whose weights are constants."""

from typing import Any

import keras
import tensorflow as tf


def freeze(model: keras.Model) -> Any:
    """A `tf.function` from a batch of `uint8` frames to the model's answers.

    With constant weights, TensorFlow folds batch normalisation into the convolutions and fuses
    them with their activations. No variables remain, and so no random state either.
    """
    weights = [(variable, variable.numpy()) for variable in model.variables]

    def forward(frames: tf.Tensor) -> tf.Tensor:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in weights]):
            return model(tf.cast(frames, tf.float32), training=False)

    signature = [tf.TensorSpec(model.input_shape, tf.uint8, "frames")]
    return tf.function(forward, signature, autograph=False)
