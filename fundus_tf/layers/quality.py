"""The quality method's own layers: a saliency map, and a fitted SVM."""

from typing import Any

import numpy as np
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable
from fundus_tf.layers.enhancement import inside_field

# Linear sRGB to CIE XYZ, over the D65 white.
_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / np.array([[0.95047], [1.0], [1.08883]])
# Less L's constant term, which no difference sees.
_TO_LAB = np.array([[0, 116, 0], [500, -500, 0], [0, 200, -200]])
_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16


@serializable
class Saliency(Configured):
    """Frequency-tuned saliency (Achanta et al. 2009), from 0 to 1.

    It is each blurred pixel's distance in CIELAB from the image's mean colour.

    Args:
        inside: Take the mean, and the map, in the field of view only. Otherwise the black corners
            are the most salient part.
    """

    def __init__(self, inside: bool = False, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.inside = inside

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (*shape[:3], 1)

    def call(self, frames: Tensor) -> Tensor:
        rgb = frames / 255
        linear = ops.where(rgb > 0.04045, ops.power((rgb + 0.055) / 1.055, 2.4), rgb / 12.92)
        xyz = ops.matmul(linear, _TO_XYZ.T.astype("float32"))
        root = ops.power(ops.maximum(xyz, 0.008856), 1 / 3)
        curved = ops.where(xyz > 0.008856, root, 7.787 * xyz + 16 / 116)
        lab = ops.matmul(curved, _TO_LAB.T.astype("float32"))

        counted = inside_field(frames) if self.inside else ops.ones_like(frames[..., :1])
        area = ops.maximum(ops.sum(counted, (1, 2), keepdims=True), 1)
        centred = (lab - ops.sum(lab * counted, (1, 2), keepdims=True) / area) * counted
        kernel = np.outer(_BINOMIAL, _BINOMIAL)[..., None, None].repeat(3, axis=2)
        padded = ops.pad(centred, [(0, 0), (2, 2), (2, 2), (0, 0)], "reflect")
        blurred = ops.depthwise_conv(padded, kernel.astype("float32"))
        distance = ops.sqrt(ops.sum(ops.square(blurred), axis=-1, keepdims=True))
        return distance / (ops.max(distance, (1, 2), keepdims=True) + 1e-6)


@serializable
class SupportVectors(Configured):
    """A two-class SVM with an RBF kernel. It returns logits of (0, decision value).

    Its weights are, in order: the support vectors, their dual coefficients, and the intercept.
    """

    def __init__(self, count: int, gamma: float, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", "trainable": False, **kwargs})
        require(count >= 1, "count", "at least 1", count)
        require(gamma > 0, "gamma", "positive", gamma)
        self.count, self.gamma = count, gamma

    def build(self, shape: Shape) -> None:
        self.vectors = self.add_weight((shape[-1], self.count), "zeros", name="vectors")
        self.duals = self.add_weight((self.count, 1), "zeros", name="duals")
        self.intercept = self.add_weight((1,), "zeros", name="intercept")

    def compute_output_shape(self, shape: Shape) -> Shape:
        return (shape[0], 2)

    def call(self, features: Tensor) -> Tensor:
        # About the vectors' mean, the expanded square loses far less to rounding.
        middle = ops.mean(self.vectors, axis=1)
        features, vectors = features - middle, self.vectors - middle[:, None]
        squared = ops.sum(ops.square(features), 1, keepdims=True) + ops.sum(ops.square(vectors), 0)
        # An SVM's duals sum to 0, so the kernel's 1 can go, and with it more of the rounding.
        kernel = ops.expm1(-self.gamma * (squared - 2 * ops.matmul(features, vectors)))
        decision = ops.matmul(kernel, self.duals) + self.intercept
        return ops.concatenate([ops.zeros_like(decision), decision], axis=-1)
