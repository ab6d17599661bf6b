"""One class of several, such as a grade."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.classes import (
    MAX_CLASSES,
    MOST_NUMBERED_CLASSES,
    find_classes,
    require_plain_grades,
    spelled_as,
)
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import as_number
from fundus_tf.datasets.own_labels import is_label_column
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import CLASSES, LOWEST_POSITIVE_GRADE, REFERABLE_GRADE, LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs import base
from fundus_tf.outputs.base import Column, Difference, Fitting, Place, Samples, Tensor
from fundus_tf.outputs.calibration import (
    calibrate,
    calibrated,
    fewest_for_threshold,
    referral_threshold,
)
from fundus_tf.outputs.class_scores import ClassScores
from fundus_tf.progress import notice


@dataclass(frozen=True)
class ClassAnswer(base.Answer):
    """`refer` is a grader's decision, and None for any other classifier."""

    names: tuple[str, ...]
    values: np.ndarray
    refer: bool | None = None

    @property
    def label(self) -> str:
        return self.names[self.values.argmax()]

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))

    @property
    def p_referable(self) -> float | None:
        return None if self.refer is None else float(self.values[REFERABLE_GRADE:].sum())

    def cells(self) -> dict[str, Any]:
        cells = {"label": self.label} | {
            f"p_{x}": f"{p:.6f}" for x, p in self.probabilities.items()
        }
        if self.refer is None:
            return cells
        return cells | {"p_referable": f"{self.p_referable:.6f}", "refer": str(int(self.refer))}

    def direction(self) -> np.ndarray:
        # Only differences between logits mean anything, and a two-class SVM has just one.
        return np.eye(len(self.names))[self.values.argmax()] - 1 / len(self.names)

    def difference(self, other: Self) -> Difference:
        gap = float(np.abs(self.values - other.values).max())
        return Difference(gap, is_changed=self.label != other.label)


@dataclass(frozen=True)
class Classes(base.Output):
    """
    Attributes:
        referral_threshold: A grader refers an eye whose `p_referable` is at least this.
        referral_sensitivity: The least share of referable validation eyes that this refers.
        positive: Of two classes, the finding, where its trainer said which that is.
        is_ordered: A far miss is worse than a near one.
        scored_on: The label of the data at hand that it is scored on, if not its own.
    """

    referral_threshold: float | None = None
    referral_sensitivity: float | None = None
    positive: str | None = None
    is_ordered: bool = True
    scored_on: str | None = None

    kind = "classes"
    scores_type = ClassScores
    monitor = "log_likelihood"

    @property
    def is_grader(self) -> bool:
        """Of retinopathy. A column with a name of its own may be any other scale of 0 to 4."""
        is_usual = self.name in CLASSES or is_label_column(self.name) or folded(self.name) == "dr"
        return is_usual and self.classes == CLASSES["dr"]

    @property
    def applied_threshold(self) -> float:
        """A grader that stores none refers what is more likely referable than not."""
        return 0.5 if self.referral_threshold is None else self.referral_threshold

    @classmethod
    def fits(cls, column: Column) -> int:
        names = set(map(folded, column.cells))
        numbers = [number for name in names if (number := as_number(name)) is not None]
        # A column `dr` of 0 and 1 is a finding.
        is_usual = column.is_label or (column.name in CLASSES and not names <= {"0", "1"})
        if len(numbers) == len(names):
            is_scale = all(x.is_integer() and abs(x) <= MOST_NUMBERED_CLASSES for x in numbers)
            is_possible = is_scale and len(names) > 1
            return base.CERTAIN if is_scale and is_usual else base.POSSIBLE * is_possible
        is_repeated = 2 <= len(names) <= min(len(column.cells) / 2, MAX_CLASSES)
        return base.LIKELY if is_usual or is_repeated else base.UNFIT

    @classmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        return [cls(column.name) for column in columns]

    @property
    def target(self) -> str:
        return self.scored_on or self.name

    @property
    def stand_ins(self) -> tuple[str, ...]:
        """A grade also answers the two questions of yes or no, for data that have only those."""
        others = ("dr", *LOWEST_POSITIVE_GRADE) if self.is_grader else ()
        return tuple(dict.fromkeys((self.name, *others)))

    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        labelled = [s for s in samples if any(map(s.has_label, self.stand_ins))]
        if not labelled:
            return self, list(samples)
        if not self.classes:
            classes = find_classes(labelled, self.name)
            # Names in alphabetical order are not grades.
            is_ordered = all(re.search(r"\d", name) for name in classes)
            return replace(self, classes=classes, is_ordered=is_ordered).matched(samples, options)
        if not (shared := [t for t in self.stand_ins if all(s.has_label(t) for s in labelled)]):
            raise FundusError("These sets answer different questions. Score them one at a time.")
        output = self if shared[0] == self.name else replace(self, scored_on=shared[0])
        return output, spelled_as(output._scored_classes, samples, output.target)

    @property
    def _scored_classes(self) -> tuple[str, ...]:
        return CLASSES[self.scored_on] if self.scored_on else self.classes

    def require_plain_meaning(self, samples: Samples) -> None:
        if self.is_grader:
            require_plain_grades(samples, self.target)

    def groups(self, sample: Sample) -> list[str]:
        return [sample.labels[self.target]] if self.target in sample.labels else []

    def labels(self, samples: Samples) -> np.ndarray:
        return np.array([self.classes.index(sample.labels[self.name]) for sample in samples])

    def encode(self, sample: Sample, frame: Any) -> tuple[np.ndarray, np.ndarray]:
        return np.eye(self.units)[self.labels([sample])[0]], np.ones(self.units)

    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        from fundus_tf import layers

        layer = layers.ClassLoss(focal=fitting.focal, ordinal=fitting.ordinal * self.is_ordered)
        return layer([logits, target, known])

    def as_target(self, logits: Tensor) -> Tensor:
        import keras

        return keras.ops.softmax(logits)

    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]:
        labels, unnamed = self.labels(samples), np.zeros(len(samples))
        p = calibrated(summaries, *calibrate(summaries, labels))
        scores = ClassScores(unnamed, unnamed, unnamed, labels, p, np.array(self.classes))
        figures = scores.figures(np.ones((1, len(labels))))
        likelihood = float(np.mean(np.log(p[np.arange(len(labels)), labels] + 1e-12)))
        return {self.monitor: likelihood} | {n: float(figures[n][0]) for n in scores.headline[:2]}

    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        from fundus_tf import layers

        labels = self.labels(samples)
        scale, offsets = calibrate(summaries, labels)
        is_positive = len(self.classes) == 2 and fitting.positive in self.classes
        output = replace(self, positive=fitting.positive) if is_positive else self
        if self.is_grader:
            is_ill = labels >= REFERABLE_GRADE
            ill = calibrated(summaries, scale, offsets)[is_ill, REFERABLE_GRADE:].sum(axis=1)
            output = self._referring(ill, [*compress(samples, is_ill)], fitting.sensitivity)
        return output, layers.Calibrated(scale, tuple(offsets))

    def _referring(self, p_referable: np.ndarray, ill: Samples, sensitivity: float) -> Self:
        patients = len({sample.group for sample in ill})
        if patients >= (fewest := fewest_for_threshold(sensitivity)):
            threshold = referral_threshold(p_referable, sensitivity)
            return replace(self, referral_threshold=threshold, referral_sensitivity=sensitivity)
        notice(
            f"Training stores no referral threshold: a sensitivity of {sensitivity:.0%} needs "
            f"{fewest} referable validation patients, and there are {patients}. 0.5 is applied."
        )
        return self

    def answer(self, values: np.ndarray, field: FieldOfView | None = None) -> ClassAnswer:
        """An eye that a grader labels referable is referred at any threshold."""
        if not self.is_grader:
            return ClassAnswer(self.classes, values)
        is_likely = values[REFERABLE_GRADE:].sum() >= self.applied_threshold
        refer = bool(is_likely or values.argmax() >= REFERABLE_GRADE)
        return ClassAnswer(self.classes, values, refer)

    def columns(self, with_probability: bool) -> list[str]:
        referral = ["p_referable", "refer"] if self.is_grader else []
        return ["label", *(f"p_{name}" for name in self.classes), *referral]

    def score(
        self,
        answer: ClassAnswer,
        sample: Sample,
        field: FieldOfView | None = None,
        observer: int = 1,
        errors: Path | None = None,
    ) -> ClassScores:
        classes, p, refer = self._scored_classes, answer.values, answer.refer
        if lowest := LOWEST_POSITIVE_GRADE.get(self.scored_on or ""):
            refer = bool(p.argmax() >= lowest) if refer is None else refer
            p = np.array([p[:lowest].sum(), p[lowest:].sum()])
        return ClassScores.of(
            sample,
            labels=classes.index(sample.labels[self.target]),
            probabilities=p,
            classes=np.array(classes),
            referred=refer,
            positive=self.positive,
            is_graded=self.is_grader and not lowest,
        )

    def protocol(self) -> dict[str, Any]:
        is_referring = self.is_grader and self.target != "any_dr"
        referral = {"referral_threshold": self.applied_threshold} if is_referring else {}
        return {"task": self.target, **referral}

    def referral(self, grades: Tensor) -> tuple[Tensor, Tensor]:
        """In a graph, a grader's `p_referable` and `refer`."""
        import tensorflow as tf

        p_referable = tf.reduce_sum(grades[REFERABLE_GRADE:])
        is_likely = p_referable >= self.applied_threshold
        return p_referable, is_likely | (tf.argmax(grades) >= REFERABLE_GRADE)

    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        import tensorflow as tf

        names = tf.constant(self.classes)
        row = {"label": names[tf.argmax(values)], "probabilities": values, "classes": names}
        if not self.is_grader:
            return row
        p_referable, refer = self.referral(values)
        return row | {"p_referable": p_referable, "refer": tf.cast(refer, tf.int32)}

    def blank(self, with_probability: bool) -> dict[str, Any]:
        # A 0 would read as "do not refer".
        decision = {"p_referable": -1.0, "refer": -1} if self.is_grader else {}
        row = {"label": "", "probabilities": [0.0] * self.units, "classes": self.classes}
        return row | decision

    def from_served(self, row: Mapping[str, Any]) -> ClassAnswer:
        refer = bool(row["refer"]) if "refer" in row else None
        return ClassAnswer(self.classes, np.array(row["probabilities"], "float32"), refer)
