"""How the recipe mixes sets that each label only some of its outputs, and drawn pictures."""

from collections.abc import Hashable, Sequence
from typing import Any

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import Batch
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import FUNDUS_CLASSES, IS_FUNDUS
from fundus_tf.description import Description
from fundus_tf.images.defects import with_defect
from fundus_tf.images.degradation import through_another_camera
from fundus_tf.images.non_fundus import non_fundus
from fundus_tf.layers.base import Tensor
from fundus_tf.models.backbones import backbone
from fundus_tf.models.classifier import Classifier
from fundus_tf.models.multi_head import (
    FUNDUS_REGRESSION,
    multi_head,
    regression_inputs,
    with_regressions,
)
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.classes import Classes
from fundus_tf.recipes.screening.fundus_regression import fundus_layer
from fundus_tf.recipes.screening.partial_labels import (
    QUALITY_SCORES,
    QUESTIONS,
    READABLE,
    Possible,
    possible_classes,
)
from fundus_tf.recipes.screening.quality_regression import quality_layer, quality_threshold
from fundus_tf.training.task import Labels, Task, answers, described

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


class ScreeningMix(Task):
    monitor = "log_likelihood"

    def __init__(self, s: Any) -> None:
        heads = {head: {q: len(QUESTIONS[q]) for q in asked} for head, asked in _HEADS.items()}

        def build(outputs: Sequence[Output]) -> Classifier:
            body = backbone(s.backbone, s.frozen_stages, s.batch_statistics)
            return Classifier(
                multi_head(body, s.frame_size, heads, width=s.width, dropout=s.dropout)
            )

        super().__init__(s, build)

    def strata(self) -> list[Hashable]:
        return [(x.labels.get("dr"), x.labels.get("disease")) for x in self.training]

    def taught_outputs(self) -> Sequence[Output]:
        ordered = ("dr", *QUALITY_SCORES)
        return [Classes(q, classes, is_ordered=q in ordered) for q, classes in QUESTIONS.items()]

    def losses(self, built: Classifier, images: Tensor, labels: Labels) -> list[Tensor]:
        found = dict(built.network(images))
        found[f"logits_{READABLE}"] = found["logits_quality"] + _LENIENCY
        return [
            output.loss(found[f"logits_{output.key}"], *labels[output.name], self.settings.fitting)
            for output in self.taught_outputs()
        ]

    def batch(self, step: int) -> Batch:
        s, chosen = self.settings, self.chosen(step)
        random = np.random.default_rng([s.seed, step, 1])
        # As many in every batch, since they stand out so far that they shift its statistics.
        unreadable = int((step + 1) * s.batch_size * s.spoil) - int(step * s.batch_size * s.spoil)
        samples = [self.training[index] for index in chosen]
        examples = [self._example(x, n < unreadable, random) for n, x in enumerate(samples)]
        batch = {"frames": np.stack([frame for frame, _ in examples])}
        for q, names in QUESTIONS.items():
            possible = np.array([np.isin(names, labels.get(q, names)) for _, labels in examples])
            is_deduced = [q in _HEADS and q not in sample.labels for sample in samples]
            weights = np.where(is_deduced, s.deduce, _WEIGHTS.get(q, 1.0))
            batch[f"target_{q}"] = possible.astype("float32")
            batch[f"known_{q}"] = (possible * weights[:, None]).astype("float32")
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

    def validate(self) -> dict[str, float]:
        figures = super().validate()
        each = {name: figures.pop(f"{name}_{self.monitor}") for name in _HEADS}
        del figures["score"]
        # Quality is fitted again afterwards, so it has no say in which weights are kept.
        return {self.monitor: each["dr"] + each["disease"], **figures}

    def final_network(self) -> keras.Model:
        s, frames = self.settings, keras.Input(self.network.input_shape[1:])
        found = self.network(self.enhance(frames))
        judged = [sample for sample in self.training if sample.has_label("quality")]
        quality = quality_layer(answers(keras.Model(frames, found["textures"]), judged, s), judged)
        features = keras.Model(frames, regression_inputs(found)[FUNDUS_REGRESSION])
        fundus = fundus_layer(features.predict_on_batch, self.training, s)
        return with_regressions(self.network, [quality, fundus])

    def finish(self, split: SplitRule) -> keras.Model:
        s, blank = self.settings, self.describe(split)
        frames = keras.Input(self.network.input_shape[1:], name="frames")
        found = self.final_network()(self.enhance(frames))
        check = Description({}, s.frame_size).of(Classes(IS_FUNDUS, FUNDUS_CLASSES))
        p_fundus = layers.Calibrated(1.0, _BENEFIT_OF_DOUBT)(found[f"logits_{IS_FUNDUS}"])
        # With the maps at hand, a heat map needs no second pass through the backbone.
        heads = {IS_FUNDUS: described(p_fundus, check), "maps": found["maps"]}
        logits = {name: found[f"logits_{name}"] for name in _HEADS}
        for each, summaries, samples in self.summaries(keras.Model(frames, logits)):
            output, to_answer = each.fitted(summaries, samples, s.fitting)
            if each.name == "quality":  # Its 0.5 is moved to where `pass_rate` puts it.
                scores = answers(keras.Model(frames, logits["quality"]), self.validation, s) @ (
                    1,
                    -1,
                )
                threshold = quality_threshold(scores, self.validation, s.pass_rate)
                to_answer = _shifted(to_answer, threshold)
            heads[each.name] = described(to_answer(logits[each.name]), blank.of(output))
        return keras.Model(frames, heads)


def _shifted(calibrated: Any, threshold: float) -> layers.Calibrated:
    return layers.Calibrated(calibrated.scale, (-calibrated.scale * threshold, 0))
