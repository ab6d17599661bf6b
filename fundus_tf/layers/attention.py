"""Attention on a U-Net's skip connections: RCAR-UNet's rough attention, and its control."""

from typing import Any

import keras
from keras import ops

from fundus_tf.layers.base import Configured, Shape, Tensor, require, serializable


def _gate_layers(channels: int, ratio: int, name: str) -> list[keras.layers.Dense]:
    # With as few as two hidden units, a zero bias too often leaves all of them dead.
    alive = keras.initializers.Constant(0.1)
    return [
        keras.layers.Dense(
            max(channels // ratio, 1), "relu", bias_initializer=alive, name=f"{name}_squeeze"
        ),
        keras.layers.Dense(channels, "sigmoid", name=f"{name}_excite"),
    ]


def _build_chain(chain: list[keras.layers.Dense], shape: Shape) -> None:
    for layer in chain:
        layer.build(shape)
        shape = layer.compute_output_shape(shape)


def _run_chain(chain: list[keras.layers.Dense], values: Tensor) -> Tensor:
    for layer in chain:
        values = layer(values)
    return values


@serializable
class RoughNeuron(Configured):
    """An upper and a lower neuron, with separate weights, that give two bounds for each channel.

    Takes `[upper_input, lower_input]` and returns `(upper, lower)`, each between 0 and 1.

    Args:
        ratio: Channels for each hidden unit.
        ordered: Sort each pair, so that the upper bound is never below the lower.
    """

    def __init__(self, ratio: int = 16, ordered: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(ratio >= 1, "ratio", "at least 1", ratio)
        self.ratio = ratio
        self.ordered = ordered

    def build(self, shapes: list[Shape]) -> None:
        self.upper = _gate_layers(shapes[0][-1], self.ratio, "upper")
        self.lower = _gate_layers(shapes[1][-1], self.ratio, "lower")
        _build_chain(self.upper, shapes[0])
        _build_chain(self.lower, shapes[1])

    def call(self, inputs: list[Tensor]) -> tuple[Tensor, Tensor]:
        upper, lower = _run_chain(self.upper, inputs[0]), _run_chain(self.lower, inputs[1])
        if self.ordered:
            return ops.maximum(upper, lower), ops.minimum(upper, lower)
        return upper, lower


class ChannelAttention(Configured):
    """Rescales the channels of an encoder map by gates drawn from its sum with a decoder map.

    Takes `[encoder, decoder]`, of equal shape.

    Args:
        ratio: Channels for each hidden unit.
        window: Side of the squares that are pooled, or None for the whole map. At the size of a
            training patch, a patch is pooled whole, and a larger image is gated as its patches
            would be, with the gates interpolated between squares.
    """

    def __init__(self, ratio: int = 16, window: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        require(ratio >= 1, "ratio", "at least 1", ratio)
        require(window is None or window >= 1, "window", "None or at least 1", window)
        self.ratio = ratio
        self.window = window

    def gates(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_output_shape(self, shapes: list[Shape]) -> Shape:
        return shapes[0]

    def call(self, inputs: list[Tensor]) -> Tensor:
        encoder, decoder = inputs
        gates = self.gates(encoder + decoder)
        if not self._pools_whole(encoder):
            gates = ops.cast(ops.image.resize(gates, encoder.shape[1:3]), encoder.dtype)
        return encoder * gates

    def _pools_whole(self, features: Tensor) -> bool:
        return self.window is None or max(features.shape[1:3]) <= self.window

    def _mean(self, features: Tensor) -> Tensor:
        if self._pools_whole(features):
            return ops.mean(features, axis=(1, 2), keepdims=True)
        return ops.average_pool(features, self.window, self.window, padding="same")

    def _max(self, features: Tensor) -> Tensor:
        if self._pools_whole(features):
            return ops.max(features, axis=(1, 2), keepdims=True)
        return ops.max_pool(features, self.window, self.window, padding="same")


@serializable
class RoughChannelAttention(ChannelAttention):
    """Gates are a learned mix of a `RoughNeuron`'s bounds on the pooled maximum and mean."""

    def __init__(
        self, ratio: int = 16, window: int | None = None, ordered: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(ratio, window, **kwargs)
        self.ordered = ordered
        self.neuron = RoughNeuron(ratio, ordered, name="neuron")

    def build(self, shapes: list[Shape]) -> None:
        self.neuron.build(shapes)
        half = keras.initializers.Constant(0.5)
        self.alpha = self.add_weight(shape=(), initializer=half, name="alpha")
        self.beta = self.add_weight(shape=(), initializer=half, name="beta")

    def gates(self, features: Tensor) -> Tensor:
        upper, lower = self.neuron([self._max(features), self._mean(features)])
        return self.alpha * upper + self.beta * lower


@serializable
class SqueezeExcitation(ChannelAttention):
    """Gates come from the pooled mean alone (Hu et al. 2018)."""

    def build(self, shapes: list[Shape]) -> None:
        self.chain = _gate_layers(shapes[0][-1], self.ratio, "mean")
        _build_chain(self.chain, shapes[0])

    def gates(self, features: Tensor) -> Tensor:
        return _run_chain(self.chain, self._mean(features))
