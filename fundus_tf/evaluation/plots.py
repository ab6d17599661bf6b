"""Pictures of an evaluation: curves, the confusion matrix and the reliability diagram."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from fundus_tf.datasets.targets import REFERABLE_GRADE
from fundus_tf.evaluation.class_metrics import ClassScores, confidence_bins, roc_curve
from fundus_tf.evaluation.vessel_metrics import VesselScores, areas, curves
from fundus_tf.files import written_aside

Lines = dict[str, tuple[np.ndarray, np.ndarray]]
_ROC_AXES = ("1 - specificity", "Sensitivity")


def plot_scores(models: Mapping[str, Any], folder: Path) -> None:
    """Writes the plots of one model's scores, or of several overlaid."""
    first = next(iter(models.values()))
    if isinstance(first, VesselScores):
        _plot_vessels(models, folder)
        return
    _plot_lines(folder / "roc.png", _class_curves(models), *_ROC_AXES, "Area")
    _plot_reliability(models, folder / "reliability.png")
    if len(models) == 1:
        _plot_confusion(first, folder / "confusion.png")


def _plot_vessels(models: Mapping[str, VesselScores], folder: Path) -> None:
    roc, pr = {}, {}
    for name, scores in models.items():
        pooled = scores.histograms.sum(axis=0)
        (false_rate, recall, precision), area = curves(pooled), areas(pooled)
        roc[f"{area['roc_auc']:.4f}  {name}"] = (false_rate, recall)
        pr[f"{area['pr_auc']:.4f}  {name}"] = (recall, precision)
    legend = "Area, inside the field of view"
    _plot_lines(folder / "roc.png", roc, *_ROC_AXES, legend)
    _plot_lines(folder / "precision_recall.png", pr, "Recall", "Precision", legend)


def _class_curves(models: Mapping[str, ClassScores]) -> Lines:
    """One model: each class against the rest. Several: the one curve that sums each up."""
    lines = {}
    for name, scores in models.items():
        questions = {f"{label} against the rest": [i] for i, label in enumerate(scores.classes)}
        if len(questions) == 2:
            place = int(scores.classes[0] != scores.positive)
            questions = {f"{scores.classes[place]}": [place]}
        main = {"referable": list(range(REFERABLE_GRADE, 5))} if scores.is_graded else {}
        found = {}
        for label, chosen in (main | questions if len(models) == 1 else main or questions).items():
            positive, p = np.isin(scores.labels, chosen), scores.probabilities[:, chosen].sum(1)
            if 0 < positive.sum() < len(positive):
                found[label] = roc_curve(np.ones((1, len(p))), positive, p)[:, 0]
        if len(models) > 1 and len(found) > 1:
            grid = np.linspace(0, 1, 1001)
            mean = np.mean([np.interp(grid, *curve) for curve in found.values()], axis=0)
            found = {"mean over classes": np.array([grid, mean])}
        for label, (x, y) in found.items():
            lines[f"{np.trapezoid(y, x):.3f}  {f'{name}: ' * (len(models) > 1)}{label}"] = (x, y)
    return lines


def _plot_lines(path: Path, lines: Lines, x: str, y: str, legend: str) -> None:
    with _axes(path) as axes:
        for label, points in lines.items():
            axes.plot(*points, linewidth=1.2, label=label)
        axes.set(xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        axes.grid(alpha=0.3)
        if lines:
            axes.legend(loc="lower center", title=legend, alignment="left")


def _plot_reliability(models: Mapping[str, ClassScores], path: Path) -> None:
    with _axes(path) as axes:
        axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
        for name, scores in models.items():
            confidence, right = (
                scores.probabilities.max(1),
                scores.probabilities.argmax(1) == scores.labels,
            )
            bins = [
                confidence_bins(confidence) == index
                for index in np.unique(confidence_bins(confidence))
            ]
            x, y = ([values[chosen].mean() for chosen in bins] for values in (confidence, right))
            axes.plot(x, y, linewidth=1.2, label=name)
            axes.scatter(x, y, [8 + 500 * chosen.mean() for chosen in bins], alpha=0.6)
        axes.set(xlabel="Probability of the label", ylabel="Share of labels that are right")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper left", title="Larger dots hold more images", alignment="left")


def _plot_confusion(scores: ClassScores, path: Path) -> None:
    counts = scores.confusion(np.ones((1, len(scores.labels))))[0]
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    with _axes(path) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (true, predicted), count in np.ndenumerate(counts if len(counts) <= 20 else []):
            colour = "white" if shares[true, predicted] > 0.5 else "black"
            axes.text(predicted, true, f"{count:.0f}", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(counts)), scores.classes, rotation=90 * (len(counts) > 6))
        axes.set_yticks(range(len(counts)), scores.classes)
        axes.set(xlabel="Predicted", ylabel="True (shaded by share of the row)")


@contextmanager
def _axes(path: Path) -> Iterator[Axes]:
    figure = Figure(figsize=(6, 5), layout="constrained")
    yield figure.subplots()
    for text in figure.findobj(Text):  # Users' names may hold dollar signs.
        text.set_parse_math(False)
    with written_aside(path) as draft:
        figure.savefig(draft, dpi=130)
