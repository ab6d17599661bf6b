"""What every network on whole frames has in common.

It maps an enhanced image to named outputs. It must have `logits`, or `logits_<key>` for each of
several outputs. A classifier also has `maps`: the feature maps that Grad-CAM weighs. An output
that hardly depends on those has `maps_<key>`. Any others serve its own losses and explanations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import keras

from fundus_tf import layers
from fundus_tf.layers.base import Tensor

ENHANCEMENT, NETWORK = "enhancement", "network"
Outputs = Mapping[str, Tensor]


@dataclass(frozen=True)
class Classifier:
    """
    Attributes:
        network: From an enhanced image to named outputs.
        other_losses: Applies the loss layers that the network has besides that of its `logits`,
            to its outputs and the target probabilities, and returns those layers' outputs.
    """

    network: keras.Model
    other_losses: Callable[[Outputs, Tensor], Sequence[Tensor]] = lambda outputs, targets: ()


def class_layer(classes: int, name: str) -> keras.layers.Dense:
    """A layer with one unit for each class. `init` replaces these if the classes differ."""
    small = keras.initializers.RandomNormal(stddev=0.01)
    return keras.layers.Dense(classes, kernel_initializer=small, name=f"{name}_classes")


def is_class_layer(layer: keras.Layer) -> bool:
    return layer.name.endswith("_classes")


def enhancement(kind: str) -> keras.Layer:
    if kind == "none":
        return keras.layers.Identity(name=ENHANCEMENT)
    keep = 0.5 if kind == "sharpened" else 0.0
    return layers.GaussianDifference(masked=kind != "gaussian", keep=keep, name=ENHANCEMENT)


def logits_of(key: str, outputs: Outputs) -> Tensor:
    return outputs[f"logits_{key}"] if f"logits_{key}" in outputs else outputs["logits"]
