"""FGMAS (Gu et al. 2021): grade the whole image and K regions that attention maps pick."""

from functools import partial

import keras
from keras import ops

from fundus_tf import layers
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm, conv_norm
from fundus_tf.models.classifier import NETWORK, Classifier, Outputs, class_layer


def _attention(features: Tensor, maps: int, width: int) -> Tensor:
    x = conv_norm(ops.stop_gradient(features), width, 3)
    return keras.layers.Conv2D(maps, 1)(conv_norm(x, width // 2, 3))


def _channel_logits(maps: Tensor) -> Tensor:
    """CBAM's channel attention, before its sigmoid."""
    count = maps.shape[-1]
    squeeze = keras.layers.Dense(max(count // 4, 2), "relu")
    excite = keras.layers.Dense(count)
    return excite(squeeze(ops.max(maps, (1, 2)))) + excite(squeeze(ops.mean(maps, (1, 2))))


def fgmas(
    backbone: keras.Model,
    size: int,
    classes: int,
    *,
    regions: int = 3,
    maps: int = 32,
    crop_size: int = 448,
    attention_width: int = 256,
    channel_dropout: float = 0.2,
    crop_weight: float = 1.0,
    random_crops: bool = False,
    guided: bool = False,
    top_pooling: bool = False,
) -> Classifier:
    """
    Args:
        regions: K. At 0 this is the backbone with one classifier.
        maps: M, the number of attention maps.
        crop_weight: Multiplies each crop's own loss.
        random_crops: The control: boxes that ignore the image.
        guided: Mends what keeps the paper's attention from learning where to look. The maps' peaks
            must also predict the class, and they are scored before stretching and ranked unbounded.
        top_pooling: Pool by each channel's five largest values, not its mean, with dropout.
    """

    def pool(x: Tensor) -> Tensor:
        if top_pooling:  # Peaks are large and uneven, so they are standardised.
            return keras.layers.Dropout(0.3)(batch_norm()(layers.TopPooling()(x)))
        return keras.layers.GlobalAveragePooling2D()(x)

    image = keras.Input((size, size, 3))
    features = backbone(image)[-1]
    whole = pool(features)
    outputs = {"maps": features, "logits": class_layer(classes, "whole")(whole)}
    if not regions:
        return Classifier(keras.Model(image, outputs, name=NETWORK))

    if random_crops:
        boxes = layers.RandomBoxes(regions)(image)
    else:
        raw = _attention(features, maps, attention_width)
        stretched = layers.UnitRange()(raw)
        scores = _channel_logits(raw) if guided else ops.sigmoid(_channel_logits(stretched))
        chosen, outputs["scores"] = layers.TopChannels(regions, channel_dropout)(
            [stretched, scores]
        )
        boxes = layers.BoxesAbove(resolution=size)(chosen)
        if guided:
            outputs["peak_logits"] = class_layer(classes, "peak")(ops.max(raw, (1, 2)))

    crops = layers.Crops(crop_size)([image, boxes])  # (batch * K, crop_size, crop_size, 3)
    local = layers.ByImage(regions)(pool(backbone(crops)[-1]))  # (batch, K, channels)
    joined = keras.layers.Concatenate()([whole, keras.layers.Flatten()(local)])
    outputs |= {
        "boxes": boxes,
        "whole_logits": outputs["logits"],
        "crop_logits": class_layer(classes, "crop")(local),
        "logits": class_layer(classes, "fused")(joined),
    }
    losses = partial(_branch_losses, crop_weight=crop_weight)
    return Classifier(keras.Model(image, outputs, name=NETWORK), losses)


def _branch_losses(outputs: Outputs, targets: Tensor, crop_weight: float) -> list[Tensor]:
    weights = {"whole_logits": 1.0, "crop_logits": crop_weight, "peak_logits": 1.0}
    losses = [
        layers.ClassLoss(w)([outputs[k], targets]) for k, w in weights.items() if k in outputs
    ]
    if "scores" in outputs:
        losses.append(layers.RankingLoss()([outputs["scores"], outputs["crop_logits"], targets]))
    return losses
