"""Muon (Jordan et al. 2024) for convolutions. Keras's own treats only dense kernels this way."""

import math
from typing import Any

import keras
from keras import ops

from fundus_tf.layers.base import Tensor, serializable

# Jordan et al.'s quintic, which pushes every singular value towards 1 in five steps.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.7750, 2.0315
_MOMENTUM = 0.95
# An update's root mean square, matched to Adam's so that both use one learning rate.
_UPDATE_SIZE = 0.2
# Channels on a kernel's narrower side. Narrow 1 x 1 kernels are shortcuts and gates, and the widest
# would take longer to orthogonalise than the whole step does.
_SPATIAL, _POINTWISE = range(8, 10**6), range(80, 1024)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Roughly `U @ V.T` of the matrix's singular value decomposition, by Newton-Schulz steps."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(orthogonalise(ops.transpose(matrix)))
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-7)
    for _ in range(5):
        gram = ops.matmul(ops.transpose(matrix), matrix)
        matrix = _LINEAR * matrix + ops.matmul(matrix, _CUBIC * gram + _QUINTIC * (gram @ gram))
    return matrix


@serializable
class ConvolutionMuon(keras.optimizers.AdamW):
    """Orthogonalised momentum for the inner kernels, and AdamW for all other weights.

    Args:
        pointwise: Count wide 1 x 1 kernels in, as a network of separable convolutions needs.
    """

    def __init__(self, *args: Any, pointwise: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.pointwise = pointwise

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "pointwise": self.pointwise}

    def add_optimizer_variables(self, variables: Any, name: Any, *args: Any, **kwargs: Any) -> Any:
        """AdamW makes its momenta here, and keeps them private."""
        added = super().add_optimizer_variables(variables, name, *args, **kwargs)
        if name == ["momentum", "velocity"]:
            self.momenta = added[0]
        return added

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        shape, wide = tuple(variable.shape), _POINTWISE if self.pointwise else ()
        if len(shape) != 4 or min(shape[2:]) not in (_SPATIAL if shape[0] > 1 else wide):
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self.momenta[self._get_variable_index(variable)]
        updated = _MOMENTUM * momentum + gradient
        self.assign(momentum, updated)
        direction = orthogonalise(ops.reshape(gradient + _MOMENTUM * updated, (-1, shape[3])))
        scale = _UPDATE_SIZE * math.sqrt(max(direction.shape))
        self.assign_sub(variable, ops.reshape(direction, shape) * (learning_rate * scale))
