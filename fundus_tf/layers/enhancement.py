"""Whole-image enhancement. It sits inside the model, so no caller has to remember it."""

from typing import Any

import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable

LEVELS = 256


def inside_field(frames: Tensor) -> Tensor:
    """1 in the field of view and 0 around it: framing leaves only the surround pure black."""
    red, green, blue = ops.split(frames, 3, axis=-1)
    return ops.cast(red + green + blue > 0, frames.dtype)


@serializable
class GreenChannel(Configured):
    """Keeps the channel in which vessels have the most contrast."""

    def call(self, images: Tensor) -> Tensor:
        return images[..., 1:2]


@serializable
class MinMaxStretch(Configured):
    """Stretches each image to 0-255."""

    def call(self, images: Tensor) -> Tensor:
        low = ops.min(images, axis=(1, 2, 3), keepdims=True)
        high = ops.max(images, axis=(1, 2, 3), keepdims=True)
        return (images - low) * (255.0 / ops.maximum(high - low, 1e-6))


@serializable
class Clahe(Configured):
    """Contrast-limited adaptive histogram equalisation of one 0-255 channel, as OpenCV does it.

    Args:
        clip_limit: Highest histogram bin, as a multiple of the mean bin.
        tiles: Tiles along each side. It must divide the image's height and width.
    """

    def __init__(self, clip_limit: float = 2.0, tiles: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(clip_limit > 0, "clip_limit", "positive", clip_limit)
        require(tiles >= 1, "tiles", "at least 1", tiles)
        self.clip_limit = clip_limit
        self.tiles = tiles

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, images: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        fits = channels == 1 and height % self.tiles == 0 and width % self.tiles == 0
        require(fits, "images", f"one channel with sides divisible by {self.tiles}", images.shape)
        batch = ops.shape(images)[0]
        table_size = self.tiles**2 * LEVELS
        # Each pixel's place in one flat array of tables: (image, tile row, tile column, level).
        level = ops.cast(ops.clip(images[..., 0] + 0.5, 0, LEVELS - 1), "int32")
        level = level + ops.reshape(ops.arange(batch, dtype="int32") * table_size, (-1, 1, 1))
        own_row, above, below, down = self._neighbours(height, self.tiles * LEVELS)
        own_column, left, right, across = self._neighbours(width, LEVELS)

        bins = ops.reshape(level + own_row[:, None] + own_column, (-1,))
        counts = ops.segment_sum(ops.ones_like(bins), bins, num_segments=batch * table_size)
        tables = self._tables(ops.reshape(counts, (-1, LEVELS)), height * width // self.tiles**2)

        def along_row(row: np.ndarray) -> Tensor:
            start = level + row[:, None]
            first, second = (ops.take(tables, start + side, axis=0) for side in (left, right))
            return first + (second - first) * across

        upper, lower = along_row(above), along_row(below)
        return ops.round(upper + (lower - upper) * down[:, None])[..., None]

    def _neighbours(self, length: int, stride: int) -> tuple[np.ndarray, ...]:
        """Along one axis: offsets of the own and the two nearest tiles, and the second's share."""
        position = np.arange(length) / (length // self.tiles)
        before = np.floor(position - 0.5)
        tiles = np.clip([np.floor(position), before, before + 1], 0, self.tiles - 1)
        return *(tiles * stride).astype("int32"), (position - 0.5 - before).astype("float32")

    def _tables(self, counts: Tensor, area: int) -> Tensor:
        clipped = ops.minimum(counts, max(int(self.clip_limit * area / LEVELS), 1))
        excess = area - ops.sum(clipped, axis=1, keepdims=True)
        # What does not divide evenly goes, one count each, to evenly spaced bins.
        remainder = excess % LEVELS
        spacing = LEVELS // ops.maximum(remainder, 1)
        level = ops.arange(LEVELS, dtype="int32")
        extra = ops.logical_and(level % spacing == 0, level // spacing < remainder)
        cumulative = ops.cumsum(clipped + excess // LEVELS + ops.cast(extra, "int32"), axis=1)
        return ops.reshape(ops.round(ops.cast(cumulative, "float32") * (255.0 / area)), (-1,))


@serializable
class GammaCorrection(Configured):
    """Maps 0-255 to 0-1 by `(value / 255) ** (1 / gamma)`."""

    def __init__(self, gamma: float = 1.2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(gamma > 0, "gamma", "positive", gamma)
        self.gamma = gamma

    def call(self, images: Tensor) -> Tensor:
        return ops.power(images / 255.0, 1.0 / self.gamma)


@serializable
class LocalContrast(Configured):
    """Each colour's departure from its local mean, in units of the image's own contrast.

    Exposure, tint and uneven lighting cancel. The mean counts only pixels in the field of
    view, so the rim leaves no ring, and the surround comes out as 0.

    Args:
        cell: The mean is taken over 3 x 3 cells of this many pixels, and interpolated.
    """

    def __init__(self, cell: int = 16, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(cell >= 1, "cell", "at least 1", cell)
        self.cell = cell

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, frames: Tensor) -> Tensor:
        inside = inside_field(frames)
        coverage = self._around(inside)
        mean = self._around(frames) / ops.maximum(coverage, 1e-6)
        mean = ops.image.resize(mean, frames.shape[1:3])
        # The constant keeps noise in nearly black regions from being blown up.
        contrast = (frames - mean) / (mean + 16.0) * inside
        green = ops.abs(contrast[..., 1:2])
        spread = ops.sum(green, axis=(1, 2, 3), keepdims=True) / (
            ops.sum(inside, axis=(1, 2, 3), keepdims=True) + 1.0
        )
        return ops.tanh(contrast * (0.125 / (spread + 0.005))) * 4.0

    def _around(self, images: Tensor) -> Tensor:
        cells = ops.average_pool(images, self.cell, self.cell, padding="same")
        return ops.average_pool(cells, 3, 1, padding="same")


@serializable
class Standardised(Configured):
    """Gives each colour of each image the mean and spread of an ordinary 0-255 picture.

    Only the field of view counts, and the surround stays black.
    """

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, images: Tensor) -> Tensor:
        inside = inside_field(images)
        area = ops.sum(inside, axis=(1, 2), keepdims=True) + 1.0
        centred = (images - ops.sum(images, axis=(1, 2), keepdims=True) / area) * inside
        spread = ops.sqrt(ops.sum(ops.square(centred), axis=(1, 2), keepdims=True) / area)
        # The constant keeps the noise of a nearly empty channel from being blown up.
        return centred * (56.0 / (spread + 4.0)) + 120.0 * inside


@serializable
class GaussianDifference(Configured):
    """`clip(4 * (image - blurred) + 128)`, which evens out lighting and brings out lesions.

    Args:
        sigma: Of the blur, as a share of the image's side.
        masked: Blur only within the field of view, so that the rim leaves no bright ring.
        keep: This share of the blurred image stays, and with it some colour and exposure.
    """

    def __init__(
        self, sigma: float = 10 / 512, masked: bool = False, keep: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require(sigma > 0, "sigma", "positive", sigma)
        require(0 <= keep <= 1, "keep", "from 0 to 1", keep)
        self.sigma, self.masked, self.keep = sigma, masked, keep

    @property
    def surround(self) -> float:
        """What black becomes."""
        return 128 * (1 - self.keep)

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, frames: Tensor) -> Tensor:
        planes = ops.transpose(frames, (0, 3, 1, 2))
        if self.masked:
            inside = ops.sign(ops.max(planes, axis=1, keepdims=True))
            mean = self._blurred(planes) / ops.maximum(self._blurred(inside), 0.01)
            difference = (planes - mean) * inside
        else:
            difference = planes - self._blurred(planes)
        sharpened = (4 - self.keep) * difference + self.surround
        if self.keep:
            sharpened += self.keep * planes
        return ops.transpose(ops.clip(sharpened, 0, 255), (0, 2, 3, 1))

    def _blurred(self, planes: Tensor) -> Tensor:
        """A blur with mirrored edges only scales each cosine wave, and erases all but the longest.

        Four thin matrix products thus replace a convolution that is some fifty pixels wide.
        """
        side = planes.shape[-1]
        waves = np.arange(min(int(1.5 / self.sigma) + 1, side))
        basis = np.cos(np.pi * waves * (np.arange(side)[:, None] + 0.5) / side)
        gain = np.exp(-((np.pi * waves * self.sigma) ** 2) / 2) / np.sum(basis**2, axis=0)
        forth, back = (m.astype("float32") for m in (basis * gain, basis.T))
        return ops.matmul(ops.matmul(back.T, ops.matmul(forth.T, ops.matmul(planes, forth))), back)
