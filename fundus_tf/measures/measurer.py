"""The loaded models of `measure`, from photographs to rows."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import field, make_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fundus_tf.datasets.targets import IS_FUNDUS
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.files import path_cell
from fundus_tf.images import framing
from fundus_tf.images.field import FieldOfView
from fundus_tf.images.photographs import photograph_of
from fundus_tf.images.refusals import NEEDS_COLOUR, NOT_FUNDUS
from fundus_tf.inference.frozen import freeze
from fundus_tf.inference.keras_file import open_model
from fundus_tf.inference.predictor import Source, each_source
from fundus_tf.inference.resumable import TableRow, short_hash
from fundus_tf.inference.weights import Weights, digests_of, load, locate
from fundus_tf.measures import catalogue, picture
from fundus_tf.measures.base import COUNT, TEXT
from fundus_tf.measures.eye import MAPS, SIZE, Eye
from fundus_tf.measures.model_maps import measurable_masks, model_maps
from fundus_tf.measures.own_masks import MaskSet
from fundus_tf.threads import first_call_alone, map_ahead

_TYPES = {
    "p_good": float,
    **{
        column.name: {TEXT: str, COUNT: int}.get(column.unit, float) for column in catalogue.COLUMNS
    },
    "masks": str,
    "picture": str,
}
Measures: Any = make_dataclass(
    "Measures",
    [(name, kind | None, field(default=None)) for name, kind in _TYPES.items()],
    bases=(TableRow,),
    namespace={"__doc__": "A row of `measures.csv`."},
    frozen=True,
)
Measures.__module__ = __name__
_PHOTOGRAPH = [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([2], tf.int32)]
_PLACED = [*_PHOTOGRAPH, *[tf.TensorSpec([4], tf.int32)] * 2]


class Measurer:
    """What `fundus_tf.measurer` returns.

    Args:
        weights: None measures only masks that are given.

    Attributes:
        fingerprint: Changes with any model, and with the scale.
    """

    def __init__(self, weights: Weights | None, micrometres_per_pixel: float | None = None) -> None:
        if keras.backend.backend() != "tensorflow":
            raise FundusError("Measuring needs the TensorFlow backend: unset KERAS_BACKEND.")
        if micrometres_per_pixel is not None and not 0 < micrometres_per_pixel < math.inf:
            raise FundusError(f"The scale must be above 0, not {micrometres_per_pixel}.")
        self.scale = micrometres_per_pixel and float(micrometres_per_pixel)
        self.predictor = None if weights is None else load(weights)
        if self.predictor and not measurable_masks(self.predictor.description):
            answers = "; ".join(map(str, self.predictor.description.outputs.values()))
            raise FundusError(
                f"{weights} answers {answers}, and none of the masks {', '.join(MAPS)}."
            )
        heads = open_model(locate("quality"))
        self._quality = keras.Model(heads.input, [heads.output[x] for x in ("quality", IS_FUNDUS)])
        digests = [digests_of(each) for each in ("quality", weights) if each]
        self.fingerprint = short_hash(repr((digests, self.scale)), 6)

        given = [tf.TensorSpec([len(MAPS), SIZE, SIZE]), tf.TensorSpec([2])]
        self._locate = _traced(framing.locate, _PHOTOGRAPH)
        self._by_model = _traced(partial(self._examination, True), _PLACED)
        self._by_masks = {
            is_predicted: _traced(partial(self._examination, is_predicted), [*_PLACED, *given])
            for is_predicted in (False, True)
        }

    def measure(self, inputs: Source | Iterable[Source]) -> list[Measures]:
        """One result for each file or RGB array, in order. A folder stands for its pictures."""
        return list(self.stream(inputs))

    def stream(self, inputs: Source | Iterable[Source]) -> Iterator[Measures]:
        """`measure`, one result at a time."""
        return map_ahead(lambda source: self.examine(source)[0], each_source(inputs))

    def examine(
        self, source: Path | np.ndarray, masks: MaskSet | None = None
    ) -> tuple[Measures, tuple[np.ndarray, picture.Layers] | None]:
        """With what the picture of an `ok` photograph is drawn from."""
        row = partial(
            Measures,
            path_cell(source) if isinstance(source, Path) else "",
            masks=masks.digest if masks else None,
        )
        try:
            found = self._outputs(source, masks)
        except ImageError as error:
            return row(error.status, str(error)), None
        values = {name: np.asarray(value).item() for name, value in found["measures"].items()}
        cells = catalogue.cells(values, float(found["pixel"]), self.scale)
        p_good = None if found["is_grey"] else round(float(found["p_good"]), 6)
        return row("ok", p_good=p_good, **cells), found["layers"]

    def _outputs(self, source: Path | np.ndarray, masks: MaskSet | None) -> Mapping[str, Any]:
        size = max(SIZE, self.predictor.description.frame_size if self.predictor else 0)
        photograph = photograph_of(source, size)
        inputs = (photograph.pixels, np.array(photograph.shape, "int32"))
        status, detail, box, visible = (tensor.numpy() for tensor in self._locate(*inputs))
        # Masks vouch for their picture, which may be a drawing or a crop.
        is_vouched_for = masks and status == b"not_fundus" and (visible[2:] > visible[:2]).all()
        if status != b"ok" and not (is_vouched_for and masks and masks.files):
            raise ImageError(detail.decode(), status.decode())
        if masks:
            view = FieldOfView(photograph.shape, tuple(box.tolist()), tuple(visible.tolist()))
            graph = self._by_masks[masks.is_predicted]
            return _arrays(graph(*inputs, box, visible, *masks.framed(view)))
        found = _arrays(self._by_model(*inputs, box, visible))
        # The network knows only colour photographs, so to it a red-free one is no fundus.
        if found["p_fundus"] < 0.5 and not found["is_grey"]:
            raise ImageError(NOT_FUNDUS, "not_fundus")
        if found["is_grey"] and self.predictor and self.predictor.description.needs_colour:
            raise ImageError(NEEDS_COLOUR)
        return found

    def _examination(
        self,
        by_model: bool,
        pixels: tf.Tensor,
        shape: tf.Tensor,
        box: tf.Tensor,
        visible: tf.Tensor,
        *given: tf.Tensor,
    ) -> dict[str, Any]:
        frame_of = cache(partial(framing.crop, pixels, shape, box, visible))
        if given:
            shares, fovea = dict(zip(MAPS, tf.unstack(given[0]), strict=True)), given[1]
        else:
            assert self.predictor
            maps, fovea = model_maps(
                self.predictor, frame_of(self.predictor.description.frame_size)
            )
            shares = {name: each.shares for name, each in maps.items()}
        eye = Eye.of(shares, frame_of(SIZE), fovea, box, by_model)
        small = frame_of(self._quality.input_shape[1])
        p_good, p_fundus = (each[0, 0] for each in freeze(self._quality)(small[None]))
        return {
            "measures": catalogue.measured(eye),
            "pixel": eye.pixel,
            "layers": (frame_of(SIZE), picture.layers_of(eye)),
            "p_good": p_good,
            "p_fundus": p_fundus,
            "is_grey": framing.is_grey(small),
        }


def _traced(function: Any, signature: list[tf.TensorSpec]) -> Any:
    return first_call_alone(tf.function(function, signature, autograph=False))


def _arrays(tensors: Any) -> Any:
    return tf.nest.map_structure(lambda tensor: tensor.numpy(), tensors)
