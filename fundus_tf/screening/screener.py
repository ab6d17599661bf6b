"""The loaded models of a screening, from photographs to findings."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from fundus_tf.errors import ImageError
from fundus_tf.files import path_cell
from fundus_tf.images.photographs import photograph_of
from fundus_tf.inference.explanation import draw_heat
from fundus_tf.inference.predictor import Source, each_source
from fundus_tf.inference.weights import Weights
from fundus_tf.measures import picture
from fundus_tf.screening.examination import Examination, IllustratedExamination
from fundus_tf.screening.findings import Findings
from fundus_tf.screening.models import ScreeningModels
from fundus_tf.threads import first_call_alone, map_ahead

Pictures = dict[str, np.ndarray]
_VIEW_SIZE = 768


class Screener:
    """What `fundus_tf.screener` returns."""

    def __init__(self, weights: Mapping[str, Weights]) -> None:
        self.models = ScreeningModels(weights)
        self._plain = _traced(Examination(self.models))
        self._illustrated = _traced(IllustratedExamination(self.models))

    def screen(self, inputs: Source | Iterable[Source]) -> list[Findings]:
        """One result for each file or RGB array, in order. A folder stands for its pictures."""
        return list(self.stream(inputs))

    def stream(self, inputs: Source | Iterable[Source]) -> Iterator[Findings]:
        """`screen`, one result at a time."""
        return map_ahead(self.examine, each_source(inputs))

    def examine(self, source: Path | np.ndarray) -> Findings:
        return self._examine(source, self._plain)[0]

    def illustrate(self, path: Path) -> tuple[Findings, Pictures]:
        """With the framed `photograph`, and if it is `ok` its `vessels` and `heat` drawn on it."""
        findings, outputs = self._examine(path, self._illustrated)
        if findings.status not in ("ok", "ungradable"):
            return findings, {}
        view, pictures = _at_view_size(outputs["view"]), {}
        if findings.status == "ok":
            pictures["vessels"] = _at_view_size(picture.draw(outputs["view"], outputs["layers"]))
            heat = cv2.resize(outputs["heat"], view.shape[:2])
            if not np.isnan(heat).any():
                pictures["heat"] = draw_heat(view, heat.clip(0, 1) * (view[..., 0] > 0))
        return findings, pictures | {"photograph": view}  # Last, as it marks a whole set.

    def _examine(self, source: Path | np.ndarray, graph: Any) -> tuple[Findings, dict[str, Any]]:
        image = path_cell(source) if isinstance(source, Path) else ""
        try:
            photograph = photograph_of(source, self.models.frame_size)
        except ImageError as error:
            return Findings(image, error.status, str(error)), {}
        row = graph(photograph.pixels, np.array(photograph.shape, "int32"))
        outputs = tf.nest.map_structure(lambda tensor: tensor.numpy(), row)
        return findings_of(outputs, image), outputs


def _at_view_size(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, (_VIEW_SIZE, _VIEW_SIZE), interpolation=cv2.INTER_AREA)


def _traced(examination: Examination) -> Any:
    signature = [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([2], tf.int32)]
    return first_call_alone(tf.function(examination.of_pixels, signature, autograph=False))


def findings_of(outputs: Mapping[str, Any], image: str = "") -> Findings:
    """From the values of an `Examination`'s row."""
    cells = {
        name: np.asarray(outputs[name]).item() for name in Findings.columns() if name in outputs
    }
    filled: dict[str, Any] = {
        name: value.decode() if isinstance(value, bytes) else round(value, 6)
        for name, value in cells.items()
        if value not in (-1, b"")
    }
    return Findings(image, **filled)
