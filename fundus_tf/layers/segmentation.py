"""Ways to run a segmentation network over a whole frame, and its loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable
from fundus_tf.layers.enhancement import inside_field


def _vessel_logit(logits: Tensor) -> Tensor:
    """A softmax over (background, vessel) is the sigmoid of this difference."""
    return logits[..., 1:] - logits[..., :1]


@serializable
class Segmenter(keras.layers.Layer):
    """Turns an enhanced image into vessel probabilities, with a network that gives two logits.

    Args:
        network: Maps (height, width, channels) to logits of (background, vessel).
        patch_size: Side of the patches, if `stride` is set.
        stride: Average overlapping patches this far apart. None runs the whole image at once.
        flips: Also average over the image's three mirror images.
    """

    def __init__(
        self,
        network: keras.Layer,
        patch_size: int | None = None,
        stride: int | None = None,
        flips: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        covers = stride is None or 1 <= stride <= (patch_size or 0)
        require(covers, "stride", f"between 1 and the patch size, {patch_size}", stride)
        self.network, self.patch_size, self.stride, self.flips = network, patch_size, stride, flips

    def build(self, shape: Shape) -> None:
        """The network arrives built."""

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:3], 1)

    def call(self, images: Tensor) -> Tensor:
        segment = self._by_patches if self.stride else self._at_once
        total = segment(images)
        if not self.flips:
            return total
        for axes in ((1,), (2,), (1, 2)):
            total = total + ops.flip(segment(ops.flip(images, axes)), axes)
        return total / 4

    def _at_once(self, images: Tensor) -> Tensor:
        return ops.sigmoid(_vessel_logit(self.network(images, training=False)))

    def _by_patches(self, images: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        rows, columns = self._windows(height), self._windows(width)
        size = rows.shape[1]

        def segment_strip(strip_rows: Tensor) -> Tensor:
            """One row of patches at a time bounds the memory. Gives (size, batch, width)."""
            patches = ops.take(ops.take(images, strip_rows, axis=1), columns, axis=2)
            patches = ops.reshape(ops.moveaxis(patches, 2, 1), (-1, size, size, channels))
            found = ops.reshape(self._at_once(patches), (-1, len(columns), size, size))
            by_column = ops.transpose(found, (1, 3, 2, 0))
            return ops.transpose(_average_overlaps(by_column, columns, width), (1, 2, 0))

        strips = ops.map(segment_strip, ops.convert_to_tensor(rows))
        whole = ops.transpose(_average_overlaps(strips, rows, height), (1, 0, 2))
        return ops.reshape(whole, (-1, height, width, 1))

    def _windows(self, length: int) -> np.ndarray:
        """The positions in each patch along one axis. The last patch ends at the edge."""
        assert self.patch_size and self.stride
        last = length - self.patch_size
        starts = np.array([*range(0, last, self.stride), last], "int32")
        return starts[:, None] + np.arange(self.patch_size, dtype="int32")

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "network": keras.saving.serialize_keras_object(self.network),
            "patch_size": self.patch_size,
            "stride": self.stride,
            "flips": self.flips,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Segmenter":
        return cls(
            **{**config, "network": keras.saving.deserialize_keras_object(config["network"])}
        )


def _average_overlaps(values: Tensor, windows: np.ndarray, length: int) -> Tensor:
    """Merges the two leading axes (window, place in it) of 4-D `values` into one of `length`."""
    positions = windows.ravel()
    flat = ops.reshape(values, (len(positions), *ops.shape(values)[2:]))
    counts = np.bincount(positions).astype("float32")[:, None, None]
    return ops.segment_sum(flat, positions, num_segments=length) / counts


@serializable
class InsideField(keras.layers.Layer):
    """Takes `[probabilities, frames]` and sets the probabilities outside the field of view to 0."""

    def call(self, inputs: list[Tensor]) -> Tensor:
        probabilities, frames = inputs
        # One pixel more, since vessels run right up to the rim and the rim is blurred.
        return probabilities * ops.max_pool(inside_field(frames), 3, 1, padding="same")


@serializable
class VesselLoss(Configured):
    """Takes `[logits, labels]`, and adds cross-entropy plus `dice` times the soft Dice loss."""

    def __init__(self, dice: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(dice >= 0, "dice", "at least 0", dice)
        self.dice = dice

    def call(self, inputs: list[Tensor]) -> Tensor:
        logit, labels = _vessel_logit(inputs[0]), inputs[1]
        loss = ops.mean(ops.binary_crossentropy(labels, logit, from_logits=True))
        if self.dice:
            found = ops.sigmoid(logit)
            overlap = 2 * ops.sum(found * labels) / (ops.sum(found**2 + labels**2) + 1)
            loss = loss + self.dice * (1 - overlap)
        self.add_loss(loss)
        return logit
