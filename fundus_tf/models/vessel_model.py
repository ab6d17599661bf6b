"""A whole vessel model: frame in, enhancement, a network, probabilities out."""

import keras

from fundus_tf import layers
from fundus_tf.description import Description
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


def vessel_model(
    enhance: keras.Model,
    network: keras.Model,
    description: Description,
    stride: int | None = None,
    flips: bool = False,
) -> keras.Model:
    """Maps 0-255 RGB frames to vessel probabilities, (size, size, 1)."""
    frames = keras.Input((description.frame_size, description.frame_size, 3), name="frames")
    segmenter = layers.Segmenter(network, description.patch_size, stride, flips, name="segmenter")
    probabilities = layers.InsideField()([segmenter(enhance(frames)), frames])
    answer = layers.Described(description, name="description")(probabilities)
    return keras.Model(frames, answer, name="vessels")


def with_stride(model: keras.Model, stride: int | None) -> keras.Model:
    """The same weights, run on overlapping patches `stride` apart, or on whole images if None."""
    segmenter, description = (
        model.get_layer("segmenter"),
        model.get_layer("description").description,
    )
    enhance = model.get_layer("enhancement")
    return vessel_model(enhance, segmenter.network, description, stride, segmenter.flips)
