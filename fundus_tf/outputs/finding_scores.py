"""The figures of findings. Each finding counts only the images for which it is known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.outputs.class_scores import mean_of_defined, roc_auc, roc_curve
from fundus_tf.outputs.scores import Details, Scores, by_member

UNKNOWN = -1
_EACH = ("roc_auc", "sensitivity", "specificity", "precision", "f1")
_MOST_CURVES = 10


@dataclass(frozen=True)
class FindingScores(Scores):
    """`labels` are 0, 1 or `UNKNOWN`, and `found` is the decision. Both are (image, finding)."""

    labels: np.ndarray
    probabilities: np.ndarray
    found: np.ndarray
    findings: np.ndarray

    SHARED = ("findings",)
    LABELS = ("labels", "findings")
    PLOTS = ("roc.png",)

    @property
    def headline(self) -> tuple[str, ...]:
        return ("mean_roc_auc", "mean_f1")

    @np.errstate(invalid="ignore", divide="ignore")
    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        ill, well = self.labels == 1, self.labels == 0
        hits, false = weights @ (ill & self.found), weights @ (well & self.found)
        positives, negatives = weights @ ill, weights @ well
        areas = [
            roc_auc(weights * (ill | well)[:, index], ill[:, index], p)
            for index, p in enumerate(self.probabilities.T)
        ]
        each = {
            "roc_auc": np.stack(areas, axis=1),
            "sensitivity": hits / positives,
            "specificity": 1 - false / negatives,
            "precision": hits / (hits + false),
            "f1": np.where(positives > 0, 2 * hits / (positives + hits + false), np.nan),
        }
        means = {f"mean_{name}": mean_of_defined(each[name]) for name in ("roc_auc", "f1")}
        return means | by_member(each, self.findings)

    def support(self, figure: str) -> int:
        counts = []
        for name, flags, found in zip(self.findings, self.labels.T, self.found.T, strict=True):
            ill, well = self.patients(flags == 1), self.patients(flags == 0)
            own = {"roc_auc": min(ill, well), "specificity": well}
            own["precision"] = self.patients(found & (flags != UNKNOWN))
            counts += [own.get(x, ill) for x in _EACH if figure in (f"{x}_{name}", f"mean_{x}")]
        return min(filter(None, counts), default=0)

    def rows(self) -> Iterator[dict[str, Any]]:
        for flags, values in zip(self.labels.tolist(), self.probabilities, strict=True):
            row: dict[str, Any] = {}
            for name, flag, p in zip(self.findings, flags, values, strict=True):
                row |= {f"truth_{name}": "" if flag == UNKNOWN else flag, f"p_{name}": f"{p:.6f}"}
            yield row

    def facts(self) -> dict[str, Any]:
        counts = (self.labels == 1).sum(axis=0).tolist()
        return {"findings": dict(zip(self.findings.tolist(), counts, strict=True))}

    @classmethod
    def details(cls, facts: Mapping[str, Any]) -> Details:
        note = "Means leave out any finding that no image has."
        return Details("Finding", facts["findings"], _EACH, [note])

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        from fundus_tf.outputs.plots import plot_roc  # Slow to import.

        curves: dict[str, dict[str, np.ndarray]] = {name: {} for name in models}
        for name, scores in models.items():
            commonest = np.argsort(-(scores.labels == 1).sum(axis=0), kind="stable")
            for index in commonest[: _MOST_CURVES if len(models) == 1 else None]:
                flags, p = scores.labels[:, index], scores.probabilities[:, index]
                if {0, 1} <= set(flags):
                    curve = roc_curve((flags != UNKNOWN)[None] * 1.0, flags == 1, p)
                    curves[name][scores.findings[index]] = curve[:, 0]
        plot_roc(folder / "roc.png", curves)
