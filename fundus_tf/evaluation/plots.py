"""Pictures of an evaluation: curves, and where a mask went wrong."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from fundus_tf.data.vessel_labels import Truth
from fundus_tf.evaluation.vessel_metrics import VesselScores, areas, curves
from fundus_tf.files import written_aside

# Okabe and Ito's sky blue and vermilion stay apart for colour-blind readers.
_FALSE, _MISSED, _FOUND = (86, 180, 233), (213, 94, 0), (255, 255, 255)


def plot_curves(models: Mapping[str, VesselScores], folder: Path) -> None:
    """Writes `roc.png` and `precision_recall.png`, with one line for each model."""
    roc, pr = {}, {}
    for name, scores in models.items():
        pooled = scores.histograms.sum(axis=0)
        (false_rate, recall, precision), area = curves(pooled), areas(pooled)
        roc[f"{area['roc_auc']:.4f}  {name}"] = (false_rate, recall)
        pr[f"{area['pr_auc']:.4f}  {name}"] = (recall, precision)
    _plot(folder / "roc.png", roc, "1 - specificity", "Sensitivity")
    _plot(folder / "precision_recall.png", pr, "Recall", "Precision")


def _plot(path: Path, lines: Mapping[str, tuple[np.ndarray, np.ndarray]], x: str, y: str) -> None:
    figure = Figure(figsize=(6, 5), layout="constrained")
    axes = figure.subplots()
    for label, points in lines.items():
        axes.plot(*points, linewidth=1.2, label=label)
    axes.set(xlabel=x, ylabel=y, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    axes.grid(alpha=0.3)
    title = "Area, inside the field of view"
    for text in axes.legend(loc="lower center", title=title, alignment="left").get_texts():
        text.set_parse_math(False)
    with written_aside(path) as draft:
        figure.savefig(draft, dpi=130)


def write_error_overlay(path: Path, photograph: np.ndarray, mask: np.ndarray, truth: Truth) -> None:
    """Found vessels in white, false ones in blue and missed ones in orange, on the photograph."""
    picture = (photograph[..., 1:2] // 2).repeat(3, axis=-1)
    picture[mask & truth.inside] = _FALSE
    picture[truth.vessels] = _MISSED
    picture[truth.vessels & mask] = _FOUND
    with written_aside(path) as draft:
        Image.fromarray(picture).save(draft, compress_level=1)
