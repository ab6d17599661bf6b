"""Writes `predict`'s folder: `predictions.csv`, and each photograph's mask and overlay."""

import csv
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from fundus_tf.data.photographs import bare_stem, find_photographs
from fundus_tf.errors import FundusError
from fundus_tf.files import FORMULA_STARTS, write_csv, written_aside
from fundus_tf.inference.predictor import Predictor
from fundus_tf.progress import progress_bar
from fundus_tf.threads import map_ahead

TABLE = "predictions.csv"
_COLUMNS = ["image", "status", "detail"]
_OUTPUTS = {"mask": "_mask.png", "overlay": "_overlay.jpg", "probability": "_probability.png"}
_MAX_STEM_BYTES = 200
Row = dict[str, str]


def write_predictions(
    predictor: Predictor, paths: Sequence[Path], out: Path, probability: bool = False
) -> list[Row]:
    """Returns the table's rows. An interrupted call still leaves the rows that it finished."""
    out.mkdir(parents=True, exist_ok=True)
    earlier = _earlier_rows(out)
    own = {
        os.path.abspath(out / row[kind]) for row in earlier for kind in _OUTPUTS if row.get(kind)
    }
    images = [
        image
        for path in paths
        for image in find_photographs(path)
        if image == path or os.path.abspath(image) not in own
    ]
    kinds = [kind for kind in _OUTPUTS if probability or kind != "probability"]

    def process(job: tuple[Path, str]) -> Row:
        image, stem = job
        result, photograph = predictor.examine(image)
        row = {"image": _cell(image), "status": result.status, "detail": result.detail}
        if result.answer and photograph:
            row |= {kind: _cell(Path(stem + _OUTPUTS[kind])) for kind in kinds}
            mask = result.answer.mask().view("uint8")
            _write(out / row["mask"], mask, cv2.IMWRITE_PNG_BILEVEL, 1)
            overlay = cv2.cvtColor(result.answer.overlay(photograph.pixels), cv2.COLOR_RGB2BGR)
            _write(out / row["overlay"], overlay, cv2.IMWRITE_JPEG_QUALITY, 90)
            if probability:
                _write(
                    out / row["probability"],
                    cv2.convertScaleAbs(result.answer.probability(), alpha=255),
                )
        return row

    rows = []
    try:
        with progress_bar("Predicting", len(images)) as advance:
            for row in map_ahead(
                process, zip(images, _free_stems(images, out, earlier), strict=True)
            ):
                rows.append(row)
                advance()
    finally:
        if rows:
            write_csv(out / TABLE, rows, _COLUMNS + kinds)
    return rows


def _cell(path: Path) -> str:
    """Still a path that opens, and never the start of a spreadsheet formula."""
    return f"./{path}" if str(path).startswith(FORMULA_STARTS) else str(path)


def _earlier_rows(out: Path) -> list[Row]:
    if not (out / TABLE).exists():
        return []
    with (out / TABLE).open(newline="", encoding="utf-8-sig", errors="surrogateescape") as file:
        reader = csv.DictReader(file)
        if (
            not reader.fieldnames
            or reader.fieldnames[:3] != _COLUMNS
            or {*reader.fieldnames[3:]} - {*_OUTPUTS}
        ):
            raise FundusError(f"{out / TABLE} was edited or is not ours. Choose another --out.")
        return list(reader)


def _free_stems(images: Sequence[Path], out: Path, earlier: Sequence[Row]) -> Iterator[str]:
    """Names that replace no file, except the same image's own results from the last call."""
    previous = {
        row["image"]: Path(row["mask"]).name.removesuffix(_OUTPUTS["mask"])
        for row in earlier
        if row.get("mask")
    }
    # Letter case is ignored, as it is by the usual macOS and Windows file systems.
    taken = {
        path.name.casefold().removesuffix(ending)
        for path in out.iterdir()
        for ending in _OUTPUTS.values()
        if path.name.casefold().endswith(ending)
    } | {stem.casefold() for stem in previous.values()}
    tried: Counter[str] = Counter()
    for image in images:
        if _cell(image) in previous:
            yield previous.pop(_cell(image))
            continue
        base = os.fsencode(bare_stem(image))[:_MAX_STEM_BYTES].decode(errors="ignore")
        for number in itertools.count(tried[base] + 1):
            stem = base if number == 1 else f"{base}-{number}"
            if stem.casefold() not in taken:
                break
        tried[base] = number
        taken.add(stem.casefold())
        yield stem


def _write(path: Path, pixels: np.ndarray, *options: int) -> None:
    _, encoded = cv2.imencode(path.suffix, pixels, options)
    with written_aside(path) as draft:
        draft.write_bytes(encoded.tobytes())
