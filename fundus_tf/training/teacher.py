"""A trained model that sees the same augmented images as its student, and adds to their labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import keras

from fundus_tf import layers
from fundus_tf.errors import FundusError
from fundus_tf.layers.base import Tensor
from fundus_tf.models.classifier import ENHANCEMENT, Outputs, logits_of
from fundus_tf.models.multi_head import network_of
from fundus_tf.outputs.base import Output
from fundus_tf.training.earlier_weights import earlier_model

_HINTS = {"hint_fine": "finer_maps", "hint_coarse": "maps"}


@dataclass(frozen=True)
class Teacher:
    """
    Attributes:
        weights: Its run folder or `.keras` file.
        hints: Weight of the loss against its maps, where both networks have them.
    """

    weights: str
    hints: float = 0.0

    def answers(self, images: Tensor, outputs: Sequence[Output], enhance: keras.Layer) -> Outputs:
        """Its network's outputs, with the logits named as the student's `outputs` are."""
        model, description = earlier_model("teacher", self.weights)
        own = description.counterparts(outputs)
        configs = (
            x.get_config() | {"dtype": None} for x in (model.get_layer(ENHANCEMENT), enhance)
        )
        if not own or description.frame_size != images.shape[1] or next(configs) != next(configs):
            raise FundusError(
                f"teacher={self.weights} must have this run's classes, frame_size and enhancement."
            )
        network = network_of(model)
        network.name, network.trainable = "teacher", False
        found = network(images, training=False)
        pairs = zip(outputs, own, strict=True)
        return found | {f"logits_{its.key}": logits_of(mine.key, found) for its, mine in pairs}

    def blended(
        self, output: Output, taught: Outputs, target: Tensor, known: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Half the label and half its own answer, or its own alone where there is no label."""
        answer = keras.ops.stop_gradient(output.as_target(logits_of(output.key, taught)))
        share = keras.ops.expand_dims(known, (1, 2)) / 2 if output.is_dense else known / 2
        return share * target + (1 - share) * answer, known * 0 + 1

    def hint_losses(self, found: Outputs, taught: Outputs) -> list[Tensor]:
        return [
            layers.HintLoss(self.hints)([found[own], taught[theirs]])
            for own, theirs in _HINTS.items()
            if own in found and theirs in taught
        ]
