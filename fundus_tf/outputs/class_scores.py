"""A classifier's figures. Each takes `weights`, whose rows say how often each image counts."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.classes import positive_class
from fundus_tf.datasets.targets import CLASSES, REFERABLE_GRADE
from fundus_tf.outputs.scores import Details, Scores, by_member

_EACH = ("sensitivity", "specificity", "precision", "f1", "roc_auc")
CALIBRATION_BINS = 10
_FEWEST_TO_SHOW_NO_SKILL = 20


def _sum_by(weights: np.ndarray, cells: np.ndarray, count: int, values: Any = 1.0) -> np.ndarray:
    """For each row of `weights`, the weighted sum of the images' `values` in each cell."""
    from scipy.sparse import csr_array  # Slow to import.

    entries = (np.ones(len(cells)) * values, (cells, np.arange(len(cells))))
    return (csr_array(entries, shape=(count, len(cells))) @ weights.T).T


def confusion(
    weights: np.ndarray, truth: np.ndarray, predicted: np.ndarray, count: int
) -> np.ndarray:
    """(rows of weights, true class, predicted class)."""
    return _sum_by(weights, truth * count + predicted, count**2).reshape(-1, count, count)


def roc_curve(weights: np.ndarray, positive: np.ndarray, score: np.ndarray) -> np.ndarray:
    """False and true positive rates as the threshold falls: (2, rows of weights, thresholds)."""
    levels, level = np.unique(-score, return_inverse=True)
    counts = _sum_by(weights, positive * (len(levels) + 1) + level + 1, 2 * len(levels) + 2)
    passed = np.cumsum(counts.reshape(len(weights), 2, -1), axis=-1)
    with np.errstate(invalid="ignore"):
        return np.moveaxis(passed / passed[..., -1:], 1, 0)


def roc_auc(weights: np.ndarray, positive: np.ndarray, score: np.ndarray) -> np.ndarray:
    false_rate, true_rate = roc_curve(weights, positive, score)
    return np.trapezoid(true_rate, false_rate)


def quadratic_kappa(matrix: np.ndarray) -> np.ndarray:
    """Undefined where a 0 would say nothing: for one true grade, or a few equal answers."""
    grades = np.arange(matrix.shape[-1])
    cost = (grades[:, None] - grades) ** 2
    by_chance = matrix.sum(2)[:, :, None] * matrix.sum(1)[:, None, :]
    total = matrix.sum((1, 2))
    kappa = 1 - (matrix * cost).sum((1, 2)) * total / (by_chance * cost).sum((1, 2))
    truths, answers = (np.count_nonzero(matrix.sum(axis), axis=1) for axis in (2, 1))
    is_telling = (truths > 1) & ((answers > 1) | (total >= _FEWEST_TO_SHOW_NO_SKILL))
    return np.where(is_telling, kappa, np.nan)


def confidence_bins(confidence: np.ndarray) -> np.ndarray:
    return np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)


def calibration_error(
    weights: np.ndarray, correct: np.ndarray, confidence: np.ndarray
) -> np.ndarray:
    gaps = _sum_by(weights, confidence_bins(confidence), CALIBRATION_BINS, correct - confidence)
    return np.abs(gaps).sum(axis=1) / weights.sum(axis=1)


@np.errstate(invalid="ignore")
def mean_of_defined(figures: np.ndarray) -> np.ndarray:
    """Over the last axis, leaving out the classes that have no images."""
    return np.nansum(figures, axis=-1) / np.sum(~np.isnan(figures), axis=-1)


@dataclass(frozen=True)
class ClassScores(Scores):
    """
    Attributes:
        labels: Each image's true class, as a place in `classes`.
        referred: A grader's decision for each image. By default its label makes it.
        positive: The finding, of two classes, or empty. By default their names tell.
        is_graded: The classes are the grades of retinopathy. By default their names tell.
    """

    labels: np.ndarray
    probabilities: np.ndarray
    classes: np.ndarray
    referred: Any = None
    positive: Any = None
    is_graded: Any = None

    SHARED = ("classes", "positive", "is_graded")
    LABELS = ("labels", "classes")
    PLOTS = ("roc.png", "confusion.png", "reliability.png")

    def __post_init__(self) -> None:
        if self.is_graded is None:
            object.__setattr__(self, "is_graded", tuple(self.classes) == CLASSES["dr"])
        if self.referred is None:
            lowest = REFERABLE_GRADE if self.is_graded else 1
            object.__setattr__(self, "referred", self.probabilities.argmax(1) >= lowest)
        if self.positive is None:
            object.__setattr__(self, "positive", positive_class(self.classes.tolist()) or "")

    @property
    def answers(self) -> np.ndarray:
        """Each image's predicted class."""
        if tuple(self.classes) == CLASSES["referral"]:
            return self.referred.astype(int)
        return self.probabilities.argmax(1)

    @property
    def headline(self) -> tuple[str, ...]:
        if self.is_graded:
            return ("qwk", "referable_auc", "accuracy", "aca")
        if len(self.classes) == 2:
            return ("accuracy", "roc_auc", "sensitivity", "specificity")
        return ("accuracy", "roc_auc", "aca", "macro_f1")

    def confusion(self, weights: np.ndarray) -> np.ndarray:
        return confusion(weights, self.labels, self.answers, len(self.classes))

    def support(self, figure: str) -> int:
        if figure == "qwk" and len(set(self.answers)) == 1:
            return 0
        found = re.fullmatch(r"(referable_|any_dr_)?(sensitivity|specificity|auc)", figure)
        kind, _, label = figure.replace("roc_auc", "auc").partition("_")
        if found and found[1]:
            lowest = REFERABLE_GRADE if found[1] == "referable_" else 1
            kind, positive = found[2], self.labels >= lowest
        elif found or label in self.classes:
            positive = self.classes[self.labels] == (label or self.positive)
        elif figure in ("aca", "macro_f1", "roc_auc"):
            return min(self.patients(self.labels == each) for each in set(self.labels))
        else:
            return super().support(figure)
        if kind == "precision":
            return self.patients(self.classes[self.answers] == label)
        ill, well = self.patients(positive), self.patients(~positive)
        return {"specificity": well, "auc": min(ill, well)}.get(kind, ill)

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        pieces = np.array_split(weights, min(weights.size // 2**21 + 1, len(weights)))
        parts = [self._figures(piece) for piece in pieces]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    @np.errstate(invalid="ignore", divide="ignore")
    def _figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        matrix, p = self.confusion(weights), self.probabilities
        right, true, predicted = np.diagonal(matrix, 0, 1, 2), matrix.sum(2), matrix.sum(1)
        total = true.sum(1, keepdims=True)
        areas = [roc_auc(weights, self.labels == c, p[:, c]) for c in range(len(self.classes))]
        each = {
            "sensitivity": right / true,
            "specificity": 1 - (predicted - right) / (total - true),
            "precision": right / predicted,
            "f1": np.where(true > 0, 2 * right / (true + predicted), np.nan),
            "roc_auc": np.stack(areas, axis=1),
        }
        accuracy = right.sum(1) / total[:, 0]
        figures = {
            "accuracy": accuracy,
            "aca": mean_of_defined(each["sensitivity"]),
            "macro_f1": mean_of_defined(each["f1"]),
            "micro_f1": accuracy,  # The same, with one label for each image.
            "roc_auc": mean_of_defined(each["roc_auc"]),
            "ece": calibration_error(weights, p.argmax(1) == self.labels, p.max(1)),
        }
        if len(self.classes) == 2:
            for name in ("sensitivity", "specificity"):
                found = each[name][:, self.classes == self.positive]
                figures[name] = found[:, 0] if found.size else np.full(len(weights), np.nan)
        if self.is_graded:
            figures |= self._grade_figures(weights, matrix)
        return figures | by_member(each, self.classes)

    def _grade_figures(self, weights: np.ndarray, matrix: np.ndarray) -> dict[str, np.ndarray]:
        figures = {"qwk": quadratic_kappa(matrix)}
        for name, grade, flagged in (
            ("referable", REFERABLE_GRADE, self.referred),
            ("any_dr", 1, self.answers >= 1),
        ):
            is_ill, chance = self.labels >= grade, self.probabilities[:, grade:].sum(1)
            well, ill = np.moveaxis(confusion(weights, is_ill * 1, flagged * 1, 2), 1, 0)
            figures |= {
                f"{name}_auc": roc_auc(weights, is_ill, chance),
                f"{name}_sensitivity": ill[:, 1] / ill.sum(1),
                f"{name}_specificity": well[:, 0] / well.sum(1),
            }
        return figures

    def rows(self) -> Iterator[dict[str, Any]]:
        answers = self.answers
        for index, p in enumerate(self.probabilities):
            yield {
                "truth": self.classes[self.labels[index]],
                "label": self.classes[answers[index]],
                **{f"p_{name}": f"{x:.6f}" for name, x in zip(self.classes, p, strict=True)},
                **({"refer": int(self.referred[index])} if self.is_graded else {}),
            }

    def facts(self) -> dict[str, Any]:
        matrix = self.confusion(np.ones((1, len(self.labels))))[0].astype(int)
        facts = {
            "classes": self.classes.tolist(),
            "absent_classes": self.classes[matrix.sum(1) == 0].tolist(),
            "confusion": matrix.tolist(),
            "ece_if_calibrated": self._ece_if_calibrated(),
        }
        if len(self.classes) == 2:
            facts["positive_class"] = str(self.positive) or None
        if len(sources := set(self.datasets)) > 1:
            commonest = [np.bincount(self.labels[self.datasets == s]).max() for s in sources]
            facts["source_only_accuracy"] = float(sum(commonest) / len(self.labels))
        return facts

    def _ece_if_calibrated(self) -> float:
        """The mean `ece` on this many images, if each answer were right as often as it says."""
        confidence, random = self.probabilities.max(1), np.random.default_rng(0)
        once = np.ones((1, len(confidence)))
        errors = [
            calibration_error(once, random.random(len(confidence)) < confidence, confidence)
            for _ in range(200)
        ]
        return float(np.mean(errors))

    @classmethod
    def details(cls, facts: Mapping[str, Any]) -> Details:
        counts = dict(zip(facts["classes"], map(sum, facts["confusion"]), strict=True))
        notes = [
            f"Perfect calibration would show an ece of about {facts['ece_if_calibrated']:.3f}."
        ]
        if len(counts) == 2 and (positive := facts.get("positive_class", facts["classes"][1])):
            notes.append(f"The positive class is {positive}.")
        elif len(counts) == 2:
            notes.append(
                "The names do not say which class is the finding, so sensitivity and specificity "
                "are given by class alone. Train with --set positive=CLASS, or rename with "
                "--relabel."
            )
        if (threshold := facts.get("referral_threshold")) is not None:
            notes.append(f"Referral is scored as it is applied, at a threshold of {threshold:g}.")
        if absent := " or ".join(facts["absent_classes"]):
            notes.append(f"No image is of class {absent}, so means over classes leave it out.")
        if "source_only_accuracy" in facts:
            notes.append(
                "Guessing each source's commonest class, without looking at the retina, has an "
                f"accuracy of {facts['source_only_accuracy']:.4f}."
            )
        return Details("Class", counts, _EACH, notes)

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        from fundus_tf.outputs import plots  # Slow to import.

        is_alone = len(models) == 1
        plots.plot_roc(folder / "roc.png", {k: x._curves(is_alone) for k, x in models.items()})
        plots.plot_reliability(
            folder / "reliability.png", {k: x._reliability() for k, x in models.items()}
        )
        for scores in models.values() if is_alone else ():
            counts = scores.confusion(np.ones((1, len(scores.labels))))[0]
            plots.plot_confusion(folder / "confusion.png", counts, scores.classes.tolist())

    def _curves(self, is_alone: bool) -> dict[str, np.ndarray]:
        """Each class against the rest. Beside other models, a grader has only its referral."""
        questions = {f"{label} against the rest": [i] for i, label in enumerate(self.classes)}
        if len(questions) == 2:
            place = int(self.classes[0] != self.positive)
            questions = {f"{self.classes[place]}": [place]}
        main = {"referable": list(range(REFERABLE_GRADE, 5))} if self.is_graded else {}
        curves = {}
        for label, chosen in (main | questions if is_alone else main or questions).items():
            positive, p = np.isin(self.labels, chosen), self.probabilities[:, chosen].sum(1)
            if 0 < positive.sum() < len(positive):
                curves[label] = roc_curve(np.ones((1, len(p))), positive, p)[:, 0]
        return curves

    def _reliability(self) -> np.ndarray:
        """For each bin: the mean confidence, the share that is right, and its share of images."""
        confidence, right = self.probabilities.max(1), self.probabilities.argmax(1) == self.labels
        bins = confidence_bins(confidence)
        members = [bins == index for index in np.unique(bins)]
        return np.array([(confidence[x].mean(), right[x].mean(), x.mean()) for x in members])
