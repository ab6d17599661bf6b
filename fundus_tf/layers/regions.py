"""FGMAS's way from attention maps to regions: scores, top K, boxes, crops and ranking."""

import math
from typing import Any

import keras
from keras import ops

from fundus_tf.layers.augmentation import RandomLayer
from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class UnitRange(Configured):
    """Stretches each channel of each image to 0-1."""

    def call(self, maps: Tensor) -> Tensor:
        low = ops.min(maps, axis=(1, 2), keepdims=True)
        return (maps - low) / (ops.max(maps, axis=(1, 2), keepdims=True) - low + 1e-6)


@serializable
class TopChannels(RandomLayer):
    """From `[maps, scores]`, the `count` best-scored maps and their scores, best first.

    Args:
        dropout: In training, each channel's chance of being ranked last. Nothing is rescaled, and
            there are always `count` maps.
    """

    def __init__(self, count: int = 3, dropout: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(count >= 1, "count", "at least 1", count)
        require(0 <= dropout < 1, "dropout", "at least 0 and below 1", dropout)
        self.count, self.dropout = count, dropout

    def compute_output_shape(self, shapes: list[Shape]) -> tuple[Shape, Shape]:
        return (*shapes[0][:3], self.count), (shapes[1][0], self.count)

    def call(self, inputs: list[Tensor], training: bool = False) -> tuple[Tensor, Tensor]:
        maps, scores = inputs
        ranked = scores
        if training and self.dropout:
            dropped = keras.random.uniform(ops.shape(scores), seed=self.generator) < self.dropout
            spread = ops.max(scores) - ops.min(scores) + 1
            ranked = ops.where(dropped, scores - spread, scores)
        chosen = ops.one_hot(ops.top_k(ranked, self.count)[1], scores.shape[-1], dtype=maps.dtype)
        return ops.einsum("bhwm,bkm->bhwk", maps, chosen), ops.einsum("bm,bkm->bk", scores, chosen)


@serializable
class BoxesAbove(Configured):
    """For each map, the box round all that reaches `threshold`, or the whole image if nothing does.

    A box is top, left, bottom and right, as shares of the side.

    Args:
        resolution: Maps are resized to this side first.
        smallest: A box's least side, as a share.
    """

    def __init__(
        self,
        threshold: float = 0.5,
        resolution: int = 448,
        smallest: float = 32 / 448,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(0 < threshold < 1, "threshold", "between 0 and 1", threshold)
        require(0 < smallest <= 1, "smallest", "above 0 and at most 1", smallest)
        self.threshold, self.resolution, self.smallest = threshold, resolution, smallest

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[3], 4)

    def call(self, maps: Tensor) -> Tensor:
        side, maps = self.resolution, ops.stop_gradient(maps)
        edges = ops.arange(side, dtype="float32")[:, None] / side
        spans = []
        for other, shape in ((2, (side, maps.shape[2])), (1, (maps.shape[1], side))):
            # Along the other axis an interpolated map peaks at a cell, so that axis stays small.
            hit = ops.max(ops.image.resize(maps, shape), axis=other) >= self.threshold
            start = ops.min(ops.where(hit, edges, 1.0), axis=1)
            stop = ops.max(ops.where(hit, edges + 1 / side, 0.0), axis=1)
            half = ops.maximum(ops.abs(stop - start), self.smallest) / 2
            centre = ops.minimum(ops.maximum((start + stop) / 2, half), 1 - half)
            spans.append((centre - half, centre + half))
        (top, bottom), (left, right) = spans
        return ops.stack([top, left, bottom, right], axis=-1)


@serializable
class RandomBoxes(RandomLayer):
    """The control for attention: `count` square boxes at random places in each image.

    Outside training they are spread evenly round the centre, so that answers repeat.
    """

    def __init__(self, count: int = 3, side: float = 0.5, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(count >= 1, "count", "at least 1", count)
        require(0 < side <= 1, "side", "above 0 and at most 1", side)
        self.count, self.side = count, side

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], self.count, 4)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        shape = (ops.shape(images)[0], self.count, 2)
        if training:
            places = keras.random.uniform(shape, seed=self.generator)
        else:
            angles = ops.arange(self.count, dtype="float32") * (math.tau / self.count)
            ring = 0.5 + 0.4 * ops.stack([ops.sin(angles), ops.cos(angles)], axis=-1)
            places = ops.broadcast_to(ring, shape)
        corners = places * (1 - self.side)
        return ops.concatenate([corners, corners + self.side], axis=-1)


@serializable
class Crops(Configured):
    """Cuts `[images, boxes]` into (batch * boxes, size, size, channels), with antialiasing."""

    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(size >= 1, "size", "at least 1", size)
        self.size = size

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        (batch, *_, channels), (_, count, _) = shapes
        return (batch and batch * count, self.size, self.size, channels)

    def call(self, inputs: list[Tensor]) -> Tensor:
        images, boxes = inputs
        _, height, width, channels = images.shape
        top, left, bottom, right = ops.unstack(ops.stop_gradient(boxes), 4, axis=-1)
        # Resizing is a matrix product along each axis, which every backend does fast.
        rows = ops.einsum("bkyh,bhwc->bkywc", self._weights(top, bottom, height), images)
        crops = ops.einsum("bkxw,bkywc->bkyxc", self._weights(left, right, width), rows)
        return ops.reshape(crops, (-1, self.size, self.size, channels))

    def _weights(self, start: Tensor, stop: Tensor, length: int) -> Tensor:
        """Each source pixel's share in each crop pixel: (batch, boxes, size, length)."""
        step = ((stop - start) * (length / self.size))[..., None, None]
        steps = ops.arange(self.size, dtype="float32")[:, None] + 0.5
        centres = start[..., None, None] * length + steps * step - 0.5
        distances = ops.abs(centres - ops.arange(length, dtype="float32"))
        weights = ops.relu(ops.maximum(step, 1.0) - distances)
        return weights / ops.sum(weights, axis=-1, keepdims=True)


@serializable
class ByImage(Configured):
    """Regroups the vectors of `Crops`'s output as (batch, count, features)."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(count >= 1, "count", "at least 1", count)
        self.count = count

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0] and shape[0] // self.count, self.count, shape[-1])

    def call(self, vectors: Tensor) -> Tensor:
        return ops.reshape(vectors, (-1, self.count, vectors.shape[-1]))


@serializable
class RankingLoss(Configured):
    """Of `[scores, crop_logits, targets]`: a crop that predicts the truth better must score higher.

    Each such pair adds a hinge with this `margin`. The scores are passed on.
    """

    def __init__(self, margin: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(margin > 0, "margin", "positive", margin)
        self.margin = margin

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        scores, logits, targets = inputs
        confidence = ops.stop_gradient(ops.sum(ops.softmax(logits) * targets[:, None], axis=-1))
        is_more_confident = ops.cast(confidence[:, :, None] < confidence[:, None, :], "float32")
        hinges = ops.relu(self.margin - (scores[:, None, :] - scores[:, :, None]))
        self.add_loss(ops.mean(ops.sum(hinges * is_more_confident, axis=(1, 2))))
        return scores
