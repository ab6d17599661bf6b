"""What all of the package's layers share."""

import inspect
from typing import Any

import keras

# Tensors belong to whichever backend Keras runs on.
Tensor = Any
Shape = tuple[Any, ...]

serializable = keras.saving.register_keras_serializable(package="fundus_tf")


def require(condition: bool, argument: str, expected: str, received: object) -> None:
    if not condition:
        raise ValueError(f"`{argument}` must be {expected}. Received: {argument}={received!r}")


class Configured(keras.layers.Layer):
    """A layer that keeps each of its own arguments as an attribute of the same name."""

    def get_config(self) -> dict[str, Any]:
        ours = [
            c for c in type(self).__mro__ if issubclass(c, Configured) and "__init__" in vars(c)
        ]
        names = [name for c in ours for name in inspect.getfullargspec(c.__init__).args[1:]]
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
