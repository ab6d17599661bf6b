"""A Keras model as one TensorFlow graph whose weights are constants."""

from typing import Any

import keras
import tensorflow as tf


def constant_weights(model: keras.Model) -> keras.StatelessScope:
    """In this scope, a graph that is being traced takes the model's weights as constants."""
    with tf.init_scope():
        values = [variable.numpy() for variable in model.variables]
    return keras.StatelessScope(list(zip(model.variables, map(tf.constant, values), strict=True)))


def freeze(model: keras.Model) -> Any:
    """A `tf.function` from a batch of `uint8` frames to the model's answers.

    With constant weights, TensorFlow folds batch normalisation into the convolutions and fuses
    them with their activations. No variables remain, and so no random state either.
    """

    def forward(frames: tf.Tensor) -> tf.Tensor:
        with constant_weights(model):
            return model(tf.cast(frames, tf.float32), training=False)

    signature = [tf.TensorSpec(model.input_shape, tf.uint8, "frames")]
    return tf.function(forward, signature, autograph=False)
