"""One backbone that answers several questions about a photograph in one pass."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from keras import ops

from fundus_tf import layers
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm, conv_norm
from fundus_tf.models.classifier import NETWORK, Outputs, class_layer

# Of the network that was trained, inside the one that has regressions.
TRAINED = "trained"
QUALITY_REGRESSION, FUNDUS_REGRESSION = "quality_regression", "fundus_regression"


def _head(pooled: Tensor, width: int, dropout: float) -> Tensor:
    hidden = keras.layers.Dense(width)(keras.layers.Dropout(dropout)(pooled))
    return keras.layers.ELU()(batch_norm()(hidden))


def multi_head(
    backbone: keras.Model,
    size: int,
    heads: Mapping[str, Mapping[str, int]],
    *,
    width: int = 128,
    dropout: float = 0.2,
) -> keras.Model:
    """Its outputs are `maps`, `textures`, and `logits_<question>` for each question.

    Args:
        heads: For each head, the questions that it answers and their numbers of classes.
        width: Of each stage's maps, and of each head's hidden layer.
    """
    image = keras.Input((size, size, 3))
    fine, middle, coarse = backbone(image)
    maps = keras.layers.Concatenate()(
        [
            keras.layers.MaxPooling2D(2)(conv_norm(fine, width // 2, 3)),
            conv_norm(middle, width, 3),
            keras.layers.UpSampling2D(2, interpolation="bilinear")(conv_norm(coarse, 2 * width)),
        ]
    )  # (size / 16, size / 16, 3.5 * width)
    # The mean sees haze and blur, and the peaks see one small lesion.
    pooled = [keras.layers.GlobalAveragePooling2D()(maps), layers.TopPooling()(maps)]
    features = batch_norm()(keras.layers.Concatenate()(pooled))
    outputs = {"maps": maps}
    for questions in heads.values():
        hidden = _head(features, width, dropout)
        outputs |= {f"logits_{q}": class_layer(n, q)(hidden) for q, n in questions.items()}
    textures = [pool(x, axis=(1, 2)) for x in (fine, middle) for pool in (ops.mean, ops.std)]
    outputs["textures"] = keras.layers.Concatenate()(textures)
    return keras.Model(image, outputs, name=NETWORK)


def score_layer(slopes: np.ndarray, offset: float, name: str) -> keras.layers.Dense:
    """A linear score for the first of two classes, as their logits."""
    layer = keras.layers.Dense(2, name=name)
    layer.build((None, len(slopes)))
    layer.set_weights([slopes[:, None] * [1, 0], np.array([offset, 0])])
    return layer


def regression_inputs(outputs: Outputs) -> dict[str, Tensor]:
    """What each regression reads. Each ends in the logits of the head that it replaces."""
    pooled, textures = keras.layers.GlobalAveragePooling2D()(outputs["maps"]), outputs["textures"]
    parts = {
        QUALITY_REGRESSION: [textures, outputs["logits_quality"]],
        FUNDUS_REGRESSION: [pooled, textures, outputs["logits_fundus"]],
    }
    return {name: keras.layers.Concatenate()(each) for name, each in parts.items()}


def with_regressions(network: keras.Model, regressions: Sequence[keras.Layer]) -> keras.Model:
    """A `multi_head` network in which these layers replace the heads that they are named after."""
    measured = [step.input for step in network.operations if step.name.startswith("std")]
    finest = max(measured, key=lambda maps: maps.shape[1])
    # Keras orders layers by these names. Coming last, it leaves the weights' order as it was.
    trained = keras.Model(network.input, network.output | {"textures_of": finest}, name=TRAINED)
    image = keras.Input(network.input_shape[1:])
    outputs = dict(trained(image))
    outputs["maps_quality"], inputs = outputs.pop("textures_of"), regression_inputs(outputs)
    for layer in regressions:
        outputs[f"logits_{layer.name.removesuffix('_regression')}"] = layer(inputs[layer.name])
    return keras.Model(image, outputs, name=NETWORK)


def network_of(model: keras.Model) -> keras.Model:
    """The network that gives a trained model's answer. Format 1 had regressions outside it."""
    outside = [x for x in model.layers if x.name in (QUALITY_REGRESSION, FUNDUS_REGRESSION)]
    network = model.get_layer(NETWORK)
    return with_regressions(network, outside) if outside else network
