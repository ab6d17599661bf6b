"""Sets runs side by side, with paired bootstrap differences from the first."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.errors import FundusError
from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.model_scores import ModelScores, plot_scores
from fundus_tf.evaluation.report import LATENCY, read_evaluation
from fundus_tf.evaluation.tables import figure_text, markdown_table
from fundus_tf.files import NEVER, require_replaceable, write_csv, write_text


@dataclass(frozen=True)
class Compared:
    """One run's figures, and their differences from the first run's. Each has its interval."""

    name: str
    parameters: int | None
    scores: ModelScores
    metrics: dict[str, dict[str, Any]]
    differences: dict[str, dict[str, Any]]
    milliseconds: float | None = None


def compare(runs: Sequence[Path]) -> list[Compared]:
    """Takes run folders or evaluation folders. All must have scored the same labels."""
    if not runs:
        raise FundusError("Name the runs to compare.")
    folders = [run if (run / "metrics.json").exists() else run / "evaluation" for run in runs]
    read = [read_evaluation(folder) for folder in folders]
    first = read[0][1]
    weights = bootstrap_weights(first.groups)
    baseline = first.figures(weights)
    distinct = len({run.name for run in runs}) == len(runs) and all(run.name for run in runs)
    compared = []
    for run, folder, (report, scores) in zip(runs, folders, read, strict=True):
        if report["observer"] != read[0][0]["observer"] or not first.same_labels(scores):
            raise FundusError(
                f"{runs[0]} and {run} were scored on different images or labels, so they cannot "
                "be paired. Score both alike with `fundus-tf evaluate --out`, and compare those."
            )
        figures = baseline if scores is first else scores.figures(weights)
        differences = with_intervals(
            {key: figures[key] - baseline.get(key, np.nan) for key in figures}
        )
        name = run.name if distinct else str(run)
        metrics, latency = with_intervals(figures, scores.support), _milliseconds(folder / LATENCY)
        compared.append(Compared(name, report["parameters"], scores, metrics, differences, latency))
    return compared


def _milliseconds(path: Path) -> float | None:
    return json.loads(path.read_bytes())["milliseconds"] if path.exists() else None


def _is_clear(difference: dict[str, Any]) -> bool:
    low, high = difference["ci95"]
    return low is not None and (low > 0 or high < 0)


def comparison_text(compared: Sequence[Compared]) -> str:
    first = compared[0]
    headline = first.scores.headline
    timed = any(run.milliseconds for run in compared)
    values = [
        [run.name, f"{run.parameters:,}" if run.parameters else ""]
        + [f"{run.milliseconds:.0f}" if run.milliseconds else ""] * timed
        + [figure_text(run.metrics[key]) for key in headline]
        for run in compared
    ]
    parts = [
        f"{len(first.scores.images)} images, with 95% bootstrap intervals over patients.",
        markdown_table([["Run", "Parameters", *["Latency (ms)"] * timed, *headline], *values]),
    ]
    differences = [
        [run.name]
        + [
            figure_text(run.differences[key], signed=True) + " !" * _is_clear(run.differences[key])
            for key in headline
        ]
        for run in compared[1:]
    ]
    if differences:
        parts += [
            "Paired differences. `!` marks an interval that excludes 0. The intervals cover the "
            "choice of images, not of training seeds.",
            markdown_table([[f"Minus {first.name}", *headline], *differences]),
        ]
    return "\n\n".join(parts)


def write_comparison(compared: Sequence[Compared], out: Path) -> None:
    require_replaceable(out / "comparison.csv", "run,parameters,")
    require_replaceable(out / "comparison.md", r"\d+ images, with 95%")
    for path in () if (out / "comparison.csv").exists() else compared[0].scores.plot_files(out):
        require_replaceable(path, NEVER)
    rows = []
    for run in compared:
        row: dict[str, Any] = {"run": run.name, "parameters": run.parameters}
        if any(each.milliseconds for each in compared):
            row["latency_ms"] = run.milliseconds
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
    plot_scores({run.name: run.scores for run in compared}, out)
