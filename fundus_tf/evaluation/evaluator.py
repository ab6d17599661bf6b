"""Scores a model on a data set."""

import statistics
import timeit
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fundus_tf import runtime
from fundus_tf.datasets.audit import Audit
from fundus_tf.datasets.cache import FrameReader, read_frame
from fundus_tf.datasets.catalogue import Relabel, read_datasets
from fundus_tf.datasets.classes import require_plain_grades, spelled_as
from fundus_tf.datasets.provenance import Use, uses
from fundus_tf.datasets.sample import OWN, UNSPLIT, Sample
from fundus_tf.datasets.splits import labelled
from fundus_tf.datasets.targets import CLASSES, LOWEST_POSITIVE_GRADE, VESSELS
from fundus_tf.errors import FundusError, UnusableFile
from fundus_tf.evaluation.class_metrics import score_answer
from fundus_tf.evaluation.report import LATENCY, Report, make_report, replacing
from fundus_tf.evaluation.scores import Scores
from fundus_tf.evaluation.vessel_scoring import score_vessels
from fundus_tf.files import write_json
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.vessels import Vessels
from fundus_tf.progress import notice, progress_bar
from fundus_tf.threads import map_ahead

SPLITS = ("test", "validation", "train", "all")


def evaluate(
    predictor: Predictor,
    weights: Path,
    data: Sequence[Path],
    split: str | None,
    observer: int,
    out: Path | None,
    relabel: Relabel = None,
) -> Report:
    description = predictor.description
    target, samples = read_for(
        description.task, description.classes, data, relabel, description.split.datasets
    )
    used = uses(description.split, samples, weights)
    own = [use for use, sample in zip(used, samples, strict=True) if sample.dataset == OWN]
    if description.is_grader:
        require_plain_grades(samples, target)
    if any(own) and split is None:
        notice("The model was trained on this set, so only its held-out photographs are scored.")
    samples = [
        replace(sample, split=use or ("test" if sample.split == UNSPLIT else sample.split))
        for sample, use in zip(samples, used, strict=True)
    ]
    audit = cache(lambda: Audit.of(samples, description.frame_size, read_frame))
    if any(own):
        samples = _without_met_patients(audit().joined(samples), used)
    name, chosen = choose_split(samples, split, observer, target)
    if name in ("train", "validation"):  # Duplicates may have moved some, as they did in training.
        name, chosen = choose_split(audit().admitted(samples), name, observer, target)
    trained = {sample.image for sample, use in zip(samples, used, strict=True) if use == "train"}
    if seen := sum(sample.image in trained for sample in chosen):
        notice(f"The model was trained on {seen} of these photographs, so the figures flatter it.")
    with replacing(out):
        return evaluate_samples(predictor, chosen, name, observer, out, read_frame, target)


def read_for(
    task: str,
    classes: tuple[str, ...],
    data: Sequence[Path],
    relabel: Relabel,
    expected: Sequence[str] = (),
) -> tuple[str, list[Sample]]:
    """The question that a model and the data's labels have in common, and the samples."""
    targets = [task, *LOWEST_POSITIVE_GRADE] if classes == CLASSES["dr"] else [task]
    samples = read_datasets(data, expected, *targets, relabel=relabel)
    if task == VESSELS:
        return task, samples
    if not (shared := [t for t in targets if all(sample.has_label(t) for sample in samples)]):
        raise FundusError("These sets answer different questions. Score them one at a time.")
    target = shared[0]
    return target, spelled_as(classes if target == task else CLASSES[target], samples, target)


def _without_met_patients(samples: Sequence[Sample], used: Sequence[Use]) -> list[Sample]:
    """A new photograph of a patient whom the model met is not held out either."""
    met = {sample.group for sample, use in zip(samples, used, strict=True) if use}
    if count := sum(s.split == "test" and s.group in met for s in samples):
        notice(f"{count} more photograph(s) are of patients it was trained on, and are not tested.")
    return [
        replace(s, split="leaked") if s.split == "test" and s.group in met else s for s in samples
    ]


def choose_split(
    samples: Sequence[Sample], split: str | None, observer: int, target: str = VESSELS
) -> tuple[str, list[Sample]]:
    """The labelled samples of `split`. By default the test split, else the validation split."""
    if split not in (None, *SPLITS):
        raise FundusError(f"The split must be one of {', '.join(SPLITS)}, not {split!r}.")
    name = split or "test"
    chosen = labelled(samples, name, observer, target)
    if not chosen and not split and (chosen := labelled(samples, "validation", observer, target)):
        notice("The test split has no labels, so the figures are those of the validation images.")
        name = "validation"
    if not chosen:
        others = [s.split for s in samples if s.split in SPLITS and s.has_label(target, observer)]
        hint = f" Try --split {min(others, key=SPLITS.index)}." if others else ""
        raise FundusError(f"The {name} split has no labels by observer {observer}.{hint}")
    return name, chosen


def evaluate_samples(
    predictor: Predictor,
    samples: Sequence[Sample],
    split: str,
    observer: int,
    out: Path | None,
    frame_of: FrameReader,
    target: str,
) -> Report:
    description = predictor.description

    def score(sample: Sample) -> Scores | str:
        frame = frame_of(sample.image, description.frame_size)
        if refusal := predictor.refusal(frame):
            return f"{sample.image}: {refusal}"
        found = predictor.answer(frame)
        if isinstance(found, Vessels):
            return score_vessels(
                sample, frame.field, found.probability(), found.mask(), observer, out
            )
        return score_answer(sample, target, found, description.positive)

    protocol: Report = {"task": target, "split": split, "observer": observer}
    if description.is_grader and target != "any_dr":
        protocol["referral_threshold"] = description.applied_threshold
    if description.is_vessels:
        protocol["threshold"] = description.threshold
    report = report_on(samples, score, protocol | {"parameters": predictor.parameters}, out)
    if out and not description.is_vessels:
        write_json(out / LATENCY, _latency(predictor))
    return report


def report_on(
    samples: Sequence[Sample],
    score: Callable[[Sample], Scores | str],
    protocol: Report,
    out: Path | None,
) -> Report:
    """`score` returns the reason for a photograph that it cannot score, and the rest go on."""

    def score_or_reason(sample: Sample) -> Scores | str:
        try:
            return score(sample)
        except UnusableFile as error:
            return str(error)

    parts, failed = [], []
    with progress_bar("Scoring", len(samples)) as advance:
        for sample, part in zip(samples, map_ahead(score_or_reason, samples), strict=True):
            if isinstance(part, str):
                notice(part)
                failed.append(f"{sample.dataset}/{sample.name}")
            else:
                parts.append(part)
            advance()
    if not parts:
        raise FundusError(f"None of the {len(samples)} photographs could be scored.")
    return make_report(Scores.joined(parts), protocol | ({"failed": failed} if failed else {}), out)


def _latency(predictor: Predictor) -> Report:
    """Of the model alone, on one frame. It is kept apart from the figures, which repeat exactly."""
    frames = np.ones((1, *[predictor.description.frame_size] * 2, 3), "uint8")
    times = timeit.repeat(lambda: np.asarray(predictor.forward(frames)), number=1, repeat=7)
    return {"milliseconds": 1000 * statistics.median(times), "device": runtime.device_name()}
