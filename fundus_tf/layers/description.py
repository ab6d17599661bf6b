"""The layer that carries a model's `Description` in and out of its `.keras` file."""

from typing import Any

import keras

from fundus_tf.description import Description
from fundus_tf.layers.base import Tensor, serializable


@serializable
class Described(keras.layers.Layer):
    """Passes the answer through unchanged. It is the last layer of every trained model."""

    def __init__(self, description: Description, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.description = description

    def call(self, answer: Tensor) -> Tensor:
        return answer

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "description": self.description.to_dict()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Described":
        return cls(**{**config, "description": Description.from_dict(config["description"])})
