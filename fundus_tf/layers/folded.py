"""A convolution and the batch normalisation after it, as one pass over the image."""

from typing import Any

from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


@serializable
class FoldedConvolution(Configured):
    """Convolution, then batch normalisation with fixed statistics.

    The normalisation scales the kernel instead of the feature map. Answers and gradients are those
    of the two layers, and its scale and offset still train.

    Args:
        kernel_shape: Height, width, input channels, and output channels (1 if `depthwise`).
    """

    def __init__(
        self,
        kernel_shape: tuple[int, int, int, int],
        strides: tuple[int, int] = (1, 1),
        padding: str = "same",
        depthwise: bool = False,
        epsilon: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(len(kernel_shape) == 4, "kernel_shape", "four numbers", kernel_shape)
        self.kernel_shape, self.strides = tuple(kernel_shape), tuple(strides)
        self.padding, self.depthwise, self.epsilon = padding, depthwise, epsilon

    def build(self, shape: Shape) -> None:
        channels = (self.kernel_shape[2 if self.depthwise else 3],)
        self.kernel = self.add_weight(self.kernel_shape, "zeros", name="kernel")
        self.gamma = self.add_weight(channels, "ones", name="gamma")
        self.beta = self.add_weight(channels, "zeros", name="beta")
        self.mean = self.add_weight(channels, "zeros", trainable=False, name="mean")
        self.variance = self.add_weight(channels, "ones", trainable=False, name="variance")

    def compute_output_shape(self, shape: Shape) -> Shape:
        lost = [side - 1 if self.padding == "valid" else 0 for side in self.kernel_shape[:2]]
        sides = zip(shape[1:3], lost, self.strides, strict=True)
        channels = self.kernel_shape[2 if self.depthwise else 3]
        return (shape[0], *(n and -((cut - n) // step) for n, cut, step in sides), channels)

    def call(self, images: Tensor) -> Tensor:
        scale = self.gamma * ops.rsqrt(self.variance + self.epsilon)
        convolve = ops.depthwise_conv if self.depthwise else ops.conv
        kernel = self.kernel * (scale[:, None] if self.depthwise else scale)
        convolved = convolve(images, kernel, self.strides, self.padding)
        # As one axis, the bias becomes the op that TensorFlow fuses into the convolution.
        return ops.add(convolved, self.beta - self.mean * scale)
