"""Starts a network from an earlier run's weights."""

from collections.abc import Sequence

import keras

from fundus_tf.description import Description
from fundus_tf.errors import FundusError
from fundus_tf.inference.weights import load
from fundus_tf.models.backbones import BACKBONE
from fundus_tf.models.classifier import NETWORK, is_class_layer
from fundus_tf.models.multi_head import TRAINED
from fundus_tf.outputs.base import Output
from fundus_tf.progress import notice
from fundus_tf.training.settings import Settings


def earlier_model(setting: str, weights: str) -> tuple[keras.Model, Description]:
    earlier = load(weights)
    if earlier.model is None or NETWORK not in (layer.name for layer in earlier.model.layers):
        raise FundusError(
            f"{setting}={weights} must be the run folder or .keras file of a classifier or of a "
            "segmenter."
        )
    return earlier.model, earlier.description


def start_from(
    weights: str, network: keras.Model, outputs: Sequence[Output], settings: Settings
) -> bool:
    """Copies the whole network if it is built alike, and otherwise its backbone.

    The layers with a unit for each class stay new, unless the classes are the same. Returns
    whether no random layer would be left, if only those were trained.
    """
    earlier, description = earlier_model("init", weights)
    source = earlier.get_layer(NETWORK)
    source = next((layer for layer in source.layers if layer.name == TRAINED), source)
    # The run of one head holds the network's other heads too.
    heads = [output for output in outputs if [output.name] == list(description.outputs)]
    same_classes = bool(description.counterparts(heads or outputs))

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
