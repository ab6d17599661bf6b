"""Networks on a pretrained backbone that answer any mix of outputs."""

from collections.abc import Mapping

import keras

from fundus_tf import layers
from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm, conv_norm
from fundus_tf.models.classifier import NETWORK, Classifier, class_layer

# Few pixels belong to a mask. Starting there spares the first steps the work of finding that out.
_RARE = -4.0


def pooled_network(
    backbone: keras.Model, size: int, units: Mapping[str, int], dropout: float
) -> Classifier:
    """Pools three stages by the mean, for diffuse signs, and by the peaks, for small ones.

    Args:
        units: The number of logits of each output, by its key.
    """
    image = keras.Input((size, size, 3))
    fine, middle, coarse = backbone(image)
    maps = keras.layers.Concatenate()(
        [
            keras.layers.MaxPooling2D(2)(conv_norm(fine, 32, 3)),
            conv_norm(middle, 64, 3),
            keras.layers.UpSampling2D(2, interpolation="bilinear")(conv_norm(coarse, 160)),
        ]
    )  # (size / 16, size / 16, 256)
    pooled = [keras.layers.GlobalAveragePooling2D()(maps), layers.TopPooling()(maps)]
    features = keras.layers.Dropout(dropout)(batch_norm()(keras.layers.Concatenate()(pooled)))
    logits = {f"logits_{key}": class_layer(count, key)(features) for key, count in units.items()}
    return Classifier(keras.Model(image, {"maps": maps, **logits}, name=NETWORK))


def dense_network(
    backbone: keras.Model, size: int, units: Mapping[str, int], width: int
) -> Classifier:
    """A U-Net whose encoder is `backbone`, with all its stages. Logits have the image's size.

    Args:
        width: Channels at the image's own size. They double at each of the next three stages.
    """
    image = keras.Input((size, size, 3))
    *skips, x = backbone(image)
    detail = conv_norm(keras.layers.Rescaling(1 / 64, -2)(image), width, 3)
    x = conv_norm(x, 8 * width)
    for skip in reversed([detail, *skips]):
        x = _joined(x, skip, width * min(size // skip.shape[1], 8))
    logits = {
        f"logits_{key}": keras.layers.Conv2D(
            count, 1, bias_initializer=keras.initializers.Constant(_RARE), name=f"{key}_classes"
        )(x)
        for key, count in units.items()
    }
    return Classifier(keras.Model(image, logits, name=NETWORK))


def _joined(coarser: Tensor, skip: Tensor, filters: int) -> Tensor:
    """Adding narrow maps costs a fraction of what convolving both side by side would."""
    grow = keras.layers.UpSampling2D(skip.shape[1] // coarser.shape[1], interpolation="bilinear")
    narrow = skip if skip.shape[-1] == filters else conv_norm(skip, filters)
    return conv_norm(keras.layers.Add()([grow(conv_norm(coarser, filters)), narrow]), filters, 3)
