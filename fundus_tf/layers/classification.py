"""The end of any classifier: pooling and calibrated probabilities."""

from typing import Any

from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class TopPooling(Configured):
    """The mean of each channel's `count` largest values, so that one small lesion can count."""

    def __init__(self, count: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(count >= 1, "count", "at least 1", count)
        self.count = count

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], shape[-1])

    def call(self, maps: Tensor) -> Tensor:
        _, height, width, channels = maps.shape
        values = ops.transpose(ops.reshape(maps, (-1, height * width, channels)), (0, 2, 1))
        return ops.mean(ops.top_k(values, min(self.count, height * width))[0], axis=-1)


@serializable
class Calibrated(Configured):
    """Probabilities from logits: `softmax(scale * logits + offsets)`."""

    def __init__(self, scale: float, offsets: tuple[float, ...], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        require(scale > 0, "scale", "positive", scale)
        self.scale, self.offsets = scale, tuple(offsets)

    def call(self, logits: Tensor) -> Tensor:
        return ops.softmax(logits * self.scale + ops.convert_to_tensor(self.offsets, "float32"))
