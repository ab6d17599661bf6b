"""The graph that TF Serving runs: photographs in, named tensors out."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import tensorflow as tf

from fundus_tf.datasets.splits import SplitRule
from fundus_tf.images import framing
from fundus_tf.images.refusals import NEEDS_COLOUR
from fundus_tf.inference.predictor import Predictor
from fundus_tf.outputs.base import Output
from fundus_tf.serving.encoded import decode, is_decodable, within_limits

Row = dict[str, tf.Tensor]
Text: TypeAlias = str | tf.Tensor
_BEYOND_LIMITS = "too small, too large or too elongated"
_UNDECODABLE = f"not a whole JPEG or PNG file, or {_BEYOND_LIMITS}"


def signatures(predictor: Predictor) -> dict[str, Any]:
    size = predictor.description.frame_size
    plain, full = _ModelAnswerer(predictor, False), _ModelAnswerer(predictor, True)
    frames = tf.TensorSpec([None, size, size, 3], tf.uint8, "frames")
    return {
        "serving_default": plain.for_files(),
        "with_probability": full.for_files(),
        "pixels": plain.for_arrays(),
        "framed": tf.function(
            lambda frames: predictor.description.as_tensors(predictor.forward(frames)),
            [frames],
            autograph=False,
        ),
    }


class Answerer(ABC):
    """Builds a signature from one row of its outputs. Rows are apart, so may differ in size."""

    # The largest frame that is cut from a photograph.
    frame_size: int

    @abstractmethod
    def of_pixels(self, pixels: tf.Tensor, shape: tf.Tensor) -> Row:
        """`pixels` may have been decoded at a reduced size; `shape` is the full one."""

    @abstractmethod
    def refusal(self, status: Text, detail: Text = "") -> Row: ...

    def for_files(self) -> Any:
        def answer(contents: tf.Tensor) -> Row:
            return tf.cond(
                is_decodable(contents),
                lambda: self.of_pixels(*decode(contents, self.frame_size)),
                lambda: self.refusal("error", _UNDECODABLE),
            )

        return self._over_batch(answer, tf.TensorSpec([None], tf.string, "image_bytes"))

    def for_arrays(self) -> Any:
        def answer(pixels: tf.Tensor) -> Row:
            shape = tf.shape(pixels)[:2]
            return tf.cond(
                within_limits(shape),
                lambda: self.of_pixels(pixels, shape),
                lambda: self.refusal("error", _BEYOND_LIMITS),
            )

        return self._over_batch(answer, tf.TensorSpec([None, None, None, 3], tf.uint8, "pixels"))

    def _over_batch(self, answer: Callable[[tf.Tensor], Row], inputs: tf.TensorSpec) -> Any:
        def serve(batch: tf.Tensor) -> Row:
            row = tf.nest.map_structure(tf.TensorSpec.from_tensor, self.refusal("error"))
            return tf.map_fn(answer, batch, fn_output_signature=row, parallel_iterations=4)

        return tf.function(serve, [inputs], autograph=False)


class _ModelAnswerer(Answerer):
    def __init__(self, predictor: Predictor, with_map: bool) -> None:
        self.forward, self.description = predictor.forward, predictor.description
        self.frame_size, self.with_map = self.description.frame_size, with_map

    def of_pixels(self, pixels: tf.Tensor, shape: tf.Tensor) -> Row:
        status, detail, box, visible = framing.locate(pixels, shape)

        def of_field() -> Row:
            frame = framing.crop(pixels, shape, box, visible, self.frame_size)
            answer = partial(self._of_frame, frame, (shape, box, visible))
            if not self.description.needs_colour:
                return answer()
            return tf.cond(
                framing.is_grey(frame), lambda: self.refusal("error", NEEDS_COLOUR), answer
            )

        return tf.cond(status == "ok", of_field, lambda: self.refusal(status, detail))

    def _of_frame(self, frame: tf.Tensor, place: Sequence[tf.Tensor]) -> Row:
        values = self.description.by_name(self.forward(frame[None]))
        answers = self._named(lambda x: x.served(values[x.name][0], place, self.with_map))
        return self.refusal("ok") | answers

    def refusal(self, status: Text, detail: Text = "") -> Row:
        row = {"status": status, "detail": detail} | self._named(lambda x: x.blank(self.with_map))
        return {name: tf.convert_to_tensor(value) for name, value in row.items()}

    def _named(self, tensors_of: Callable[[Output], Row]) -> Row:
        shown = self.description.tensors()
        return {
            shown[name][key]: tensor
            for name, output in self.description.outputs.items()
            for key, tensor in tensors_of(output).items()
        }

    def for_files(self) -> Any:
        """An empty file gets the model's `description`, from which a client learns its outputs."""
        answer = super().for_files()
        text = json.dumps(replace(self.description, split=SplitRule()).to_dict())

        def serve(batch: tf.Tensor) -> Row:
            return answer.python_function(batch) | {"description": tf.where(batch == "", text, "")}

        return tf.function(serve, answer.input_signature, autograph=False)
