"""Classification for the trainer: frames stream from the cache, and are augmented in the model."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.pipeline import Batch, balanced, batch_indices
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import CLASSES
from fundus_tf.errors import FundusError
from fundus_tf.layers.base import Tensor
from fundus_tf.models import classifier
from fundus_tf.models.classifier import Classifier, Outputs
from fundus_tf.progress import notice
from fundus_tf.training.class_steps import (
    MONITOR,
    Samples,
    answers,
    augmented,
    blank_description,
    calibrated_answer,
    frames_of,
    validation_figures,
)
from fundus_tf.training.earlier_weights import start_from
from fundus_tf.training.settings import ClassSettings


class ClassTask:
    """Trains any network that keeps to `fundus_tf.models.classifier`'s outputs.

    Args:
        build: Takes the number of classes.
    """

    monitor = MONITOR
    # Whether `final_network` fits a head of its own on the backbone.
    refits_head = False

    def __init__(self, settings: ClassSettings, build: Callable[[int], Classifier]) -> None:
        self.settings, self.build = settings, build
        self.enhance = classifier.enhancement(settings.enhancement)

    def prepare(self, training: Samples, validation: Samples) -> None:
        s = self.settings
        self.training, self.validation = training, validation
        self.classes = s.classes or CLASSES[s.target]
        labels = self.labels(training)
        counts = zip(self.classes, np.bincount(labels, minlength=len(self.classes)), strict=True)
        notice(f"Training photographs by class: {', '.join(f'{k}: {n}' for k, n in counts)}.")
        sets = Counter(sample.dataset for sample in training)
        shares = np.bincount(labels)[labels] ** -s.balance
        shares *= np.array([sets[sample.dataset] for sample in training]) ** -s.balance_sets
        self.order = balanced(shares)

        built = self.build(len(self.classes))
        self.network = built.network
        whole = s.init and start_from(s.init, self.network, self.classes, s)
        if (s.head_only or not s.steps) and not whole and not self.refits_head:
            raise FundusError(
                "With head_only or steps=0, some layers would stay random. Add --set init=RUN, "
                "where RUN has this network and preset, and for steps=0 these classes too."
            )
        if s.head_only:
            for layer in self.network.layers:
                layer.trainable = classifier.is_class_layer(layer)
        self.training_model = self._training_model(built)
        self.logit_model = classifier.logit_model(self.enhance, self.network)

    def _training_model(self, built: Classifier) -> keras.Model:
        s = self.settings
        frames = keras.Input((s.frame_size, s.frame_size, 3), dtype="uint8", name="frames")
        targets = keras.Input((len(self.classes),), name="targets")
        losses = self.losses(built, augmented(frames, self.enhance, s), targets)
        return keras.Model({"frames": frames, "targets": targets}, losses)

    def losses(self, built: Classifier, images: Tensor, targets: Tensor) -> list[Tensor]:
        """Runs the network on augmented images, and applies the loss layers."""
        return self.class_losses(built, built.network(images), targets)

    def class_losses(self, built: Classifier, outputs: Outputs, targets: Tensor) -> list[Tensor]:
        main = layers.ClassLoss(focal=self.settings.focal, ordinal=self.settings.ordinal)
        return [main([outputs["logits"], targets]), *built.other_losses(outputs, targets)]

    def labels(self, samples: Samples) -> np.ndarray:
        return np.array([self.classes.index(s.labels[self.settings.target]) for s in samples])

    def batch(self, step: int) -> Batch:
        s = self.settings
        chosen = self.order[batch_indices(s.seed, step, s.batch_size, len(self.order))]
        samples = [self.training[index] for index in chosen]
        targets = np.eye(len(self.classes), dtype="float32")[self.labels(samples)]
        return {"frames": frames_of(samples, s.frame_size), "targets": targets}

    def validate(self) -> dict[str, float]:
        logits = answers(self.logit_model, self.validation, self.settings)
        return validation_figures(logits, self.labels(self.validation), self.classes)

    def final_network(self) -> keras.Model:
        return self.network

    def finish(self, split: SplitRule) -> keras.Model:
        s = self.settings
        model = classifier.logit_model(self.enhance, self.final_network(), s.test_flips)
        logits = answers(model, self.validation, s)
        blank = blank_description(s, split, self.validation)
        description = replace(blank, task=s.target, classes=self.classes)
        answer = calibrated_answer(
            model.output, logits, self.validation, description, s.sensitivity
        )
        return keras.Model(model.input, answer)
