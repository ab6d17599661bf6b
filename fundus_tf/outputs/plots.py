"""Pictures of an evaluation: curves, the confusion matrix and the reliability diagram."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from fundus_tf.files import written_aside

Lines = dict[str, tuple[np.ndarray, np.ndarray]]
ROC_AXES = ("1 - specificity", "Sensitivity")


def plot_roc(path: Path, models: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """One model: each of its curves. Several: the mean of each one's."""
    lines = {}
    for name, own in models.items():
        curves = own
        if len(models) > 1 and len(curves) > 1:
            grid = np.linspace(0, 1, 1001)
            mean = np.mean([np.interp(grid, *curve) for curve in curves.values()], axis=0)
            curves = {"mean over classes": np.array([grid, mean])}
        for label, (x, y) in curves.items():
            title = f"{name}: {label}" if len(models) > 1 else label
            lines[f"{np.trapezoid(y, x):.3f}  {title}"] = (x, y)
    plot_lines(path, lines, *ROC_AXES, "Area")


def plot_lines(path: Path, lines: Lines, x: str, y: str, legend: str) -> None:
    with new_axes(path) as axes:
        for label, points in lines.items():
            axes.plot(*points, linewidth=1.2, label=label)
        axes.set(xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
        axes.grid(alpha=0.3)
        if lines:
            axes.legend(loc="lower center", title=legend, alignment="left")


def plot_reliability(path: Path, models: Mapping[str, np.ndarray]) -> None:
    with new_axes(path) as axes:
        axes.plot([0, 1], [0, 1], "--", color="grey", linewidth=1)
        for name, bins in models.items():
            confidence, right, share = bins.T
            axes.plot(confidence, right, linewidth=1.2, label=name)
            axes.scatter(confidence, right, 8 + 500 * share, alpha=0.6)
        axes.set(xlabel="Probability of the label", ylabel="Share of labels that are right")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper left", title="Larger dots hold more images", alignment="left")


def plot_confusion(path: Path, counts: np.ndarray, classes: Sequence[str]) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    with new_axes(path) as axes:
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        for (true, predicted), count in np.ndenumerate(counts if len(counts) <= 20 else []):
            colour = "white" if shares[true, predicted] > 0.5 else "black"
            axes.text(predicted, true, f"{count:.0f}", ha="center", va="center", color=colour)
        axes.set_xticks(range(len(counts)), classes, rotation=90 * (len(counts) > 6))
        axes.set_yticks(range(len(counts)), classes)
        axes.set(xlabel="Predicted", ylabel="True (shaded by share of the row)")


@contextmanager
def new_axes(path: Path) -> Iterator[Axes]:
    figure = Figure(figsize=(6, 5), layout="constrained")
    yield figure.subplots()
    for text in figure.findobj(Text):  # Users' names may hold dollar signs.
        text.set_parse_math(False)
    with written_aside(path) as draft:
        figure.savefig(draft, dpi=130)
