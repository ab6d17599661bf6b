"""The layer that carries a model's description in and out of its `.keras` file."""

import json
from typing import Any

import keras

from fundus_tf.layers.base import Tensor, serializable


@serializable
class Described(keras.layers.Layer):
    """Passes one output's answer through unchanged. Every answer of a trained model ends in one.

    Args:
        description: What `Description.to_dict` gives for that output alone.
    """

    def __init__(self, description: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._text = json.dumps(description)  # Keras would track a dictionary's lists as state.

    @property
    def description(self) -> dict[str, Any]:
        return json.loads(self._text)

    def call(self, answer: Tensor) -> Tensor:
        return answer

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "description": self.description}
