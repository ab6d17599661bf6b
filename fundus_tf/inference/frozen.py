"""A Keras model as one TensorFlow graph whose weights are constants."""

import math
from typing import Any

import keras
import tensorflow as tf

# TensorFlow copies a graph dozens of times as it saves it: a VGG's dense layers would fill 24 GB.
_LARGEST_CONSTANT = 2**21


def _is_large(variable: Any) -> bool:
    return math.prod(variable.shape) > _LARGEST_CONSTANT


def constant_weights(model: keras.Model) -> keras.StatelessScope:
    """In this scope, a graph that is being traced takes all but huge weights as constants."""
    small = [variable for variable in model.variables if not _is_large(variable)]
    with tf.init_scope():
        values = [variable.numpy() for variable in small]
    return keras.StatelessScope(list(zip(small, map(tf.constant, values), strict=True)))


def saved_model_root(*models: keras.Model) -> tf.Module:
    """Holds the weights that `freeze` leaves as variables, so that they are saved with it."""
    root = tf.Module()
    root.weights = [x.value for model in models for x in model.variables if _is_large(x)]
    return root


def freeze(model: keras.Model) -> Any:
    """A `tf.function` from a batch of `uint8` frames to the model's answers.

    With constant weights, TensorFlow folds batch normalisation into the convolutions and fuses
    them with their activations. No random state remains.
    """

    def forward(frames: tf.Tensor) -> tf.Tensor:
        with constant_weights(model):
            return model(tf.cast(frames, tf.float32), training=False)

    signature = [tf.TensorSpec(model.input_shape, tf.uint8, "frames")]
    return tf.function(forward, signature, autograph=False)
