"""Scores a model on a data set."""

import statistics
import timeit
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fundus_tf import runtime
from fundus_tf.datasets.audit import Audit
from fundus_tf.datasets.cache import FrameReader, read_frame
from fundus_tf.datasets.provenance import Use, uses
from fundus_tf.datasets.sample import OWN, UNSPLIT, Sample
from fundus_tf.datasets.splits import labelled
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.errors import FundusError, UnusableFile
from fundus_tf.evaluation.model_scores import ModelScores
from fundus_tf.evaluation.report import LATENCY, Report, errors_path, make_report, replacing
from fundus_tf.files import write_json
from fundus_tf.inference.predictor import Predictor
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.discovery import label_check, read_labelled
from fundus_tf.outputs.scores import Scores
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
    options: LabelOptions,
) -> Report:
    description = predictor.description
    asked = list(description.outputs.values())
    outputs, samples = read_labelled(asked, data, description.split.datasets, options)
    targets = [output.target for output in outputs]
    used = uses(description.split, samples, weights)
    own = [use for use, sample in zip(used, samples, strict=True) if sample.dataset == OWN]
    for output in outputs:
        output.require_plain_meaning(samples)
    if any(own) and split is None:
        notice("The model was trained on this set, so only its held-out photographs are scored.")
    samples = [
        replace(sample, split=use or ("test" if sample.split == UNSPLIT else sample.split))
        for sample, use in zip(samples, used, strict=True)
    ]
    audit = cache(
        lambda: Audit.of(samples, description.frame_size, read_frame, label_check(outputs))
    )
    if any(own):
        samples = _without_met_patients(audit().joined(samples), used)
    name, chosen = choose_split(samples, split, observer, *targets)
    if name in ("train", "validation"):  # Duplicates may have moved some, as they did in training.
        name, chosen = choose_split(audit().admitted(samples), name, observer, *targets)
    trained = {sample.image for sample, use in zip(samples, used, strict=True) if use == "train"}
    if seen := sum(sample.image in trained for sample in chosen):
        notice(f"The model was trained on {seen} of these photographs, so the figures flatter it.")
    with replacing(out):
        return evaluate_samples(predictor, outputs, chosen, name, observer, out, read_frame)


def _without_met_patients(samples: Sequence[Sample], used: Sequence[Use]) -> list[Sample]:
    """A new photograph of a patient whom the model met is not held out either."""
    met = {sample.group for sample, use in zip(samples, used, strict=True) if use}
    if count := sum(s.split == "test" and s.group in met for s in samples):
        notice(f"{count} more photograph(s) are of patients it was trained on, and are not tested.")
    return [
        replace(s, split="leaked") if s.split == "test" and s.group in met else s for s in samples
    ]


def choose_split(
    samples: Sequence[Sample], split: str | None, observer: int, *targets: str
) -> tuple[str, list[Sample]]:
    """The labelled samples of `split`. By default the test split, else the validation split."""
    if split not in (None, *SPLITS):
        raise FundusError(f"The split must be one of {', '.join(SPLITS)}, not {split!r}.")
    name = split or "test"
    chosen = labelled(samples, name, observer, *targets)
    if not chosen and not split and (chosen := labelled(samples, "validation", observer, *targets)):
        notice("The test split has no labels, so the figures are those of the validation images.")
        name = "validation"
    if not chosen:
        others = [x for x in SPLITS[:-1] if labelled(samples, x, observer, *targets)]
        hint = f" Try --split {others[0]}." if others else ""
        raise FundusError(f"The {name} split has no labels by observer {observer}.{hint}")
    return name, chosen


def evaluate_samples(
    predictor: Predictor,
    outputs: Sequence[Output],
    samples: Sequence[Sample],
    split: str,
    observer: int,
    out: Path | None,
    frame_of: FrameReader,
) -> Report:
    """`outputs` are the model's own, as they read these samples' labels."""

    def score(sample: Sample) -> dict[str, Scores] | str:
        frame = frame_of(sample.image, predictor.description.frame_size)
        if refusal := predictor.refusal(frame):
            return f"{sample.image}: {refusal}"
        answers, errors = (
            predictor.answers(frame),
            out and errors_path(out, sample.dataset, sample.name),
        )
        return {
            output.name: output.score(answers[output.name], sample, frame.field, observer, errors)
            for output in outputs
            if sample.has_label(output.target, observer)
        }

    protocol = {"split": split, "observer": observer, "parameters": predictor.parameters}
    report = report_on(samples, {x.name: x.protocol() for x in outputs}, score, protocol, out)
    if out and not any(output.is_dense for output in outputs):
        write_json(out / LATENCY, _latency(predictor))
    return report


def report_on(
    samples: Sequence[Sample],
    rules: Mapping[str, Report],
    score: Callable[[Sample], dict[str, Scores] | str],
    protocol: Report,
    out: Path | None,
) -> Report:
    """`score` returns the reason for a photograph that it cannot score, and the rest go on.

    Args:
        rules: For each output, how its answers were decided.
    """

    def score_or_reason(sample: Sample) -> dict[str, Scores] | str:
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
    scores = ModelScores.joined(parts, list(rules))
    protocol = {"task": ", ".join(rules), **protocol} | ({"failed": failed} if failed else {})
    return make_report(scores, protocol, out, rules)


def _latency(predictor: Predictor) -> Report:
    """Of the model alone, on one frame. It is kept apart from the figures, which repeat exactly."""
    frames = np.ones((1, *[predictor.description.frame_size] * 2, 3), "uint8")

    def run() -> None:
        for values in predictor.description.by_name(predictor.forward(frames)).values():
            np.asarray(values)  # Waits for an accelerator.

    times = timeit.repeat(run, number=1, repeat=7)
    return {"milliseconds": 1000 * statistics.median(times), "device": runtime.device_name()}
