"""Grad-CAM (Selvaraju et al. 2017) for any classifier, with what else its network can show."""

from typing import Any

import keras
import tensorflow as tf

from fundus_tf.inference.frozen import constant_weights
from fundus_tf.models.classifier import ENHANCEMENT, NETWORK, outputs_for

_SHOWN = ("boxes", "saliency", "early")


def heat_of(logits: tf.Tensor, chosen: tf.Tensor, maps: tf.Tensor) -> tf.Tensor:
    """In a graph, where the first of a batch of `maps` speaks for the `chosen` class."""
    # Only differences between logits mean anything, and a two-class SVM has just one.
    (gradient,) = tf.gradients(logits[chosen] - tf.reduce_mean(logits), maps)
    return tf.nn.relu(tf.reduce_sum(maps[0] * tf.reduce_mean(gradient[0], (0, 1)), -1))


def grad_cam(model: keras.Model) -> Any:
    """A `tf.function` from one `uint8` frame and a class's index to an `Explanation`'s outputs."""
    enhance, network = model.get_layer(ENHANCEMENT), model.get_layer(NETWORK)
    task = model.layers[-1].description.task

    def explain(frame: tf.Tensor, chosen: tf.Tensor) -> dict[str, tf.Tensor]:
        with constant_weights(model):
            outputs = network(enhance(tf.cast(frame[None], tf.float32)), training=False)
        heat = heat_of(outputs_for(task, outputs)["logits"][0], chosen, outputs["maps"])
        shown = {name: value[0] for name, value in outputs.items() if name.startswith(_SHOWN)}
        return {"heat": heat, **shown}

    signature = [tf.TensorSpec(model.input_shape[1:], tf.uint8), tf.TensorSpec([], tf.int64)]
    return tf.function(explain, signature, autograph=False)
