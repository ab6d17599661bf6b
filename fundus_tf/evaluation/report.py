"""The content of `metrics.json`, and the evaluation folder that holds it."""

import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fundus_tf.errors import FundusError
from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.model_scores import ModelScores, plot_scores
from fundus_tf.files import (
    NEVER,
    is_ours,
    require_replaceable,
    write_csv,
    write_json,
    written_aside,
)
from fundus_tf.outputs.kinds import KINDS

Report = dict[str, Any]
LATENCY = "latency.json"
PLOTS = sorted({name for kind in KINDS.values() for name in kind.scores_type.PLOTS})
_FILES = ("metrics.json", "per_image.csv", "scores.npz", LATENCY)


def errors_path(out: Path, dataset: str, name: str) -> Path:
    return out / "errors" / f"{dataset}_{name}.png".replace("/", "_")


def make_report(
    scores: ModelScores, protocol: Report, out: Path | None, rules: Mapping[str, Report]
) -> Report:
    """`rules` are each output's own part of the protocol."""
    datasets = scores.datasets
    report = {"n": len(scores.images), "datasets": datasets, **protocol, **_summary(scores, rules)}
    if len(datasets) > 1:
        parts = {name: scores.of_dataset(name) for name in datasets}
        report["by_dataset"] = {
            k: {"n": len(v.images), **_summary(v, {})} for k, v in parts.items()
        }
    if protocol["split"] == "validation":
        report["note"] = (
            "These are validation images, not the test set. The checkpoint, calibration and "
            "thresholds were chosen on them, so the figures are optimistic."
        )
    if out:
        for path in () if (out / "metrics.json").exists() else scores.plot_files(out):
            require_replaceable(path, NEVER)
        header, rows = scores.rows()
        write_csv(out / "per_image.csv", rows, header)
        plot_scores({f"{' + '.join(datasets)}, {protocol['split']}": scores}, out)
        with written_aside(out / "scores.npz") as draft:
            scores.save(draft)
        write_json(out / "metrics.json", report)
    return report


def _summary(scores: ModelScores, rules: Mapping[str, Report]) -> Report:
    """A single output's facts stand beside the figures, and those of several under `outputs`."""
    metrics = with_intervals(scores.figures(bootstrap_weights(scores.groups)), scores.support)
    facts = {name: rules.get(name, {}) | own for name, own in scores.facts().items()}
    if len(scores.shown) == 1:
        return {**facts.popitem()[1], "metrics": metrics}
    for name, own in facts.items():
        own["n"] = len(scores.parts[name].names)
        own["renamed"] = {k: shown for k, shown in scores.shown[name].items() if k != shown}
    return {"outputs": facts, "metrics": metrics}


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
    # Format 1 did not name its one output, and a run may have folds of both formats.
    names = list(scores[-1].parts)
    parts = [dict(zip(names, each.parts.values(), strict=True)) for each in scores]
    make_report(ModelScores.joined(parts, names), protocol | {"folds": len(folds)}, out, {})


def read_evaluation(folder: Path) -> tuple[Report, ModelScores]:
    try:
        report = json.loads((folder / "metrics.json").read_bytes())
        return report, ModelScores.load(folder / "scores.npz")
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile):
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
    present = [out / name for name in (*_FILES, *PLOTS) if (out / name).exists()]
    if not present:
        return []
    if not is_ours(out / "metrics.json", r'\{\s*"n": \d+,\s*"datasets"'):
        require_replaceable(present[0], NEVER)
    _, earlier = read_evaluation(out)
    pictures = [*earlier.plot_files(out), *(errors_path(out, *image) for image in earlier.images)]
    return list({*present, *(path for path in pictures if path.exists())})
