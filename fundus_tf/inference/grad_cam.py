"""Grad-CAM (Selvaraju et al. 2017) for any classifier, with what else its network can show."""

from typing import Any

import keras
import tensorflow as tf

from fundus_tf.inference.frozen import constant_weights
from fundus_tf.models.classifier import ENHANCEMENT, logits_of
from fundus_tf.models.multi_head import network_of
from fundus_tf.outputs.base import Output

_SHOWN = ("boxes", "saliency", "early")


def heat_of(logits: tf.Tensor, direction: tf.Tensor, maps: tf.Tensor) -> tf.Tensor:
    """In a graph, where the first of a batch of `maps` raises the logits' weighted sum."""
    (gradient,) = tf.gradients(tf.reduce_sum(logits * direction), maps)
    return tf.nn.relu(tf.reduce_sum(maps[0] * tf.reduce_mean(gradient[0], (0, 1)), -1))


def _heat_by_place(logits: tf.Tensor, direction: tf.Tensor, maps: tf.Tensor) -> tf.Tensor:
    """For an answer from the maps' spread, whose mean gradient is 0 (Draelos and Carin 2020)."""
    (gradient,) = tf.gradients(tf.reduce_sum(logits * direction), maps)
    shares = tf.reduce_sum(maps * gradient, -1, keepdims=True)
    # Less their mean, since blur speaks for a poor photograph only by what it lacks.
    return tf.nn.relu(tf.nn.avg_pool2d(shares, 7, 1, "SAME") - tf.reduce_mean(shares))[0, ..., 0]


def grad_cam(model: keras.Model, output: Output) -> Any:
    """A `tf.function` from a `uint8` frame and `Answer.direction` to `Explanation.outputs`."""
    with tf.init_scope():
        enhance, network = model.get_layer(ENHANCEMENT), network_of(model)

    def explain(frame: tf.Tensor, direction: tf.Tensor) -> dict[str, tf.Tensor]:
        with constant_weights(model):
            outputs = network(enhance(tf.cast(frame[None], tf.float32)), training=False)
        logits = logits_of(output.key, outputs)[0]
        if (own := outputs.get(f"maps_{output.key}")) is not None:
            heat = _heat_by_place(logits, direction, own)
        else:
            heat = heat_of(logits, direction, outputs["maps"])
        shown = {name: value[0] for name, value in outputs.items() if name.startswith(_SHOWN)}
        return {"heat": heat, **shown}

    signature = [tf.TensorSpec(model.input_shape[1:], tf.uint8), tf.TensorSpec([output.units])]
    return tf.function(explain, signature, autograph=False)
