"""The steps that all classification tasks share."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import keras
import numpy as np
from scipy.special import softmax

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import REFERABLE_GRADE
from fundus_tf.description import Description
from fundus_tf.evaluation.calibration import calibrate, fewest_for_threshold, referral_threshold
from fundus_tf.evaluation.class_metrics import ClassScores
from fundus_tf.layers.base import Tensor
from fundus_tf.models import classifier
from fundus_tf.progress import notice
from fundus_tf.training.settings import ClassSettings

Samples = Sequence[Sample]
MONITOR = "log_likelihood"


def augmented(frames: Tensor, enhance: keras.Layer, s: ClassSettings) -> Tensor:
    images = layers.RandomColour(s.colour)(keras.ops.cast(frames, "float32"))
    fill = getattr(enhance, "surround", 0.0)
    return layers.RandomView(s.flip, s.rotation, s.zoom, fill)(enhance(images))


def frames_of(samples: Samples, size: int) -> np.ndarray:
    return np.stack([cached_frame(sample.image, size).pixels for sample in samples])


def answers(model: keras.Model, samples: Samples, s: ClassSettings) -> Any:
    """The model's output, or its named outputs, with a row for each sample."""
    starts = range(0, len(samples), s.batch_size)
    batches = (frames_of(samples[start : start + s.batch_size], s.frame_size) for start in starts)
    parts = [model.predict_on_batch(frames.astype("float32")) for frames in batches]
    return keras.tree.map_structure(lambda *rows: np.concatenate(rows), *parts)


def validation_figures(
    logits: np.ndarray, labels: np.ndarray, classes: Sequence[str]
) -> dict[str, float]:
    scale, offsets = calibrate(logits, labels)
    p = softmax(scale * logits + offsets, axis=1)
    unnamed = np.zeros(len(labels))
    scores = ClassScores(unnamed, unnamed, unnamed, labels, p, np.array(classes))
    figures = scores.figures(np.ones((1, len(labels))))
    likelihood = float(np.mean(np.log(p[np.arange(len(labels)), labels] + 1e-12)))
    return {MONITOR: likelihood} | {n: float(figures[n][0]) for n in scores.headline[:2]}


def blank_description(s: ClassSettings, split: SplitRule, validation: Samples) -> Description:
    """What does not depend on the question."""
    grey = np.mean([cached_frame(x.image, s.frame_size).is_grey for x in validation])
    return Description(
        "", s.frame_size, (), split=split, needs_colour=bool(grey < 0.1), positive=s.positive
    )


def calibrated_answer(
    output: Tensor,
    logits: np.ndarray,
    samples: Samples,
    description: Description,
    sensitivity: float,
) -> Tensor:
    """Fits `output` to the validation `samples`, and gives a grader its referral threshold."""
    labels = np.array(
        [description.classes.index(sample.labels[description.task]) for sample in samples]
    )
    scale, offsets = calibrate(logits, labels)
    if description.is_grader:
        is_ill = labels >= REFERABLE_GRADE
        patients = len({sample.group for sample in compress(samples, is_ill)})
        if patients >= (fewest := fewest_for_threshold(sensitivity)):
            ill = softmax(scale * logits[is_ill] + offsets, axis=1)
            threshold = referral_threshold(ill[:, REFERABLE_GRADE:].sum(axis=1), sensitivity)
            description = replace(
                description, referral_threshold=threshold, referral_sensitivity=sensitivity
            )
        else:
            notice(
                f"Training stores no referral threshold: a sensitivity of {sensitivity:.0%} needs "
                f"{fewest} referable validation patients, and there are {patients}. 0.5 is applied."
            )
    return classifier.answer(output, scale, offsets, description)


def score_layer(slopes: np.ndarray, offset: float, name: str) -> keras.layers.Dense:
    """A linear score for the first of two classes, as their logits."""
    layer = keras.layers.Dense(2, name=name)
    layer.build((None, len(slopes)))
    layer.set_weights([slopes[:, None] * [1, 0], np.array([offset, 0])])
    return layer
