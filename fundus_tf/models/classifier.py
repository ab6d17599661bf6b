"""What every classifier has in common, from a frame to calibrated probabilities.

A classifying network maps an enhanced image to named outputs. It must have `logits`, and `maps`:
the feature maps that Grad-CAM weighs. Any others serve its own losses and explanations.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import keras

from fundus_tf import layers
from fundus_tf.description import Description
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


def logit_model(enhance: keras.Layer, network: keras.Model, flips: bool = False) -> keras.Model:
    """From frames to logits, averaged over four mirror images if `flips`."""
    frames = keras.Input(network.input_shape[1:], name="frames")
    images = enhance(frames)
    logits = network(layers.MirrorImages()(images) if flips else images)["logits"]
    return keras.Model(frames, layers.MeanOverMirrors()(logits) if flips else logits)


def answer(
    logits: Tensor, scale: float, offsets: Sequence[float], description: Description
) -> Tensor:
    """A trained model's output: calibrated probabilities that carry their description."""
    probabilities = layers.Calibrated(scale, tuple(offsets))(logits)
    return layers.Described(description, dtype="float32")(probabilities)


def outputs_for(task: str, outputs: Outputs) -> Outputs:
    """Of a network with several heads, the outputs as if it had only the one for `task`."""
    return outputs if "logits" in outputs else {**outputs, "logits": outputs[f"logits_{task}"]}
