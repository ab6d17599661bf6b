"""AMMF (Liang et al. 2023): boost three stages at several scales, and fuse them in pairs."""

import keras
from keras import ops

from fundus_tf import layers
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm
from fundus_tf.models.classifier import NETWORK, Classifier, Outputs, class_layer


def _msfb(x: Tensor, width: int) -> Tensor:
    """Multi-scale feature boosting: four branches, a channel gate, then a spatial gate."""
    point = keras.layers.Conv2D(width, 1, use_bias=False)(x)
    x = keras.layers.Concatenate()([point, layers.SharedDilations(width)(x)])
    x = keras.layers.ReLU()(batch_norm()(x))
    pooled = keras.layers.GlobalAveragePooling2D(keepdims=True)(x)
    x = x * keras.layers.Conv2D(4 * width, 1, activation="sigmoid")(pooled)
    strongest = ops.max(x, axis=-1, keepdims=True)
    return x * keras.layers.Conv2D(1, 3, padding="same", activation="sigmoid")(strongest)


def _gffm(region: Tensor, guide: Tensor, channels: int) -> Tensor:
    """Graph feature fusion: what `guide` adds to `region`."""
    keys, values = (keras.layers.Conv2D(channels, 1)(region) for _ in range(2))
    gate = keras.layers.Conv2D(channels, 1, activation="sigmoid")(guide)
    reasoned = layers.GraphReasoning()([keys, gate, values])
    # Each module starts switched off, so that six random ones do not drown the backbone's maps.
    back = keras.layers.Conv2D(region.shape[-1], 1, use_bias=False, dtype="float32")(reasoned)
    return batch_norm(gamma_initializer="zeros")(back)


def ammf(
    backbone: keras.Model,
    size: int,
    classes: int,
    *,
    width: int = 256,
    msfb: bool = True,
    gffm: bool = True,
    centre: float = 0.001,
) -> Classifier:
    """With neither module this is the backbone with one classifier.

    Args:
        width: Of each MSFB branch. The maps have four times as many channels, the graphs half.
        centre: Weight of the centre loss.
    """
    image = keras.Input((size, size, 3))
    stages = backbone(image)
    if msfb or gffm:
        fine, middle, coarse = (
            _msfb(x, width) if msfb else keras.layers.Conv2D(4 * width, 1)(x) for x in stages
        )
        boosted = [
            keras.layers.AveragePooling2D(2)(fine),
            middle,
            keras.layers.UpSampling2D(2, interpolation="bilinear")(coarse),
        ]  # each (size / 16, size / 16, 4 * width)
        fused = [
            keras.layers.Add()([x, *(_gffm(x, y, width // 2) for y in boosted if y is not x)])
            if gffm
            else x
            for x in boosted
        ]
        maps = keras.layers.Concatenate()(fused)
        hidden = keras.layers.Dense(2 * width)(batch_norm()(layers.TopPooling()(maps)))
        features = keras.layers.ELU()(batch_norm()(hidden))
    else:
        maps = stages[-1]
        features = keras.layers.GlobalAveragePooling2D()(maps)
    outputs = {"maps": maps, "features": features, "logits": class_layer(classes, "head")(features)}

    def centre_loss(outputs: Outputs, targets: Tensor) -> list[Tensor]:
        return [layers.CentreLoss(centre)([outputs["features"], targets])] if centre else []

    return Classifier(keras.Model(image, outputs, name=NETWORK), centre_loss)
