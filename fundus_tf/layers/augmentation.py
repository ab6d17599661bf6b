"""Random patches and their augmentation, as batched layers that run on the accelerator."""

import math
from typing import Any

import keras
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


class RandomLayer(Configured):
    """A layer whose draws depend only on its seed and on how often it has been called."""

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.generator = keras.random.SeedGenerator(seed)


@serializable
class RandomPatches(RandomLayer):
    """Cuts `count` square patches from each image. Stack labels on the image to cut them alike.

    Turning and zooming happen while sampling, so no patch has filled corners. The layer is for
    training only, and so draws patches whatever `training` is.

    Args:
        size: Side of a patch.
        count: Patches from each image.
        flip: Mirror and transpose at random, which loses no detail.
        warp: Share of the patches that are also turned by any angle and zoomed.
        zoom: Those are magnified by between `1 / zoom` and `zoom`.
    """

    def __init__(
        self,
        size: int,
        count: int = 1,
        flip: bool = True,
        warp: float = 0.0,
        zoom: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        require(size >= 1, "size", "at least 1", size)
        require(count >= 1, "count", "at least 1", count)
        require(0 <= warp <= 1, "warp", "between 0 and 1", warp)
        require(zoom >= 1, "zoom", "at least 1", zoom)
        self.size, self.count, self.flip, self.warp, self.zoom = size, count, flip, warp, zoom

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0] and shape[0] * self.count, self.size, self.size, shape[3])

    def call(self, images: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        batch = ops.shape(images)[0]
        rows, columns = self._positions(batch, height, width)
        rows, columns = ops.clip(rows, 0, height - 1), ops.clip(columns, 0, width - 1)
        top, left = (
            ops.minimum(ops.floor(rows), height - 2),
            ops.minimum(ops.floor(columns), width - 2),
        )
        first_row = ops.reshape(ops.arange(batch, dtype="int32") * height, (-1, 1, 1, 1))
        corner = (first_row + ops.cast(top, "int32")) * width + ops.cast(left, "int32")
        pixels = ops.reshape(images, (-1, channels))

        def at(offset: int) -> Tensor:
            return ops.cast(ops.take(pixels, corner + offset, axis=0), "float32")

        def blend(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
            return first + (second - first) * share

        across = ops.repeat((columns - left)[..., None], channels, axis=-1)
        upper, lower = blend(at(0), at(1), across), blend(at(width), at(width + 1), across)
        patches = blend(upper, lower, (rows - top)[..., None])
        return ops.reshape(patches, (-1, self.size, self.size, channels))

    def _positions(self, batch: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
        """The row and column that each patch pixel comes from: (batch, count, size, size)."""
        draws = keras.random.uniform(
            (8, batch, self.count, 1, 1), dtype="float32", seed=self.generator
        )
        top, left, mirror_y, mirror_x, transpose, warped, angle, zoom = ops.unstack(draws, 8)
        half = (self.size - 1) / 2
        steps = ops.arange(self.size, dtype="float32") - half
        y, x = steps[:, None], steps[None, :]
        if self.flip:
            y, x = ops.where(mirror_y < 0.5, y, -y), ops.where(mirror_x < 0.5, x, -x)
            y, x = ops.where(transpose < 0.5, y, x), ops.where(transpose < 0.5, x, y)
        warped = ops.cast(warped < self.warp, "float32")
        angle = warped * angle * 2 * math.pi
        scale = ops.exp(warped * (2 * zoom - 1) * math.log(self.zoom))
        cos, sin = scale * ops.cos(angle), scale * ops.sin(angle)
        centre_y = ops.floor(top * (height - self.size + 1)) + half
        centre_x = ops.floor(left * (width - self.size + 1)) + half
        return centre_y + cos * y + sin * x, centre_x + cos * x - sin * y


class RandomChange(RandomLayer):
    """Changes values, and not their places, by as much as `strength` says."""

    def __init__(self, strength: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(strength >= 0, "strength", "at least 0", strength)
        self.strength = strength

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape


@serializable
class RandomIntensity(RandomChange):
    """Changes each image's contrast about its mean, its brightness and its channels' balance.

    Args:
        strength: Contrast is multiplied by up to `exp(strength)` or its inverse. Each channel's
            own factor goes half as far, and brightness moves by up to a quarter of `strength`.
    """

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if not training or not self.strength:
            return images
        shape = (ops.shape(images)[0], 1, 1, images.shape[-1] + 2)
        draws = keras.random.uniform(shape, -self.strength, self.strength, seed=self.generator)
        gain = ops.exp(draws[..., :1] + draws[..., 2:] / 2)
        mean = ops.mean(images, axis=(1, 2), keepdims=True)
        return images * gain + (mean * (1 - gain) + draws[..., 1:2] / 4)
