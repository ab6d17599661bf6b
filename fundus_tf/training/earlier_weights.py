"""Starts a network from an earlier run's weights."""

from collections.abc import Sequence

import keras

from fundus_tf.errors import FundusError
from fundus_tf.inference.weights import load
from fundus_tf.models.backbones import BACKBONE
from fundus_tf.models.classifier import NETWORK, is_class_layer
from fundus_tf.progress import notice
from fundus_tf.training.settings import Settings


def earlier_classifier(setting: str, weights: str) -> keras.Model:
    earlier = load(weights)
    if earlier.model is None or earlier.description.is_vessels:
        raise FundusError(f"{setting}={weights} must be a classifier's run folder or .keras file.")
    return earlier.model


def start_from(
    weights: str, network: keras.Model, classes: Sequence[str], settings: Settings
) -> bool:
    """Copies the whole network if it is built alike, and otherwise its backbone.

    The layers with a unit for each class stay new, unless the classes are the same. Returns
    whether no random layer would be left, if only those were trained.
    """
    earlier = earlier_classifier("init", weights)
    source = earlier.get_layer(NETWORK)
    same_classes = earlier.layers[-1].description.classes == tuple(classes)

    def body(model: keras.Model) -> list[keras.Layer]:
        return [x for x in model.layers if x.weights and (same_classes or not is_class_layer(x))]

    def backbone(model: keras.Model) -> list[keras.Layer]:
        return [layer for layer in model.layers if layer.name == BACKBONE]

    whole = "all weights" if same_classes else "all weights but the class layers'"
    for part, name in ((body, whole), (backbone, "the backbone")):
        old, new = ([w for layer in part(m) for w in layer.weights] for m in (source, network))
        if new and [(w.name, w.shape) for w in old] == [(w.name, w.shape) for w in new]:
            for before, after in zip(old, new, strict=True):
                after.assign(before.value)
            notice(f"Starting from {name} of {weights}.")
            return part is body and (same_classes or settings.steps > 0)
    raise FundusError(
        f"init={weights} has another network and another backbone. Use its preset, or its "
        "backbone and batch_statistics settings."
    )
