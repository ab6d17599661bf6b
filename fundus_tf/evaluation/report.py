"""The content of `metrics.json`, and the evaluation folder that holds it."""

import json
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.errors import FundusError
from fundus_tf.evaluation.class_metrics import ClassScores
from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.scores import Scores
from fundus_tf.evaluation.vessel_metrics import VesselScores
from fundus_tf.evaluation.vessel_scoring import error_overlay_path
from fundus_tf.files import (
    NEVER,
    is_ours,
    require_replaceable,
    write_csv,
    write_json,
    written_aside,
)

Report = dict[str, Any]
LATENCY = "latency.json"
PLOTS = ("roc.png", "precision_recall.png", "confusion.png", "reliability.png")
_FILES = ("metrics.json", "per_image.csv", "scores.npz", LATENCY, *PLOTS)


def make_report(scores: Scores, protocol: Report, out: Path | None) -> Report:
    datasets = list(dict.fromkeys(scores.datasets.tolist()))
    report = {"n": len(scores.names), "datasets": datasets, **protocol, **_summary(scores)}
    if len(datasets) > 1:
        parts = {name: scores.only(scores.datasets == name) for name in datasets}
        report["by_dataset"] = {k: {"n": len(v.names), **_summary(v)} for k, v in parts.items()}
    if protocol["split"] == "validation":
        chosen = "threshold" if isinstance(scores, VesselScores) else "calibration"
        report["note"] = (
            f"These are validation images, not the test set. The checkpoint and {chosen} were "
            "chosen on them, so the figures are optimistic."
        )
    if out:
        from fundus_tf.evaluation.plots import plot_scores  # Slow to import.

        write_csv(out / "per_image.csv", scores.rows())
        plot_scores({f"{' + '.join(datasets)}, {protocol['split']}": scores}, out)
        with written_aside(out / "scores.npz") as draft:
            scores.save(draft)
        write_json(out / "metrics.json", report)
    return report


def _summary(scores: Scores) -> Report:
    metrics = with_intervals(
        scores.figures(bootstrap_weights(scores.groups.tolist())), scores.support
    )
    return {**scores.facts(), "metrics": metrics}


def pool(folds: Sequence[Path], out: Path) -> None:
    """Writes one evaluation of all folds' images, each as scored by its own fold's model."""
    reports, scores = zip(*map(read_evaluation, folds), strict=True)
    protocol = {
        key: reports[0][key]
        for key in ("task", "split", "observer", "parameters")
        if key in reports[0]
    }
    if failed := [name for report in reports for name in report.get("failed", ())]:
        protocol["failed"] = failed
    make_report(Scores.joined(scores), protocol | {"folds": len(folds)}, out)


def read_evaluation(folder: Path) -> tuple[Report, Scores]:
    try:
        report = json.loads((folder / "metrics.json").read_bytes())
        with np.load(folder / "scores.npz") as stored:
            return report, (ClassScores if "classes" in stored else VesselScores)(**stored)
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile):
        raise FundusError(
            f"{folder} holds no whole evaluation (metrics.json and scores.npz)."
        ) from None


@contextmanager
def replacing(out: Path | None) -> Iterator[None]:
    """Once a new evaluation is written to `out`, removes what is left of an earlier one."""
    earlier = {path: path.stat() for path in (_replaceable_files(out) if out else ())}
    yield
    for path, status in earlier.items():
        if path.stat().st_mtime_ns == status.st_mtime_ns and path.stat().st_ino == status.st_ino:
            path.unlink()


def _replaceable_files(out: Path) -> list[Path]:
    """Those of an earlier evaluation in `out`. Only such an evaluation may be written over."""
    if (out.absolute().parent / "recipe.json").exists() and out.name == "evaluation":
        raise FundusError(f"{out} is a run's own evaluation. Choose another --out.")
    present = [out / name for name in _FILES if (out / name).exists()]
    if not present:
        return []
    if not is_ours(out / "metrics.json", r'\{\s*"n": \d+,\s*"datasets"'):
        require_replaceable(present[0], NEVER)
    _, earlier = read_evaluation(out)
    images = zip(earlier.datasets, earlier.names, strict=True)
    overlays = [error_overlay_path(out, *image) for image in images]
    return present + [path for path in overlays if path.exists()]
