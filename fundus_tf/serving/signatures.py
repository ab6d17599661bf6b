"""The graph that TF Serving runs: photographs in, named tensors out."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from fundus_tf.description import Description
from fundus_tf.images import framing
from fundus_tf.images.refusals import NEEDS_COLOUR
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.referral import referral
from fundus_tf.inference.vessels import EVIDENCE_AT_HALF, evidence
from fundus_tf.serving.encoded import decode, is_decodable, within_limits

Row = dict[str, tf.Tensor]
Text: TypeAlias = str | tf.Tensor
_PNG_COMPRESSION = 1  # The default level takes several times as long on a large photograph.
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
            lambda frames: {"probability": predictor.forward(frames)}, [frames], autograph=False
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

        def answer() -> Row:
            frame = framing.crop(pixels, shape, box, visible, self.frame_size)
            if (threshold := self.description.threshold) is None:
                return self._classes(frame)
            framed = self.forward(frame[None])[0, ..., 0]
            files = vessel_files(framed, threshold, (shape, box, visible), self.with_map)
            return self.refusal("ok") | files

        return tf.cond(status == "ok", answer, lambda: self.refusal(status, detail))

    def _classes(self, frame: tf.Tensor) -> Row:
        def answer() -> Row:
            p, row = self.forward(frame[None])[0], self.refusal("ok")
            if self.description.is_grader:
                p_referable, refer = referral(p, self.description)
                row |= {"p_referable": p_referable, "refer": tf.cast(refer, tf.int32)}
            return row | {"label": row["classes"][tf.argmax(p)], "probabilities": p}

        if not self.description.needs_colour:
            return answer()
        return tf.cond(framing.is_grey(frame), lambda: self.refusal("error", NEEDS_COLOUR), answer)

    def refusal(self, status: Text, detail: Text = "") -> Row:
        verdict = {"status": tf.convert_to_tensor(status), "detail": tf.convert_to_tensor(detail)}
        return verdict | _blank_outputs(self.description, self.with_map)


def vessel_files(
    framed: tf.Tensor, threshold: float, place: Sequence[tf.Tensor], with_map: bool = False
) -> Row:
    """A frame's probabilities as PNG files of the photograph's size. `place` is for `uncrop`."""
    bounded = tf.clip_by_value(framed, 1e-6, 1 - 1e-6)
    framed = tf.nn.relu(tf.math.log(bounded / (1 - bounded)) + EVIDENCE_AT_HALF)
    resized = framing.uncrop(framed, *place)
    levels = {"mask_png_bytes": tf.cast(resized > float(evidence(threshold)), tf.uint8) * 255}
    if with_map:
        probability = tf.sigmoid(resized - EVIDENCE_AT_HALF)
        levels["probability_png_bytes"] = tf.cast(probability * 255 + 0.5, tf.uint8)
    return {name: tf.io.encode_png(x[..., None], _PNG_COMPRESSION) for name, x in levels.items()}


def _blank_outputs(description: Description, with_map: bool) -> Row:
    if description.is_vessels:
        names = ("mask_png_bytes", "probability_png_bytes")[: 1 + with_map]
        return {name: tf.constant("") for name in names}
    # Zeros, since JSON has no NaN.
    zeros = tf.zeros(len(description.classes))
    # A 0 would read as "do not refer".
    decision = {"p_referable": tf.constant(-1.0), "refer": tf.constant(-1)}
    return (decision if description.is_grader else {}) | {
        "label": tf.constant(""),
        "probabilities": zeros,
        "classes": tf.constant(description.classes),
    }
