"""Writes `predict`'s folder: `predictions.csv`, and each photograph's pictures."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.description import Description
from fundus_tf.files import path_cell, require_replaceable, write_csv
from fundus_tf.images.finding import find_photographs
from fundus_tf.inference.pictures import write_picture
from fundus_tf.inference.predictor import Examined, Prediction
from fundus_tf.inference.result_names import ENDINGS, ResultNames
from fundus_tf.outputs.mask_answers import at_overlay_size
from fundus_tf.progress import progress_bar
from fundus_tf.threads import map_ahead

TABLE = "predictions.csv"
_COLUMNS = ["image", "status", "detail"]
Row = dict[str, Any]


def _header_of(columns: Iterable[str]) -> str:
    """A table with no other columns than these, and than those that format 1 had."""
    names = "|".join(
        re.escape(name.replace('"', '""'))
        for name in ("label", "refer", "boxes", *ENDINGS, *columns)
    )
    return rf"""{",".join(_COLUMNS)}(,("?'?({names})"?|p_[^,\n]*|"p_(?:[^"]|"")*"))*(\n|$)"""


def write_predictions(
    examine_all: Callable[[Sequence[Path]], Iterator[Examined]],
    description: Description,
    paths: Sequence[Path],
    out: Path,
    probability: bool,
) -> list[Row]:
    """Returns the table's rows. If interrupted, it leaves an earlier table or the finished rows."""
    out.mkdir(parents=True, exist_ok=True)
    names, outputs, shown = ResultNames(out), description.outputs, description.columns()
    require_replaceable(out / TABLE, _header_of(names.columns))
    plain, asked = (
        [shown[name][column] for name, output in outputs.items() for column in output.columns(more)]
        for more in (False, probability)
    )
    has_overlay = any(output.is_dense for output in outputs.values())
    columns = [*plain, *(["overlay"] if has_overlay else []), *asked]
    endings = ENDINGS | {
        shown[name][column]: ending
        for name, output in outputs.items()
        for column, ending in output.endings().items()
    }
    names.adopt(columns, endings.values())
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
        pictures: dict[str, np.ndarray] = {}
        for name, answer in result.answers.items():
            row |= {shown[name][column]: cell for column, cell in answer.cells().items()}
            pictures |= {shown[name][k]: x for k, x in answer.pictures(probability).items()}
        if photograph and result.answers and has_overlay:
            pictures["overlay"] = _overlay(result, photograph.pixels)
        if photograph and result.explanation:
            pictures |= result.explanation.pictures(photograph.pixels)
            if boxes := result.explanation.boxes():
                row["boxes"] = " | ".join(" ".join(map(str, box)) for box in boxes)
        for column, pixels in pictures.items():
            row[column] = path_cell(Path(stem + endings[column]))
            write_picture(out / row[column], pixels)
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


def _overlay(result: Prediction, pixels: np.ndarray) -> np.ndarray:
    picture = at_overlay_size(pixels)
    for answer in result.answers.values():
        picture = answer.drawn_on(picture)
    return picture
