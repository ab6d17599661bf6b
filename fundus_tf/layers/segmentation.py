"""Ways to run a segmentation network over a whole frame, and to read its maps."""

from typing import Any

import keras
import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable
from fundus_tf.layers.enhancement import inside_field
from fundus_tf.layers.views import mean_over_mirrors, mirror_images


def vessel_logit(logits: Tensor) -> Tensor:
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
        return mean_over_mirrors(segment(mirror_images(images))) if self.flips else segment(images)

    def _at_once(self, images: Tensor) -> Tensor:
        return ops.sigmoid(vessel_logit(self.network(images, training=False)))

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
class SpotCentre(Configured):
    """From a map of (batch, height, width, 1) to the x, y and height of its peak: (batch, 3).

    x and y are shares of the map's sides. They are a weighted mean, so that rounding cannot make
    them jump from one pixel to a distant one.
    """

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], 3)

    def call(self, maps: Tensor) -> Tensor:
        peak = ops.max(maps, axis=(1, 2, 3))
        weights = (maps[..., 0] / (peak[:, None, None] + 1e-12)) ** 8

        def centre(profile: Tensor) -> Tensor:
            places = (np.arange(profile.shape[1], dtype="float32") + 0.5) / profile.shape[1]
            return ops.sum(profile * places, axis=1) / (ops.sum(profile, axis=1) + 1e-12)

        return ops.stack([centre(ops.sum(weights, 1)), centre(ops.sum(weights, 2)), peak], axis=1)
