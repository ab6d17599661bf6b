"""Findings, of which an eye may have several or none."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.classes import MAX_CLASSES
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import as_number
from fundus_tf.datasets.sample import OWN, Sample
from fundus_tf.datasets.targets import CLASSES, FINDINGS, LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs import base
from fundus_tf.outputs.base import Column, Difference, Fitting, Place, Samples, Tensor
from fundus_tf.outputs.calibration import best_f1_threshold, calibrate_findings, sigmoid
from fundus_tf.outputs.finding_scores import UNKNOWN, FindingScores
from fundus_tf.progress import notice

_FLAGS = dict.fromkeys(("1", "yes", "y", "true", "present", "positive"), 1)
_FLAGS |= dict.fromkeys(("0", "no", "n", "false", "absent", "negative"), 0)
_SEPARATOR, _NONE = r"[;|,+\N{FULLWIDTH COMMA}]", "none"


def _listed(cell: str) -> list[str]:
    names = (name.strip(" []'\"") for name in re.split(_SEPARATOR, cell))
    return [name for name in names if folded(name) not in ("", _NONE)]


def _is_flags(column: Column) -> bool:
    return set(map(folded, column.cells)) <= _FLAGS.keys()


@dataclass(frozen=True)
class FindingsAnswer(base.Answer):
    output: "Findings"
    values: np.ndarray

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.output.classes, self.values.tolist(), strict=True))

    @property
    def is_found(self) -> np.ndarray:
        return self.values >= self.output.thresholds

    @property
    def findings(self) -> list[str]:
        return list(compress(self.output.classes, self.is_found))

    def cells(self) -> dict[str, Any]:
        cells = {f"p_{name}": f"{p:.6f}" for name, p in self.probabilities.items()}
        return {self.output.name: ";".join(self.findings) or _NONE, **cells}

    def direction(self) -> np.ndarray:
        return np.eye(len(self.values))[self.values.argmax()]

    def difference(self, other: Self) -> Difference:
        gap = float(np.abs(self.values - other.values).max())
        return Difference(gap, is_changed=self.findings != other.findings)


@dataclass(frozen=True)
class Findings(base.Output):
    """A label lists them, as `dr;amd` or `none`, or there is a column of 0 and 1 for each.

    Attributes:
        thresholds: A finding whose probability is at least its threshold is reported.
    """

    thresholds: tuple[float, ...] = ()

    kind = "findings"
    scores_type = FindingScores
    monitor = "log_likelihood"

    @classmethod
    def fits(cls, column: Column) -> int:
        if _is_flags(column):
            is_varied = len({_FLAGS[folded(cell)] for cell in column.cells}) > 1
            return base.PLAIN if is_varied and not column.is_label else base.POSSIBLE * is_varied
        if folded(column.name) == FINDINGS:
            return base.CERTAIN
        lists = [_listed(cell) for cell in column.cells if as_number(cell) is None]
        uses = Counter(folded(name) for names in lists for name in names)
        if max(map(len, lists), default=0) < 2 or len(uses) > min(uses.total() / 2, MAX_CLASSES):
            return base.UNFIT
        # A comma or a plus may also be part of a class's name.
        is_plain = any(re.search("[;|]", cell) for cell in column.cells)
        return base.PLAIN if is_plain else base.LIKELY

    @classmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        outputs = []
        for column in (column for column in columns if not _is_flags(column)):
            names = {name for cell in column.cells for name in _listed(cell) if name[-1] != "?"}
            spelt = {folded(name): name for name in sorted(names, reverse=True)}
            if not 1 <= len(spelt) <= MAX_CLASSES:
                raise FundusError(f"{column.name} must list 1 to {MAX_CLASSES} findings.")
            outputs.append(cls(column.name, tuple(spelt[key] for key in sorted(spelt))))
        if flags := [column for column in columns if _is_flags(column)]:
            is_taken = FINDINGS in map(folded, flags[0].others)
            name = f"other {FINDINGS}" if is_taken else FINDINGS
            outputs.append(cls(name, tuple(column.name for column in flags)))
        return outputs

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.name, *self.classes)

    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        named: dict[str, set[str]] = defaultdict(set)
        for sample in (sample for sample in samples if self.name in sample.labels):
            named[sample.dataset].update(map(folded, _listed(sample.labels[self.name])))
        # A published set's graders did not look for what its lists never name. Own lists cover
        # all, unless a name that is new to the model may be one of its findings.
        graded, known = dict(named), set(map(folded, self.classes))
        if new := sorted(x for x in named.get(OWN, ()) if x.removesuffix("?") not in known):
            notice(f"{', '.join(new)}: not among the model's findings, {', '.join(self.classes)}.")
        elif OWN in named:
            graded[OWN] = known

        # A column called `dr` may hold grades, as it does in every published set.
        grades = {
            name
            for sample in samples
            for name, cell in sample.labels.items()
            if name in CLASSES and (sample.dataset != OWN or folded(cell) not in _FLAGS)
        }

        def relabelled(sample: Sample) -> Sample:
            if sample.dataset in graded:
                flags = self._listed_flags(sample, graded[sample.dataset])
            else:
                flags = [UNKNOWN if x in grades else self._flag(sample, x) for x in self.classes]
            labels = {key: cell for key, cell in sample.labels.items() if key != self.name}
            if any(flag != UNKNOWN for flag in flags):
                labels[self.name] = " ".join(map(str, flags))
            return replace(sample, labels=labels)

        return self, list(map(relabelled, samples))

    def _listed_flags(self, sample: Sample, graded: set[str]) -> list[int]:
        if self.name not in sample.labels:
            return []
        listed = set(map(folded, _listed(sample.labels[self.name])))
        return [
            1 if name in listed else 0 if name in graded and f"{name}?" not in listed else UNKNOWN
            for name in map(folded, self.classes)
        ]

    def _flag(self, sample: Sample, name: str) -> int:
        if name not in sample.labels:
            return UNKNOWN
        if (cell := folded(sample.labels[name])) not in _FLAGS:
            raise sample.error(f"{name} must be 0, 1 or empty, not {sample.labels[name]!r}")
        return _FLAGS[cell]

    def labels(self, samples: Samples) -> np.ndarray:
        return np.array([sample.labels[self.name].split() for sample in samples], int)

    def groups(self, sample: Sample) -> list[str]:
        if self.name not in sample.labels:
            return []
        return list(compress(self.classes, self.labels([sample])[0] == 1)) or [_NONE]

    def encode(self, sample: Sample, frame: Any) -> tuple[np.ndarray, np.ndarray]:
        (flags,) = self.labels([sample])
        return flags == 1, flags != UNKNOWN

    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        from fundus_tf import layers

        # Between their mean, which rare findings would drown in, and their sum.
        return layers.BinaryLoss(weight=self.units**0.5)([logits, target, known])

    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]:
        labels, unnamed = self.labels(samples), np.zeros(len(samples))
        scale, offsets = calibrate_findings(summaries, labels == 1, labels != UNKNOWN)
        p = sigmoid(scale * summaries + offsets)
        scores = FindingScores(
            unnamed, unnamed, unnamed, labels, p, p >= 0.5, np.array(self.classes)
        )
        chances = np.where(labels == 1, p, 1 - p)[labels != UNKNOWN]
        return {
            self.monitor: float(np.log(chances + 1e-12).mean() * self.units**0.5),
            "mean_roc_auc": float(scores.figures(np.ones((1, len(p))))["mean_roc_auc"][0]),
        }

    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        import keras

        labels = self.labels(samples)
        scale, offsets = calibrate_findings(summaries, labels == 1, labels != UNKNOWN)
        thresholds = tuple(
            best_f1_threshold(p[flags != UNKNOWN], flags[flags != UNKNOWN] == 1)
            for p, flags in zip(sigmoid(scale * summaries + offsets).T, labels.T, strict=True)
        )
        rescale, squash = keras.layers.Rescaling(scale, offsets), keras.layers.Activation("sigmoid")
        return replace(self, thresholds=thresholds), lambda raw: squash(rescale(raw))

    def answer(self, values: np.ndarray, field: FieldOfView) -> FindingsAnswer:
        return FindingsAnswer(self, values)

    def columns(self, with_probability: bool) -> list[str]:
        return [self.name, *(f"p_{name}" for name in self.classes)]

    def score(
        self, answer: Any, sample: Sample, field: FieldOfView, observer: int, errors: Path | None
    ) -> FindingScores:
        return FindingScores.of(
            sample,
            labels=self.labels([sample])[0],
            probabilities=answer.values,
            found=answer.is_found,
            findings=np.array(self.classes),
        )

    def protocol(self) -> dict[str, Any]:
        return {"thresholds": dict(zip(self.classes, self.thresholds, strict=True))}

    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        import tensorflow as tf

        found = tf.cast(values >= tf.constant(self.thresholds), tf.int32)
        return {"findings": tf.constant(self.classes), "p_findings": values, "found": found}

    def blank(self, with_probability: bool) -> dict[str, Any]:
        count = self.units
        return {"findings": self.classes, "p_findings": [-1.0] * count, "found": [-1] * count}

    def from_served(self, row: Mapping[str, Any]) -> FindingsAnswer:
        return FindingsAnswer(self, np.array(row["p_findings"], "float32"))
