"""What all of the package's layers share."""

from typing import Any

import keras

# Tensors belong to whichever backend Keras runs on.
Tensor = Any
Shape = tuple[Any, ...]

serializable = keras.saving.register_keras_serializable(package="fundus_tf")


def require(condition: bool, argument: str, expected: str, received: object) -> None:
    if not condition:
        raise ValueError(f"`{argument}` must be {expected}. Received: {argument}={received!r}")
