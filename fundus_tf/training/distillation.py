"""Classification with a teacher, who sees the same augmented image as the student."""

from collections.abc import Callable

import keras

from fundus_tf import layers
from fundus_tf.errors import FundusError
from fundus_tf.layers.base import Tensor
from fundus_tf.models.classifier import ENHANCEMENT, NETWORK, Classifier, outputs_for
from fundus_tf.training.class_task import ClassTask
from fundus_tf.training.earlier_weights import earlier_classifier
from fundus_tf.training.settings import ClassSettings

_HINTS = {"hint_fine": "finer_maps", "hint_coarse": "maps"}


class DistillationTask(ClassTask):
    """Adds the loss against the teacher's probabilities, and against its maps where both have them.

    Args:
        teacher: A trained classifier's run folder or `.keras` file.
        hints: Weight of the maps' loss.
    """

    def __init__(
        self,
        settings: ClassSettings,
        build: Callable[[int], Classifier],
        teacher: str,
        hints: float,
    ) -> None:
        super().__init__(settings, build)
        self.teacher, self.hints = teacher, hints

    def losses(self, built: Classifier, images: Tensor, targets: Tensor) -> list[Tensor]:
        taught = outputs_for(self.settings.target, self._teacher_network()(images, training=False))
        outputs = built.network(images)
        soft = keras.ops.stop_gradient(keras.ops.softmax(taught["logits"]))
        losses = self.class_losses(built, outputs, (targets + soft) / 2)
        return losses + [
            layers.HintLoss(self.hints)([outputs[own], taught[theirs]])
            for own, theirs in _HINTS.items()
            if own in outputs and theirs in taught
        ]

    def _teacher_network(self) -> keras.Model:
        model = earlier_classifier("teacher", self.teacher)
        description = model.layers[-1].description
        alike = model.get_layer(ENHANCEMENT).get_config() | {"dtype": None}
        if (
            description.classes != self.classes
            or description.frame_size != self.settings.frame_size
            or alike != self.enhance.get_config() | {"dtype": None}
        ):
            raise FundusError(
                f"teacher={self.teacher} must have this run's classes, frame_size and enhancement."
            )
        network = model.get_layer(NETWORK)
        network.name, network.trainable = "teacher", False
        return network
