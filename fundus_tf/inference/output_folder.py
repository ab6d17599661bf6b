"""Writes `predict`'s folder: `predictions.csv`, and each photograph's pictures."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from fundus_tf.datasets.targets import CLASSES
from fundus_tf.files import path_cell, require_replaceable, write_csv
from fundus_tf.images.finding import find_photographs
from fundus_tf.images.photographs import Photograph
from fundus_tf.inference.classes import Classes
from fundus_tf.inference.pictures import write_picture
from fundus_tf.inference.predictor import Examined, Prediction
from fundus_tf.inference.result_names import ENDINGS, ResultNames
from fundus_tf.progress import progress_bar
from fundus_tf.threads import map_ahead

TABLE = "predictions.csv"
_COLUMNS = ["image", "status", "detail"]
_ANSWER = "|".join(["label", "refer", "boxes", *ENDINGS, r'p_[^,\n]*|"p_(?:[^"]|"")*"'])
_HEADER = rf"{','.join(_COLUMNS)}(,({_ANSWER}))*(\n|$)"
Row = dict[str, str]


def answer_columns(classes: Sequence[str] | None, probability: bool) -> list[str]:
    """The columns of a classifier, or with no `classes` of a vessel model."""
    if classes:
        referral = ["p_referable", "refer"] if tuple(classes) == CLASSES["dr"] else []
        return ["label", *(f"p_{name}" for name in classes), *referral]
    return ["mask", "overlay", "probability"] if probability else ["mask", "overlay"]


def write_predictions(
    examine_all: Callable[[Sequence[Path]], Iterator[Examined]],
    paths: Sequence[Path],
    out: Path,
    probability: bool,
    columns: Sequence[str],
) -> list[Row]:
    """Returns the table's rows. If interrupted, it leaves an earlier table or the finished rows.

    Args:
        columns: Those that the table has even if no photograph gets an answer.
    """
    out.mkdir(parents=True, exist_ok=True)
    require_replaceable(out / TABLE, _HEADER)
    names = ResultNames(out)
    own = names.files()
    images = [
        image
        for path in paths
        for image in find_photographs(path)
        if image == path or image.resolve() not in own
    ]

    def process(job: tuple[Path, str, Examined]) -> Row:
        image, stem, (result, photograph) = job
        row = {"image": path_cell(image), "status": result.status, "detail": result.detail}
        if isinstance(result.answer, Classes):
            row |= _class_cells(result.answer)
        for kind, pixels in _pictures(result, photograph, probability):
            row[kind] = path_cell(Path(stem + ENDINGS[kind]))
            write_picture(out / row[kind], pixels)
        return row

    rows = []
    jobs = zip(images, names.assign(images), examine_all(images), strict=True)
    try:
        with progress_bar("Predicting", len(images)) as advance:
            for row in map_ahead(process, jobs):
                rows.append(row)
                advance()
    finally:
        if len(rows) == len(images) or not (out / TABLE).exists():
            header = dict.fromkeys([*_COLUMNS, *columns, *(key for row in rows for key in row)])
            write_csv(out / TABLE, rows, list(header))
    return rows


def _class_cells(answer: Classes) -> Row:
    cells = {f"p_{name}": f"{p:.6f}" for name, p in answer.probabilities.items()}
    if answer.p_referable is not None:
        cells["p_referable"] = f"{answer.p_referable:.6f}"
    if answer.refer is not None:
        cells["refer"] = str(int(answer.refer))
    if answer.explanation and (boxes := answer.explanation.boxes()):
        cells["boxes"] = " | ".join(" ".join(map(str, box)) for box in boxes)
    return {"label": answer.label, **cells}


def _pictures(
    result: Prediction, photograph: Photograph | None, probability: bool
) -> Iterator[tuple[str, np.ndarray]]:
    if not (result.answer and photograph):
        return
    if not isinstance(result.answer, Classes):
        yield "mask", result.answer.mask()
        yield "overlay", result.answer.overlay(photograph.pixels)
        if probability:
            yield "probability", cv2.convertScaleAbs(result.answer.probability(), alpha=255)
    elif result.explanation:
        yield from result.explanation.pictures(photograph.pixels).items()
