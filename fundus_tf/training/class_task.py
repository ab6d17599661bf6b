"""The task of a network that tells one set of classes apart."""

from collections.abc import Callable

from fundus_tf.models.classifier import Classifier
from fundus_tf.training.settings import ClassSettings
from fundus_tf.training.task import Task
from fundus_tf.training.teacher import Teacher


class ClassTask(Task):
    """
    Args:
        build: Takes the number of classes.
    """

    def __init__(
        self,
        settings: ClassSettings,
        build: Callable[[int], Classifier],
        teacher: Teacher | None = None,
    ) -> None:
        super().__init__(settings, lambda outputs: build(outputs[0].units), teacher)
