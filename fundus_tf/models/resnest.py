"""ResNeSt-50 (Zhang et al. 2020), which KerasHub lacks. Layers are named as timm's `resnest50d`."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import layers

from fundus_tf.layers.base import Tensor
from fundus_tf.models.blocks import batch_norm

_BLOCKS = (3, 4, 6, 3)


def _conv(x: Tensor, filters: int, size: int, names: tuple[str, str], stride: int = 1) -> Tensor:
    if stride > 1:  # `same` would pad one side only.
        x = layers.ZeroPadding2D(size // 2)(x)
    padding = "valid" if stride > 1 else "same"
    x = layers.Conv2D(filters, size, stride, padding, use_bias=False, name=names[0])(x)
    return batch_norm(name=names[1])(x)


def _split_attention(x: Tensor, name: str) -> Tensor:
    width = x.shape[-1]
    # Two convolutions, since TensorFlow runs a grouped one on a CPU only through XLA.
    halves = [
        layers.ReLU()(_conv(half, width, 3, (f"{name}.conv-{index}", f"{name}.bn0-{index}")))
        for index, half in enumerate((x[..., : width // 2], x[..., width // 2 :]))
    ]
    pooled = layers.GlobalAveragePooling2D(keepdims=True)(halves[0] + halves[1])
    hidden = layers.Conv2D(max(width // 2, 32), 1, name=f"{name}.fc1")(pooled)
    hidden = layers.ReLU()(batch_norm(name=f"{name}.bn1")(hidden))
    logits = layers.Conv2D(2 * width, 1, name=f"{name}.fc2")(hidden)
    first_share = keras.ops.sigmoid(logits[..., :width] - logits[..., width:])  # A two-way softmax.
    return halves[1] + first_share * (halves[0] - halves[1])


def _block(x: Tensor, width: int, halve: bool, name: str) -> Tensor:
    inner = layers.ReLU()(_conv(x, width, 1, (f"{name}.conv1", f"{name}.bn1")))
    inner = _split_attention(inner, f"{name}.conv2")
    if halve:
        # The padded zeros count in the mean.
        inner = layers.AveragePooling2D(3, 2)(layers.ZeroPadding2D(1)(inner))
        x = layers.AveragePooling2D(2, 2, "same")(x)
    if x.shape[-1] != 4 * width:
        x = _conv(x, 4 * width, 1, (f"{name}.downsample.1", f"{name}.downsample.2"))
    return layers.ReLU()(x + _conv(inner, 4 * width, 1, (f"{name}.conv3", f"{name}.bn3")))


def resnest50() -> keras.Model:
    """From a normalised image to the four stages' maps, at 1/4 to 1/32 of its size."""
    image = keras.Input((None, None, 3))
    x = layers.ReLU()(_conv(image, 32, 3, ("conv1.0", "conv1.1"), stride=2))
    x = layers.ReLU()(_conv(x, 32, 3, ("conv1.3", "conv1.4")))
    x = layers.ReLU()(_conv(x, 64, 3, ("conv1.6", "bn1")))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    stages = []
    for stage, blocks in enumerate(_BLOCKS):
        for index in range(blocks):
            x = _block(x, 64 * 2**stage, stage > 0 and index == 0, f"layer{stage + 1}.{index}")
        stages.append(x)
    return keras.Model(image, stages)


def load_timm_weights(model: keras.Model, stored: Mapping[str, np.ndarray]) -> None:
    """Raises KeyError or ValueError if `stored` is not the state of a `resnest50d`."""
    for layer in model.layers:
        name, _, half = layer.name.partition("-")
        is_norm = isinstance(layer, layers.BatchNormalization)
        parts = ("weight", "bias", "running_mean", "running_var")[: len(layer.weights)]
        arrays = [stored[f"{name}.{part}"] for part in parts]
        if half:
            arrays = [np.split(array, 2)[int(half)] for array in arrays]
        if arrays and not is_norm:
            arrays[0] = arrays[0].transpose(2, 3, 1, 0)
        layer.set_weights(arrays)
