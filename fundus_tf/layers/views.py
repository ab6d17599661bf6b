"""Other views of a whole photograph: random ones to train on, and mirror images to average."""

import math
from typing import Any

import keras
from keras import ops

from fundus_tf.layers.augmentation import RandomChange, RandomLayer
from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class RandomView(RandomLayer):
    """Mirrors, turns and magnifies each square image about its centre.

    Given a list of images and then maps, such as masks, it moves all alike and returns a list.

    Args:
        rotation: The largest turn, in degrees either way.
        zoom: The largest magnification.
        fill: The value of the images' surround. That of the maps is 0.
    """

    def __init__(
        self,
        flip: bool = True,
        rotation: float = 180.0,
        zoom: float = 1.0,
        fill: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(0 <= rotation <= 180, "rotation", "from 0 to 180", rotation)
        require(zoom >= 1, "zoom", "at least 1", zoom)
        self.flip, self.rotation, self.zoom, self.fill = flip, rotation, zoom, fill

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, inputs: Tensor | list[Tensor], training: bool = False) -> Any:
        if not training:
            return inputs
        images, *maps = keras.tree.flatten(inputs)
        draws = keras.random.uniform(
            (4, ops.shape(images)[0]), -1, 1, "float32", seed=self.generator
        )
        mirror_x, mirror_y, turn, zoom = ops.unstack(draws, 4)
        shrink = 1 / (1 + ops.abs(zoom) * (self.zoom - 1))
        x, y = (
            ops.where(m < 0, -shrink, shrink) if self.flip else shrink for m in (mirror_x, mirror_y)
        )
        angle = turn * math.radians(self.rotation)
        cos, sin, centre = ops.cos(angle), ops.sin(angle), (images.shape[1] - 1) / 2
        rows = [(x * cos, -y * sin), (x * sin, y * cos)]
        transform = [term for a, b in rows for term in (a, b, centre * (1 - a - b))]
        transform = ops.stack([*transform, *[ops.zeros_like(angle)] * 2], axis=1)
        moved = [ops.image.affine_transform(images, transform, fill_value=self.fill)]
        moved += [ops.image.affine_transform(each, transform) for each in maps]
        return keras.tree.pack_sequence_as(inputs, moved)


@serializable
class RandomColour(RandomChange):
    """Changes each frame's exposure, contrast and tint. The surround stays black.

    Args:
        strength: Exposure and contrast are multiplied by up to `exp(strength)` or its inverse, and
            each channel by a factor that goes half as far.
    """

    def call(self, frames: Tensor, training: bool = False) -> Tensor:
        if not training or not self.strength:
            return frames
        shape = (ops.shape(frames)[0], 1, 1, 5)
        draws = keras.random.uniform(shape, -self.strength, self.strength, seed=self.generator)
        gain, contrast = ops.exp(draws[..., :1] + draws[..., 2:] / 2), ops.exp(draws[..., 1:2])
        side = frames.shape[1]
        middle = frames[:, side // 4 : -side // 4 : 4, side // 4 : -side // 4 : 4]
        offset = ops.mean(middle, axis=(1, 2), keepdims=True) * gain * (1 - contrast)

        def across_row(values: Tensor) -> Tensor:
            # Broadcasting over three channels is several times slower than over a row.
            return ops.tile(values[:, 0], (1, 1, frames.shape[2]))

        rows = ops.reshape(frames, (-1, side, frames.shape[2] * 3))
        changed = ops.clip(rows * across_row(gain * contrast) + across_row(offset), 1, 255)
        # Framing leaves no channel at 0 inside the field of view.
        return ops.reshape(ops.where(rows > 0, changed, 0), (-1, *frames.shape[1:]))


def mirror_images(images: Tensor) -> Tensor:
    pair = ops.concatenate([images, ops.flip(images, axis=2)])
    return ops.concatenate([pair, ops.flip(pair, axis=1)])


def mean_over_mirrors(answers: Tensor) -> Tensor:
    """Maps are mirrored back first."""
    views = ops.reshape(answers, (4, -1, *answers.shape[1:]))
    if len(answers.shape) < 4:
        return ops.mean(views, axis=0)
    upright, upside_down = (views[n] + ops.flip(views[n + 1], axis=2) for n in (0, 2))
    return (upright + ops.flip(upside_down, axis=1)) / 4


@serializable
class MirrorImages(Configured):
    """Stacks a batch with its three mirror images. `MeanOverMirrors` joins their answers."""

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0] and 4 * shape[0], *shape[1:])

    def call(self, images: Tensor) -> Tensor:
        return mirror_images(images)


@serializable
class MeanOverMirrors(Configured):
    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0] and shape[0] // 4, *shape[1:])

    def call(self, answers: Tensor) -> Tensor:
        return mean_over_mirrors(answers)
