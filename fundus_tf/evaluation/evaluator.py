"""Scores a model on a data set, and writes the evaluation folder."""

import json
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.data.cache import cached_frame, read_frame
from fundus_tf.data.catalogue import read_datasets
from fundus_tf.data.datasets import Sample
from fundus_tf.data.field import Frame
from fundus_tf.data.photographs import read_photograph
from fundus_tf.data.splits import labelled
from fundus_tf.data.vessel_labels import read_truth
from fundus_tf.errors import FundusError
from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.vessel_metrics import VesselScores, score_image
from fundus_tf.files import write_csv, write_json, written_aside
from fundus_tf.inference.predictor import Predictor
from fundus_tf.progress import notice, progress_bar
from fundus_tf.threads import map_ahead

Report = dict[str, Any]
SPLITS = ("test", "validation", "train", "all")
_FILES = ("metrics.json", "per_image.csv", "scores.npz", "roc.png", "precision_recall.png")


def evaluate(
    predictor: Predictor, data: Sequence[Path], split: str | None, observer: int, out: Path | None
) -> Report:
    stale = _replaceable_overlays(out) if out else set()
    rule = predictor.description.split
    samples = rule.apply(read_datasets(data, rule.datasets))
    split, chosen = choose_split(samples, split, observer)
    if seen := sum(s.split == "train" and s.dataset in rule.datasets for s in chosen):
        notice(f"The model was trained on {seen} of these photographs, so the figures flatter it.")
    report = evaluate_samples(predictor, chosen, split, observer, out, read_frame)
    if out:
        for path in stale - {_overlay_path(out, s.dataset, s.name) for s in chosen}:
            path.unlink(missing_ok=True)
    return report


def _overlay_path(out: Path, dataset: str, name: str) -> Path:
    return out / "errors" / Path(f"{dataset}_{name}.png").name


def _replaceable_overlays(out: Path) -> set[Path]:
    """Those of an earlier evaluation in `out`. Only such an evaluation may be written over."""
    if (out.absolute().parent / "recipe.json").exists() and out.name == "evaluation":
        raise FundusError(f"{out} is a run's own evaluation. Choose another --out.")
    present = [name for name in _FILES if (out / name).exists()]
    if not present:
        return set()
    try:
        _, earlier = read_evaluation(out)
    except FundusError:
        raise FundusError(f"{out} has another {present[0]}. Choose another --out.") from None
    return {
        _overlay_path(out, *image) for image in zip(earlier.datasets, earlier.names, strict=True)
    }


def choose_split(
    samples: Sequence[Sample], split: str | None, observer: int
) -> tuple[str, list[Sample]]:
    """The labelled samples of `split`. By default the test split, else the validation split."""
    if split not in (None, *SPLITS):
        raise FundusError(f"The split must be one of {', '.join(SPLITS)}, not {split!r}.")
    name = split or "test"
    chosen = labelled(samples, name, observer)
    if not chosen and not split and (chosen := labelled(samples, "validation", observer)):
        notice("The test split has no labels, so the figures are those of the validation images.")
        name = "validation"
    if not chosen:
        others = [
            other
            for other in SPLITS[:3]
            if any(s.split == other and observer in s.masks for s in samples)
        ]
        hint = f" Try --split {others[0]}." if others else ""
        raise FundusError(f"The {name} split has no labels by observer {observer}.{hint}")
    return name, chosen


def check_readable(samples: Sequence[Sample], frame_size: int) -> None:
    for sample in samples:
        read_truth(sample, cached_frame(sample.image, frame_size).field)


def evaluate_samples(
    predictor: Predictor,
    samples: Sequence[Sample],
    split: str,
    observer: int,
    out: Path | None,
    frame_of: Callable[[Path, int], Frame],
) -> Report:
    def score(sample: Sample) -> VesselScores:
        frame = frame_of(sample.image, predictor.description.frame_size)
        truth = read_truth(sample, frame.field, observer)
        found = predictor.answer(frame)
        mask = found.mask()
        if out:
            from fundus_tf.evaluation.plots import write_error_overlay

            path = _overlay_path(out, sample.dataset, sample.name)
            write_error_overlay(path, read_photograph(sample.image).pixels, mask, truth)
        return score_image(
            sample.dataset, sample.name, sample.group, found.probability(), mask, truth
        )

    parts = []
    with progress_bar("Scoring", len(samples)) as advance:
        for part in map_ahead(score, samples):
            parts.append(part)
            advance()
    protocol = {
        "split": split,
        "observer": observer,
        "threshold": predictor.description.threshold,
        "parameters": predictor.parameters,
    }
    return _report(VesselScores.joined(parts), protocol, out)


def pool(folds: Sequence[Path], out: Path) -> None:
    """Writes one evaluation of all folds' images, each as scored by its own fold's model."""
    reports, scores = zip(*map(read_evaluation, folds), strict=True)
    protocol = {key: reports[0][key] for key in ("split", "observer", "parameters")}
    _report(VesselScores.joined(list(scores)), protocol | {"folds": len(folds)}, out)


def read_evaluation(folder: Path) -> tuple[Report, VesselScores]:
    try:
        report = json.loads((folder / "metrics.json").read_bytes())
        return report, VesselScores.load(folder / "scores.npz")
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile):
        raise FundusError(
            f"{folder} holds no whole evaluation (metrics.json and scores.npz)."
        ) from None


def _report(scores: VesselScores, protocol: Report, out: Path | None) -> Report:
    datasets = list(dict.fromkeys(scores.datasets.tolist()))
    report = {
        "n": len(scores.names),
        "datasets": datasets,
        **protocol,
        "metrics": with_intervals(scores.figures(bootstrap_weights(scores.groups.tolist()))),
    }
    if protocol["split"] == "validation":
        report["note"] = (
            "These are validation images, not the test set. The checkpoint and threshold were "
            "chosen on them, so the figures are optimistic."
        )
    if out:
        from fundus_tf.evaluation.plots import plot_curves  # Slow to import.

        each = scores.figures(np.eye(len(scores.names)))
        rows = (
            {"dataset": dataset, "image": name} | {key: round(each[key][index], 6) for key in each}
            for index, (dataset, name) in enumerate(zip(scores.datasets, scores.names, strict=True))
        )
        write_csv(out / "per_image.csv", rows)
        plot_curves({f"{' + '.join(datasets)}, {protocol['split']}": scores}, out)
        with written_aside(out / "scores.npz") as draft:
            scores.save(draft)
        write_json(out / "metrics.json", report)
    return report
