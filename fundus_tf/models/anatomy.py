"""Arteries, veins, disc, cup and fovea: two networks, of which one looks twice."""

from collections.abc import Sequence

import keras
from keras import ops
from keras.layers import Add, Conv2D, UpSampling2D

from fundus_tf import layers
from fundus_tf.layers.base import Tensor

VESSEL_NETWORK, LANDMARK_NETWORK = "vessel_network", "landmark_network"
# The second look is this many disc diameters wide.
DISC_WINDOW = 1.75
# With a fainter spot at its centre, no disc is in view.
_FAINTEST_DISC = 0.25


def _conv(x: Tensor, filters: int, size: int = 3, stride: int = 1) -> Tensor:
    return Conv2D(
        filters, size, stride, "same", activation="relu", kernel_initializer="he_uniform"
    )(x)


def _residual(x: Tensor) -> Tensor:
    """It starts as the identity, so the network trains without normalisation."""
    width = x.shape[-1]
    return Add()([x, Conv2D(width, 3, padding="same", kernel_initializer="zeros")(_conv(x, width))])


def _joined(coarser: Tensor, skip: Tensor) -> Tensor:
    grown = UpSampling2D(interpolation="bilinear")(Conv2D(skip.shape[-1], 1)(coarser))
    return Add()([grown, skip])


def _logits(x: Tensor, starts: Sequence[float]) -> Tensor:
    small = keras.initializers.RandomNormal(stddev=0.01)
    return Conv2D(
        len(starts),
        1,
        kernel_initializer=small,
        bias_initializer=keras.initializers.Constant(list(starts)),
    )(x)


def _stages(backbone: keras.Model, image: Tensor) -> list[Tensor]:
    """Its maps from 1/2 to 1/16 of the size, scaled to about the spread of the new layers'."""
    return [keras.layers.Rescaling(0.2)(each) for each in backbone(image)]


def vessel_network(backbone: keras.Model, widths: Sequence[int]) -> keras.Model:
    """A U-Net that works at half the image's size, and answers for four pixels at each place.

    Its logits say whether a pixel is a vessel's; and if so, whether an artery's, and whether a
    vein's. At a crossing it is both.
    """
    image = keras.Input((None, None, 3))  # Local contrast, from -4 to 4.
    half = keras.layers.Rescaling(25, 120)(keras.layers.AveragePooling2D(2)(image))
    stages = [
        Conv2D(width, 1)(x) for width, x in zip(widths[1:], _stages(backbone, half), strict=True)
    ]
    detail = _conv(_conv(image, widths[0], 4, 2), widths[0])
    skips = [detail, Add()([_conv(detail, widths[1], 2, 2), stages[0]]), *stages[1:]]
    x = _residual(skips.pop())
    for level, skip in reversed(list(enumerate(skips))):
        x = _joined(x, skip)
        x = _residual(x) if level > 2 else _conv(x, widths[level])
    return keras.Model(
        image, ops.depth_to_space(_logits(x, [-2.5, 0, 0] * 4), 2), name=VESSEL_NETWORK
    )


def landmark_network(backbone: keras.Model, width: int) -> keras.Model:
    """Logits at half the image's size: disc, cup, and spots at the disc's centre and the fovea."""
    image = keras.Input((None, None, 3))
    stages = _stages(backbone, image)
    x = _residual(_residual(_conv(stages[-1], 6 * width, 2, 2)))  # It sees the whole image.
    for level, stage in reversed(list(enumerate(stages, 1))):
        x = _conv(_joined(x, Conv2D(level * width, 1)(stage)), level * width)
    return keras.Model(image, _logits(x, [-2, -3, -4, -4]), name=LANDMARK_NETWORK)


def vessel_logits(network: keras.Model, images: Tensor, frame_size: int) -> Tensor:
    return network(layers.LocalContrast(max(frame_size // 32, 4))(images))


def landmark_logits(network: keras.Model, images: Tensor) -> Tensor:
    return network(layers.Standardised()(images))


def arteries_and_veins(network: keras.Model, frames: Tensor) -> Tensor:
    found = ops.sigmoid(vessel_logits(network, frames, frames.shape[1]))
    return found[..., :1] * found[..., 1:]


def disc_and_fovea(
    network: keras.Model, frames: Tensor, look_size: int, disc_size: int
) -> tuple[Tensor, Tensor]:
    """The maps of disc and cup, and the fovea as a `Point` answers it."""
    size = frames.shape[1]
    whole = keras.layers.AveragePooling2D(size // look_size)(frames)
    first = ops.sigmoid(landmark_logits(network, whole))  # (look_size / 2, look_size / 2, 4)
    first = layers.InsideField()([first, keras.layers.AveragePooling2D(2)(whole)])
    centre, fovea = (
        layers.SpotCentre()(layers.HighestPeak()(first[..., n : n + 1])) for n in (2, 3)
    )
    window = layers.WindowRound(DISC_WINDOW)([first[..., :1], centre])

    close = layers.CutWindow(disc_size)([frames, window])
    # With its mirror image, so that left and right eyes are measured alike.
    both = landmark_logits(network, close) + ops.flip(
        landmark_logits(network, ops.flip(close, 2)), 2
    )
    disc, cup = ops.sigmoid(both[..., :1] / 2), ops.sigmoid(both[..., 1:2] / 2)
    in_view = ops.cast(ops.reshape(centre, (-1, 1, 1, 3))[..., 2:] > _FAINTEST_DISC, "float32")
    maps = ops.concatenate([disc, ops.minimum(cup, disc)], axis=-1) * in_view
    return layers.PasteWindow(size)([maps, window]), fovea
