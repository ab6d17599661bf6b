"""Writes `predict`'s folder: `predictions.csv`, and each photograph's mask and overlay."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from fundus_tf.data.photographs import find_photographs
from fundus_tf.errors import FundusError
from fundus_tf.files import FORMULA_STARTS, write_csv, written_aside
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.result_names import ENDINGS, ResultNames
from fundus_tf.progress import progress_bar
from fundus_tf.threads import map_ahead

TABLE = "predictions.csv"
_COLUMNS = ["image", "status", "detail"]
Row = dict[str, str]


def write_predictions(
    predictor: Predictor, paths: Sequence[Path], out: Path, probability: bool = False
) -> list[Row]:
    """Returns the table's rows. If interrupted, it leaves an earlier table or the finished rows."""
    out.mkdir(parents=True, exist_ok=True)
    _check_replaceable(out / TABLE)
    names = ResultNames(out)
    own = names.files()
    images = [
        image
        for path in paths
        for image in find_photographs(path)
        if image == path or image.resolve() not in own
    ]
    kinds = [kind for kind in ENDINGS if probability or kind != "probability"]

    def process(job: tuple[Path, str]) -> Row:
        image, stem = job
        result, photograph = predictor.examine(image)
        row = {"image": _cell(image), "status": result.status, "detail": result.detail}
        if (answer := result.answer) and photograph:
            row |= {kind: _cell(Path(stem + ENDINGS[kind])) for kind in kinds}
            _write(out / row["mask"], answer.mask().view("uint8"), cv2.IMWRITE_PNG_BILEVEL, 1)
            overlay = cv2.cvtColor(answer.overlay(photograph.pixels), cv2.COLOR_RGB2BGR)
            _write(out / row["overlay"], overlay, cv2.IMWRITE_JPEG_QUALITY, 90)
            if probability:
                _write(
                    out / row["probability"], cv2.convertScaleAbs(answer.probability(), alpha=255)
                )
        return row

    rows = []
    try:
        with progress_bar("Predicting", len(images)) as advance:
            for row in map_ahead(process, zip(images, names.assign(images), strict=True)):
                rows.append(row)
                advance()
    finally:
        if len(rows) == len(images) or not (out / TABLE).exists():
            write_csv(out / TABLE, rows, _COLUMNS + kinds)
    return rows


def _cell(path: Path) -> str:
    """Still a path that opens, and never the start of a spreadsheet formula."""
    return f"./{path}" if str(path).startswith(FORMULA_STARTS) else str(path)


def _check_replaceable(table: Path) -> None:
    if table.exists():
        with table.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline().strip().split(",")
        if header[:3] != _COLUMNS or not set(header[3:]) <= set(ENDINGS):
            raise FundusError(f"{table} was edited or is not ours. Choose another --out.")


def _write(path: Path, pixels: np.ndarray, *options: int) -> None:
    _, encoded = cv2.imencode(path.suffix, pixels, options)
    with written_aside(path) as draft:
        draft.write_bytes(encoded.tobytes())
