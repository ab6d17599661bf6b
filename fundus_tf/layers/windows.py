"""A second, closer look at part of a frame: where it is, and the way there and back.

A window is a row of x, y and side, as shares of the frame's side.
"""

import math
from typing import Any

import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


def _centres(count: int) -> np.ndarray:
    return (np.arange(count, dtype="float32") + 0.5) / count


def _distances(points: Tensor, size: int) -> Tensor:
    """From each of (batch, 2) points to the pixels of its map: (batch, size, size, 1)."""
    across, down = (ops.square(_centres(size) - points[:, n : n + 1]) for n in (0, 1))
    return ops.sqrt(down[:, :, None] + across[:, None, :])[..., None]


@serializable
class HighestPeak(Configured):
    """Sets maps of (batch, size, size, 1) to 0, except round their highest point.

    Args:
        reach: What stays, as a share of the side.
    """

    def __init__(self, reach: float = 0.08, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(reach > 0, "reach", "above 0", reach)
        self.reach = reach

    def compute_output_shape(self, shape: Shape) -> Shape:
        return shape

    def call(self, maps: Tensor) -> Tensor:
        size = maps.shape[1]
        place = ops.cast(ops.argmax(ops.reshape(maps, (-1, size * size)), axis=1), "int32")
        peak = (ops.cast(ops.stack([place % size, place // size], 1), maps.dtype) + 0.5) / size
        return maps * ops.cast(_distances(peak, size) < self.reach, maps.dtype)


@serializable
class WindowRound(Configured):
    """From `[maps, points]` to the windows round the round things that those points lie in.

    `maps` are (batch, size, size, 1) probabilities, and `points` start with x and y.

    Args:
        diameters: A window's side, in diameters of its thing.
        smallest: The least diameter, as a share of the side.
    """

    def __init__(self, diameters: float = 1.75, smallest: float = 0.08, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(diameters > 0, "diameters", "above 0", diameters)
        require(0 < smallest < 1, "smallest", "between 0 and 1", smallest)
        self.diameters, self.smallest = diameters, smallest

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (shapes[0][0], 3)

    def call(self, inputs: list[Tensor]) -> Tensor:
        maps, points = inputs
        distances = _distances(points, maps.shape[1])
        diameter = ops.ones_like(distances[:, :1, :1]) * 2 * self.smallest
        # The reach follows the size that is found, so that a patch elsewhere does not count.
        for _ in range(3):
            near = ops.clip((0.85 * diameter - distances) * maps.shape[1], 0, 1)
            area = ops.mean(maps * near, axis=(1, 2, 3), keepdims=True)
            diameter = ops.maximum(ops.sqrt(area * (4 / math.pi)), self.smallest)
        return ops.concatenate([points[:, :2], diameter[:, 0, 0] * self.diameters], axis=1)


def _resampled(images: Tensor, x: Tensor, y: Tensor, step: Tensor) -> Tensor:
    """Square `images` at these (batch, count) shares of their side, and 0 beyond them.

    It is bilinear, and averages over `step` where that is more than a pixel.
    """
    _, size, _, channels = images.shape
    count, reach = x.shape[1], ops.maximum(step, 1 / size)[:, :, None]

    def along_rows(values: Tensor, places: Tensor) -> Tensor:
        near = ops.relu(1 - ops.abs(places[:, :, None] - _centres(size)) / reach)
        weights = near / ops.maximum(ops.sum(near, axis=2, keepdims=True), 0.5 * reach * size)
        rows = ops.matmul(weights, ops.reshape(values, (-1, size, values.shape[2] * channels)))
        return ops.reshape(rows, (-1, count, values.shape[2], channels))

    def along_columns(values: Tensor) -> Tensor:
        return ops.swapaxes(along_rows(ops.swapaxes(values, 1, 2), x), 1, 2)

    # Transposing is slow, so it is done on the smaller side.
    if count < size:
        return along_columns(along_rows(images, y))
    return along_rows(along_columns(images), y)


class _Resampling(Configured):
    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(size >= 1, "size", "at least 1", size)
        self.size = size

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return (shapes[0][0], self.size, self.size, shapes[0][3])


@serializable
class CutWindow(_Resampling):
    """From `[frames, windows]` to what the windows show, with `size` pixels a side."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        frames, windows = inputs
        x, y, side = ops.split(windows, 3, axis=1)
        offsets = side * (_centres(self.size) - 0.5)
        return _resampled(frames, x + offsets, y + offsets, side / self.size)


@serializable
class PasteWindow(_Resampling):
    """From `[maps, windows]` to maps of the whole frame, which has `size` pixels a side."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        maps, windows = inputs
        x, y, side = ops.split(windows, 3, axis=1)
        across, down = ((_centres(self.size) - centre) / side + 0.5 for centre in (x, y))
        return _resampled(maps, across, down, 1 / (side * self.size))
