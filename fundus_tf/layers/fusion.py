"""AMMF's own layers: dilated convolutions that share a kernel, and graph reasoning."""

from typing import Any

import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class SharedDilations(Configured):
    """One 3 x 3 kernel applied at each of `rates`, with the results side by side."""

    def __init__(self, filters: int, rates: tuple[int, ...] = (1, 2, 3), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(filters >= 1, "filters", "at least 1", filters)
        self.filters, self.rates = filters, tuple(rates)

    def build(self, shape: Shape) -> None:
        self.kernel = self.add_weight((3, 3, shape[-1], self.filters), "he_normal", name="kernel")

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:3], self.filters * len(self.rates))

    def call(self, maps: Tensor) -> Tensor:
        scales = [ops.conv(maps, self.kernel, padding="same", dilation_rate=r) for r in self.rates]
        return ops.concatenate(scales, axis=-1)


def anchor_weights(height: int, width: int, grid: int) -> np.ndarray:
    """Adaptive average pooling to `grid + 2` bins a side, less the outer ring, as a matrix."""

    def bins(length: int) -> np.ndarray:
        edges, pixels = np.arange(1, grid + 2) * length / (grid + 2), np.arange(length)
        inside = (pixels >= np.floor(edges[:-1, None])) & (pixels < np.ceil(edges[1:, None]))
        return inside / inside.sum(axis=1, keepdims=True)

    return np.kron(bins(height), bins(width)).astype("float32")


@serializable
class GraphReasoning(Configured):
    """Gathers pixels into vertices, mixes those, and spreads them back (Te et al. 2020).

    Takes `[keys, guide, values]`, of one shape, and returns that shape. It computes in float32,
    because a vertex is a sum over all pixels.

    Args:
        grid: The vertices are anchored on a square grid with this side.
    """

    def __init__(self, grid: int = 4, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(grid >= 1, "grid", "at least 1", grid)
        self.grid = grid

    def build(self, shapes: list[Shape]) -> None:
        self.adjacency = self.add_weight((self.grid**2,) * 2, "glorot_uniform", name="adjacency")
        self.kernel = self.add_weight((shapes[0][-1],) * 2, "glorot_uniform", name="kernel")

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        _, height, width, channels = inputs[0].shape
        keys, guide, values = (ops.reshape(x, (-1, height * width, channels)) for x in inputs)
        anchors = ops.matmul(anchor_weights(height, width, self.grid), keys * guide)
        # (batch, pixels, vertices): each pixel is shared out among the vertices.
        shares = ops.softmax(ops.einsum("bnt,bvt->bnv", keys, anchors))
        vertices = ops.einsum("bnv,bnt->bvt", shares, values)
        vertices = ops.relu(
            ops.matmul(vertices - ops.matmul(self.adjacency, vertices), self.kernel)
        )
        return ops.reshape(ops.matmul(shares, vertices), (-1, height, width, channels))
