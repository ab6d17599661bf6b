"""One backbone that answers several questions about a photograph in one pass."""

from collections.abc import Mapping

import keras
from keras import ops

from fundus_tf import layers
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm, conv_norm
from fundus_tf.models.classifier import NETWORK, class_layer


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
