"""A whole vessel model: frame in, enhancement, a network, probabilities out."""

import keras

from fundus_tf import layers
from fundus_tf.layers.base import require

ENHANCEMENTS = ("clahe", "contrast")


def enhancement(kind: str, frame_size: int) -> keras.Model:
    """`clahe` is RCAR-UNet's grey image. `contrast` keeps all three colours."""
    require(kind in ENHANCEMENTS, "enhancement", " or ".join(ENHANCEMENTS), kind)
    frames = keras.Input((frame_size, frame_size, 3))
    if kind == "clahe":
        green = layers.MinMaxStretch()(layers.GreenChannel()(frames))
        enhanced = layers.GammaCorrection()(layers.Clahe()(green))
    else:
        enhanced = layers.LocalContrast(cell=max(frame_size // 36, 1))(frames)
    return keras.Model(frames, enhanced, name="enhancement")


def vessel_probabilities(
    enhance: keras.Model,
    network: keras.Model,
    patch_size: int | None,
    stride: int | None,
    flips: bool,
) -> keras.Model:
    """Maps 0-255 RGB frames to (size, size, 1)."""
    frames = keras.Input(enhance.input_shape[1:], name="frames")
    segmenter = layers.Segmenter(network, patch_size, stride, flips, name="segmenter")
    return keras.Model(frames, layers.InsideField()([segmenter(enhance(frames)), frames]))


def with_stride(model: keras.Model, stride: int | None) -> keras.Model:
    """The same weights, run on overlapping patches `stride` apart, or on whole images if None."""
    old, enhance = model.get_layer("segmenter"), model.get_layer("enhancement")
    new = vessel_probabilities(enhance, old.network, old.patch_size, stride, old.flips)
    return keras.Model(new.input, layers.Described(model.layers[-1].description)(new.output))
