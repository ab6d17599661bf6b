"""MELCNet (Li et al. 2022): PP-LCNet with a deeper stem, inception and two-path attention."""

import math

import keras
from keras import layers

from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm, conv_norm
from fundus_tf.models.classifier import NETWORK, Classifier, class_layer

# PP-LCNet's blocks at scale 1: kernel, stride and output channels. The last two have attention.
_BLOCKS = (
    *((3, 1, 32), (3, 2, 64), (3, 1, 64), (3, 2, 128), (3, 1, 128), (3, 2, 256)),
    *[(5, 1, 256)] * 5,
    *((5, 2, 512), (5, 1, 512)),
)


def _conv(x: Tensor, filters: int, size: int = 1, stride: int = 1) -> Tensor:
    return conv_norm(x, filters, size, stride, "hard_swish")


def _inception(x: Tensor) -> Tensor:
    fifth = max(x.shape[-1] // 5, 1)
    branches = [
        _conv(x, fifth),
        _conv(_conv(x, 2 * fifth), 2 * fifth, 3),
        _conv(_conv(x, fifth), fifth, 5),
        _conv(layers.MaxPooling2D(3, 1, "same")(x), fifth),
    ]
    return layers.Concatenate()(branches)


def _attention(x: Tensor, two_path: bool) -> Tensor:
    """Squeeze-and-excitation's gates, plus ECA's if `two_path`."""
    channels = x.shape[-1]
    pooled = layers.GlobalAveragePooling2D()(x)
    gates = layers.Dense(channels, "hard_sigmoid")(layers.Dense(channels // 4, "relu")(pooled))
    if two_path:
        size = int((math.log2(channels) + 1) / 2) | 1
        along_channels = layers.Conv1D(
            1, size, padding="same", use_bias=False, activation="sigmoid"
        )
        gates += layers.Flatten()(along_channels(layers.Reshape((channels, 1))(pooled)))
    return x * layers.Reshape((1, 1, channels))(gates)


def melcnet(
    size: int,
    classes: int,
    *,
    scale: float = 2.5,
    second_stem: bool = True,
    inception: bool = True,
    two_path: bool = True,
    dropout: float = 0.2,
) -> Classifier:
    """With none of its three additions, this is PP-LCNet at `scale`."""

    def scaled(channels: int) -> int:
        return max(round(channels * scale / 8), 1) * 8

    image = keras.Input((size, size, 3))
    x = _conv(layers.Rescaling(1 / 127.5, -1)(image), scaled(16), 3, 2)
    if second_stem:
        x = _conv(x, scaled(16), 3, 2)
    if inception:
        x = _inception(x)  # (112, 112, 40) at the paper's size
    blocks = []
    for index, (kernel, stride, channels) in enumerate(_BLOCKS):
        x = layers.DepthwiseConv2D(kernel, stride, "same", use_bias=False)(x)
        x = layers.Activation("hard_swish")(batch_norm()(x))
        if index >= len(_BLOCKS) - 2:
            x = _attention(x, two_path)
        x = _conv(x, scaled(channels))
        blocks.append(x)
    hidden = layers.Dense(1280, "hard_swish", use_bias=False)(layers.GlobalAveragePooling2D()(x))
    logits = class_layer(classes, "head")(layers.Dropout(dropout)(hidden))
    # The hints are where a teacher's maps at 1/16 and 1/32 of the size are matched.
    outputs = {"logits": logits, "maps": x, "hint_fine": blocks[4], "hint_coarse": blocks[10]}
    return Classifier(keras.Model(image, outputs, name=NETWORK))
