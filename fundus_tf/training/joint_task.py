"""Quality, grade and disease for the trainer, from sets that each label only some of them."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch, balanced, batch_indices
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import CLASSES, FUNDUS_CLASSES, IS_FUNDUS
from fundus_tf.description import Description
from fundus_tf.errors import FundusError
from fundus_tf.evaluation.calibration import calibrate
from fundus_tf.images.defects import with_defect
from fundus_tf.images.degradation import through_another_camera
from fundus_tf.images.non_fundus import non_fundus
from fundus_tf.layers.base import Tensor
from fundus_tf.models import classifier
from fundus_tf.training.class_steps import (
    MONITOR,
    Samples,
    answers,
    augmented,
    blank_description,
    calibrated_answer,
    validation_figures,
)
from fundus_tf.training.earlier_weights import start_from
from fundus_tf.training.fundus_regression import fundus_layer
from fundus_tf.training.partial_labels import (
    QUALITY_SCORES,
    QUESTIONS,
    READABLE,
    Possible,
    possible_classes,
)
from fundus_tf.training.quality_regression import quality_layer, quality_threshold
from fundus_tf.training.settings import JointSettings

Heads = Mapping[str, Mapping[str, int]]
# A photograph is still readable if its quality score is this far below that of a good one.
_LENIENCY = np.array([3.0, 0.0], "float32")
_HEADS = {
    "quality": ("quality", IS_FUNDUS, *QUALITY_SCORES),
    "dr": ("dr",),
    "disease": ("disease",),
}
# A dense cataract has no more detail than a ball, and to turn it away would be the worse mistake.
_BENEFIT_OF_DOUBT = (3.0, 0.0)
_NON_FUNDUS_SHARE = 0.3
_WEIGHTS = dict.fromkeys(QUALITY_SCORES, 0.3)


class JointTask:
    """
    Args:
        build: Takes each head's questions, and returns a network like `models.multi_head`.
    """

    monitor = MONITOR

    def __init__(self, settings: JointSettings, build: Callable[[Heads], keras.Model]) -> None:
        self.settings, self.build = settings, build
        self.enhance = classifier.enhancement(settings.enhancement)

    def prepare(self, training: Samples, validation: Samples) -> None:
        s = self.settings
        self.training, self.validation = training, validation
        self.order = balanced(self._shares())
        self.network = self.build(
            {head: {q: len(QUESTIONS[q]) for q in asked} for head, asked in _HEADS.items()}
        )
        whole = s.init and start_from(s.init, self.network, CLASSES[s.target], s)
        if s.head_only or not (s.steps or whole):
            raise FundusError("This recipe has no head_only, and steps=0 needs init=RUN/dr.")
        self.training_model = self._training_model()
        frames = keras.Input((s.frame_size, s.frame_size, 3), name="frames")
        self.outputs = self.network(self.enhance(frames))
        self.logit_model = keras.Model(frames, {t: self.outputs[f"logits_{t}"] for t in s.targets})

    def _shares(self) -> np.ndarray:
        s = self.settings
        kinds = [(x.dataset, x.labels.get("dr"), x.labels.get("disease")) for x in self.training]
        sets, classes = Counter(kind[0] for kind in kinds), Counter(kinds)
        within = np.array([(classes[kind] / sets[kind[0]]) ** -s.balance for kind in kinds])
        totals = {n: within[[kind[0] == n for kind in kinds]].sum() for n in sets}
        return within * [sets[n] ** (1 - s.balance_sets) / totals[n] for n, *_ in kinds]

    def _training_model(self) -> keras.Model:
        s = self.settings
        frames = keras.Input((s.frame_size, s.frame_size, 3), dtype="uint8", name="frames")
        possible = {q: keras.Input((len(names),), name=q) for q, names in QUESTIONS.items()}
        outputs = dict(self.network(augmented(frames, self.enhance, s)))
        outputs[f"logits_{READABLE}"] = outputs["logits_quality"] + _LENIENCY
        ordinal = dict.fromkeys(("dr", *QUALITY_SCORES), s.ordinal)
        losses = [
            layers.PartialLoss(_WEIGHTS.get(q, 1.0), ordinal.get(q, 0.0))(
                [outputs[f"logits_{q}"], possible[q]]
            )
            for q in QUESTIONS
        ]
        return keras.Model({"frames": frames, **possible}, losses)

    def batch(self, step: int) -> Batch:
        s = self.settings
        chosen = self.order[batch_indices(s.seed, step, s.batch_size, len(self.order))]
        random = np.random.default_rng([s.seed, step, 1])
        # As many in every batch, since they stand out so far that they shift its statistics.
        unreadable = int((step + 1) * s.batch_size * s.spoil) - int(step * s.batch_size * s.spoil)
        samples = [self.training[index] for index in chosen]
        examples = [self._example(x, n < unreadable, random) for n, x in enumerate(samples)]
        batch = {"frames": np.stack([frame for frame, _ in examples])}
        for q, names in QUESTIONS.items():
            possible = np.array([np.isin(names, labels.get(q, names)) for _, labels in examples])
            is_deduced = np.array([[q in s.targets and q not in x.labels] for x in samples])
            batch[q] = np.where(is_deduced, s.deduce * possible, possible).astype("float32")
        return batch

    def _example(
        self, sample: Sample, unreadable: bool, random: np.random.Generator
    ) -> tuple[np.ndarray, Possible]:
        s = self.settings
        frame = cached_frame(sample.image, s.frame_size).pixels
        if unreadable and random.random() < _NON_FUNDUS_SHARE:
            return non_fundus(frame, random), {IS_FUNDUS: ("other",), READABLE: ("poor",)}
        if random.random() < s.other_cameras:
            frame = through_another_camera(frame, random)
        if unreadable:
            return with_defect(frame, random), {IS_FUNDUS: ("fundus",), READABLE: ("poor",)}
        return frame, possible_classes(sample) | {IS_FUNDUS: ("fundus",)}

    def _labelled(self, logits: np.ndarray, target: str) -> tuple[np.ndarray, np.ndarray]:
        has = [target in sample.labels for sample in self.validation]
        labels = [x.labels[target] for x in self.validation if target in x.labels]
        return logits[has], np.array([CLASSES[target].index(label) for label in labels])

    def validate(self) -> dict[str, float]:
        logits = answers(self.logit_model, self.validation, self.settings)
        figures = {
            f"{target}_{name}": value
            for target in self.settings.targets
            for name, value in validation_figures(
                *self._labelled(logits[target], target), CLASSES[target]
            ).items()
        }
        each = {target: figures.pop(f"{target}_{MONITOR}") for target in self.settings.targets}
        # Quality is fitted again afterwards, so it has no say in which weights are kept.
        return {MONITOR: each["dr"] + each["disease"], **figures}

    def finish(self, split: SplitRule) -> keras.Model:
        s, frames = self.settings, self.logit_model.input
        outputs = dict(self.logit_model.output) | {"quality": self._quality_logits()}
        check = Description(IS_FUNDUS, s.frame_size, FUNDUS_CLASSES)
        heads = {IS_FUNDUS: classifier.answer(self._fundus_logits(), 1.0, _BENEFIT_OF_DOUBT, check)}
        blank = blank_description(s, split, self.validation)
        for target, logits in answers(keras.Model(frames, outputs), self.validation, s).items():
            logits_and_labels = self._labelled(logits, target)
            description = replace(blank, task=target, classes=CLASSES[target])
            if target == "quality":
                scale = calibrate(*logits_and_labels)[0]
                threshold = quality_threshold(
                    logits[:, 0] - logits[:, 1], self.validation, s.pass_rate
                )
                heads[target] = classifier.answer(
                    outputs[target], scale, (-scale * threshold, 0), description
                )
            else:
                samples = [sample for sample in self.validation if sample.has_label(target)]
                heads[target] = calibrated_answer(
                    outputs[target], logits_and_labels[0], samples, description, s.sensitivity
                )
        # With the maps at hand, a heat map needs no second pass through the backbone.
        return keras.Model(frames, heads | {"maps": self.outputs["maps"]})

    def _quality_logits(self) -> Tensor:
        judged = [sample for sample in self.training if sample.has_label("quality")]
        textures = self.outputs["textures"]
        values = answers(keras.Model(self.logit_model.input, textures), judged, self.settings)
        joined = keras.layers.Concatenate()([textures, self.outputs["logits_quality"]])
        return quality_layer(values, judged)(joined)

    def _fundus_logits(self) -> Tensor:
        pooled = keras.layers.GlobalAveragePooling2D()(self.outputs["maps"])
        parts = [pooled, self.outputs["textures"], self.outputs[f"logits_{IS_FUNDUS}"]]
        features = keras.Model(self.logit_model.input, keras.layers.Concatenate()(parts))
        return fundus_layer(features.predict_on_batch, self.training, self.settings)(
            features.output
        )
