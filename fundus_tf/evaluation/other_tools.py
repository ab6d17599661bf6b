"""Scores what another tool predicted, on the same images and by the same rules as our models."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PureWindowsPath
from typing import Generic, TypeVar

import numpy as np

from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.catalogue import list_data, read_datasets, recognise
from fundus_tf.datasets.classes import find_classes, require_plain_grades, spelled_as
from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import NameIndex, folded
from fundus_tf.datasets.files.tables import Row, column_key
from fundus_tf.datasets.own_labels import usual_columns
from fundus_tf.datasets.sample import OWN, Sample, naming
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import (
    CLASSES,
    FOLDER_LABEL,
    LOWEST_POSITIVE_GRADE,
    LabelOptions,
    binary_labels,
)
from fundus_tf.errors import FundusError
from fundus_tf.evaluation.evaluator import choose_split, report_on
from fundus_tf.evaluation.report import Report, errors_path, replacing
from fundus_tf.images.finding import bare_stem
from fundus_tf.images.masks import read_map
from fundus_tf.outputs.classes import ClassAnswer, Classes
from fundus_tf.outputs.discovery import read_labelled
from fundus_tf.outputs.mask_answers import MaskAnswer
from fundus_tf.outputs.masks import Masks
from fundus_tf.outputs.scores import Scores
from fundus_tf.progress import notice

Answer = TypeVar("Answer")
_MAP_ENDING = r"[ _.-](vessels?|probability|prob|mask|pred(iction)?|seg(mentation)?|out(put)?)$"


class _Answers(Generic[Answer]):
    """Finds a photograph's answer by its stem, and among files of one name by its folders."""

    def __init__(self, named: Sequence[tuple[PurePath, Answer]], samples: Sequence[Sample]) -> None:
        self.by_name: dict[PurePath, Answer] = {}
        for path, answer in named:
            if self.by_name.setdefault(path, answer) != answer:
                raise FundusError(f"There are two predictions for {path.as_posix()}.")
        self.names = NameIndex(self.by_name)
        self.samples = {sample.image.absolute(): sample for sample in samples}
        self.images = NameIndex(self.samples)

    def of(self, sample: Sample) -> Answer | None:
        image = sample.image.absolute()
        # A prediction that fits another file of this name better is that one's.
        found = [name for name in self.names.like(image) if image in self.images.like(name)]
        if len(found) > 1:
            one, other = (path.as_posix() for path in found[:2])
            raise FundusError(f"The prediction for {sample.image} may be {one} or {other}.")
        if not found:
            return None
        if sum(self.samples[x].split == sample.split for x in self.images.like(found[0])) > 1:
            raise FundusError(f"{found[0].as_posix()} fits several photographs. Give its folder.")
        return self.by_name[found[0]]


@dataclass(frozen=True)
class _GivenMask(MaskAnswer):
    given: np.ndarray
    probabilities: np.ndarray

    def mask_of(self, name: str, shape: tuple[int, int] | None = None) -> np.ndarray:
        return self.given

    def probability_of(self, name: str) -> np.ndarray:
        return self.probabilities


def evaluate_predictions(
    predictions: Path,
    data: Sequence[Path],
    split: str | None,
    observer: int,
    out: Path | None,
    options: LabelOptions,
) -> Report:
    """`predictions` holds a table of classes, or a vessel map for each photograph."""
    listing = list_data(predictions)
    rows = list(listing.rows(columns.IMAGE))
    if (
        rows
        and "detail" in rows[0]
        and "status" in rows[0]
        and not rows[0].has_any(("mask", "label"))
    ):
        raise FundusError(
            "--predictions scores one mask or one set of classes. For others, use --weights."
        )
    targets = _targets(data, options)
    with replacing(out):
        if not targets:
            return _vessels(listing, rows, data, split, observer, out)
        if not rows:
            raise FundusError(f"{predictions} holds no table with an image column.")
        return _classes(rows, targets, data, split, out, options)


def _targets(data: Sequence[Path], options: LabelOptions) -> list[str]:
    """What the first data set has class labels for."""
    sets = recognise(list_data(data[0], (), list(options.columns) or None)) if data else {}
    if OWN in sets:
        return [FOLDER_LABEL] if usual_columns(sets[OWN], options) else []
    return list(dict.fromkeys(t for samples in sets.values() for s in samples for t in s.labels))


def _image_of(row: Row) -> PurePath:
    return PureWindowsPath(row.first_of(columns.IMAGE))


def _vessels(
    listing: Listing,
    rows: Sequence[Row],
    data: Sequence[Path],
    split: str | None,
    observer: int,
    out: Path | None,
) -> Report:
    named: list[tuple[PurePath, tuple[Path, Path]]] = [
        (
            _image_of(r),
            (r.table.parent / r["mask"], r.table.parent / (r["probability"] or r["mask"])),
        )
        for r in rows
        if r["mask"]
    ] or [
        (
            path.with_name(re.sub(_MAP_ENDING, "", bare_stem(path), flags=re.I) + ".png"),
            (path, path),
        )
        for path in listing.pictures
    ]
    (output,), samples = read_labelled([Masks()], data, (), LabelOptions())
    samples = SplitRule().apply(samples)
    answers = _Answers(named, samples)
    name, chosen = choose_split(samples, split, observer)

    def score(sample: Sample) -> dict[str, Scores] | str:
        if not (paths := answers.of(sample)):
            return f"{sample.image}: no prediction of this name."
        field = read_frame(sample.image, 256).field
        maps = {path: _map(sample, path, field.shape) for path in set(paths)}
        mask, probability = (maps[path] for path in paths)
        answer = _GivenMask(output.classes[1:], (0.5,), mask > 0.5, probability)
        errors = out and errors_path(out, sample.dataset, sample.name)
        return {output.name: output.score(answer, sample, field, observer, errors)}

    protocol = {"split": name, "observer": observer, "parameters": None}
    return report_on(chosen, {output.name: {}}, score, protocol, out)


def _map(sample: Sample, path: Path, shape: tuple[int, int]) -> np.ndarray:
    with naming(path):
        return sample.of_its_size(read_map(path), path, shape)


def _classes(
    rows: Sequence[Row],
    targets: Sequence[str],
    data: Sequence[Path],
    split: str | None,
    out: Path | None,
    options: LabelOptions,
) -> Report:
    rows = [row for row in rows if row["status"] in ("", "ok")]
    task, predicted = _asked_target(rows, targets), _predicted_labels(rows)
    # Answers of 0 and 1 alone are more likely the data's own two classes.
    gives_grades = task == "dr" and (
        predicted - {"0", "1"} or any("p_4" in row for row in rows[:1])
    )
    # Any other answers are in the data's own words, so they stand for the same.
    meanings = {} if gives_grades else options.relabel
    if gives_grades:
        classes = CLASSES["dr"]
        (found,), samples = read_labelled([Classes(task, classes)], data, (), options)
        target = found.target
    else:
        target, samples = task, _answering(task, read_datasets(data, (), task, options=options))
        classes = find_classes(samples, task, {meanings.get(folded(x), x) for x in predicted})
        samples = spelled_as(classes, samples, target)
    if classes == CLASSES["dr"]:
        require_plain_grades(samples, target)
        if not gives_grades and predicted == {"0", "1"}:
            raise FundusError(
                "The data have five grades, and the predictions only 0 and 1. If those mean no and "
                "yes, write them as not_referable and referable, or as normal and dr."
            )
    output = Classes(task, classes, scored_on=None if target == task else target)
    samples = SplitRule().apply(samples)
    name, chosen = choose_split(samples, split, 1, target)
    named = [(_image_of(r), (_probabilities(r, classes, meanings), _refers(r))) for r in rows]
    answers = _Answers(named, samples)
    if all(max(p) == 1 for p, _ in answers.by_name.values()):
        column = _answer_column(rows[0]) if rows else ""
        notice(f"Scoring the column {column}. With no probabilities, areas and ece say little.")

    def score(sample: Sample) -> dict[str, Scores] | str:
        if not (given := answers.of(sample)):
            return f"{sample.image}: no prediction of this name."
        answer = ClassAnswer(classes, np.array(given[0]), given[1])
        return {target: output.score(answer, sample)}

    return report_on(
        chosen, {target: {}}, score, {"split": name, "observer": 1, "parameters": None}, out
    )


def _answering(task: str, samples: list[Sample]) -> list[Sample]:
    """Own grades also answer a question of yes or no."""
    labels = {sample.labels[task] for sample in samples}
    if task not in LOWEST_POSITIVE_GRADE or not labels <= set(CLASSES["dr"]):
        return samples
    require_plain_grades(samples, task)
    return [replace(s, labels=binary_labels(int(s.labels[task]))) for s in samples]


def _refers(row: Row) -> bool | None:
    return bool(row.whole_number("refer", range(2))) if row["refer"] else None


def _answer_column(row: Row) -> str:
    """Beside a column of predictions, `label` is the truth."""
    predicted = [
        key for key in row.cells if "pred" in key and not re.search("prob|conf|score", key)
    ]
    return next((column for column in (*predicted, *columns.LABEL) if column in row), "label")


def _predicted_labels(rows: Sequence[Row]) -> set[str]:
    return {row[_answer_column(row)] for row in rows} - {""}


def _asked_target(rows: Sequence[Row], targets: Sequence[str]) -> str:
    """Of the questions that the data have labels for, the one that the table answers."""
    predicted = set(map(folded, _predicted_labels(rows)))
    for target in (t for t in (*targets, *CLASSES) if t in CLASSES):
        has_columns = all(f"p_{name}" in row for row in rows[:1] for name in CLASSES[target])
        if has_columns or (predicted and predicted <= set(CLASSES[target])):
            return target
    return next((target for target in targets if target in CLASSES), "disease")


def _probabilities(
    row: Row, classes: Sequence[str], meanings: Mapping[str, str]
) -> tuple[float, ...]:
    renamed = {meaning: label for label, meaning in meanings.items() if f"p_{label}" in row}
    wanted = [f"p_{renamed.get(name, name)}" for name in classes]
    if not any(column in row for column in wanted):
        label = folded(row[_answer_column(row)])
        label = folded(meanings.get(label, label))
        if label not in map(folded, classes):
            raise row.error(f"it needs {', '.join(wanted)}, or one of those classes as its label")
        return tuple(float(folded(name) == label) for name in classes)
    if len(set(map(column_key, wanted))) < len(wanted):
        raise row.error("two classes differ only in punctuation, so their columns look the same")
    try:
        p = np.array([float(row[column].replace(",", ".")) for column in wanted])
    except ValueError:
        raise row.error(f"each of {', '.join(wanted)} must be a number") from None
    if not (p.min() >= 0 and abs(p.sum() - 1) < 0.02):
        raise row.error(f"{', '.join(wanted)} must be probabilities that add up to 1")
    return tuple(p / p.sum())
