"""Sets runs side by side, with paired bootstrap differences from the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.errors import FundusError
from fundus_tf.evaluation.evaluator import read_evaluation
from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.tables import figure_text, markdown_table
from fundus_tf.evaluation.vessel_metrics import VesselScores
from fundus_tf.files import write_csv, write_text

HEADLINE = ("f1", "roc_auc", "pr_auc", "cldice")
_FILES = {"comparison.csv", "comparison.md", "roc.png", "precision_recall.png"}


@dataclass(frozen=True)
class Compared:
    """One run's figures, and their differences from the first run's. Each has its interval."""

    name: str
    parameters: int
    scores: VesselScores
    metrics: dict[str, dict[str, Any]]
    differences: dict[str, dict[str, Any]]


def compare(runs: Sequence[Path]) -> list[Compared]:
    """Takes run folders or evaluation folders. All must have scored the same labels."""
    if not runs:
        raise FundusError("Name the runs to compare.")
    read = [
        read_evaluation(run if (run / "metrics.json").exists() else run / "evaluation")
        for run in runs
    ]
    first = read[0][1]
    weights = bootstrap_weights(first.groups.tolist())
    baseline = first.figures(weights)
    distinct = len({run.name for run in runs}) == len(runs) and all(run.name for run in runs)
    compared = []
    for run, (report, scores) in zip(runs, read, strict=True):
        if report["observer"] != read[0][0]["observer"] or not _same_images(first, scores):
            raise FundusError(
                f"{runs[0]} and {run} were scored on different images or labels, so they cannot "
                "be paired. Score both alike with `fundus-tf evaluate --out`, and compare those."
            )
        figures = scores.figures(weights)
        differences = with_intervals({key: figures[key] - baseline[key] for key in figures})
        name = run.name if distinct else str(run)
        compared.append(
            Compared(name, report["parameters"], scores, with_intervals(figures), differences)
        )
    return compared


def _same_images(one: VesselScores, other: VesselScores) -> bool:
    if not (
        np.array_equal(one.datasets, other.datasets) and np.array_equal(one.names, other.names)
    ):
        return False
    # Fields of view that were found, not supplied, may differ by a few pixels between frame sizes.
    return np.allclose(one.histograms.sum(axis=-1), other.histograms.sum(axis=-1), rtol=0.02)


def _is_clear(difference: dict[str, Any]) -> bool:
    low, high = difference["ci95"]
    return low is not None and (low > 0 or high < 0)


def comparison_text(compared: Sequence[Compared]) -> str:
    first = compared[0]
    values = [
        [run.name, f"{run.parameters:,}", *(figure_text(run.metrics[key]) for key in HEADLINE)]
        for run in compared
    ]
    parts = [
        f"{len(first.scores.names)} images, with 95% bootstrap intervals over patients.",
        markdown_table([["Run", "Parameters", *HEADLINE], *values]),
    ]
    differences = [
        [run.name]
        + [
            figure_text(run.differences[key], signed=True) + " !" * _is_clear(run.differences[key])
            for key in HEADLINE
        ]
        for run in compared[1:]
    ]
    if differences:
        parts += [
            "Paired differences. `!` marks an interval that excludes 0. The intervals cover the "
            "choice of images, not of training seeds.",
            markdown_table([[f"Minus {first.name}", *HEADLINE], *differences]),
        ]
    return "\n\n".join(parts)


def write_comparison(compared: Sequence[Compared], out: Path) -> None:
    from fundus_tf.evaluation.plots import plot_curves  # Slow to import.

    present = {path.name for path in out.glob("*")} & _FILES
    if present and not {"comparison.csv", "comparison.md"} <= present:
        raise FundusError(f"{out} has another {', '.join(sorted(present))}. Choose another --out.")
    rows = []
    for run in compared:
        row: dict[str, Any] = {"run": run.name, "parameters": run.parameters}
        for key in run.metrics:
            for column, figure in (
                (key, run.metrics[key]),
                (f"{key}_difference", run.differences[key]),
            ):
                low, high = figure["ci95"]
                row |= {column: figure["value"], f"{column}_low": low, f"{column}_high": high}
        rows.append(row)
    write_csv(out / "comparison.csv", rows)
    write_text(out / "comparison.md", comparison_text(compared) + "\n")
    plot_curves({run.name: run.scores for run in compared}, out)
