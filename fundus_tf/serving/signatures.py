"""The graph that TF Serving runs: photographs in, named tensors out."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from fundus_tf.data import framing
from fundus_tf.data.field import GREY_TOLERANCE
from fundus_tf.description import Description
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.vessels import EVIDENCE_AT_HALF, evidence
from fundus_tf.serving.encoded import decode, is_decodable, within_limits

Row = dict[str, tf.Tensor]
_PNG_COMPRESSION = 1  # The default level takes several times as long on a large photograph.


def signatures(predictor: Predictor) -> dict[str, Any]:
    size = predictor.description.frame_size
    plain, full = _Answerer(predictor, False), _Answerer(predictor, True)
    encoded = tf.TensorSpec([None], tf.string, "image_bytes")
    pixels = tf.TensorSpec([None, None, None, 3], tf.uint8, "pixels")
    frames = tf.TensorSpec([None, size, size, 3], tf.uint8, "frames")
    return {
        "serving_default": plain.over_batch(plain.of_file, encoded),
        "with_probability": full.over_batch(full.of_file, encoded),
        "pixels": plain.over_batch(plain.of_array, pixels),
        "framed": tf.function(
            lambda frames: {"probability": predictor.forward(frames)}, [frames], autograph=False
        ),
    }


class _Answerer:
    """Builds one row of a signature's outputs. Rows are apart, so they may differ in size."""

    def __init__(self, predictor: Predictor, with_map: bool) -> None:
        self.forward, self.description = predictor.forward, predictor.description
        self.with_map = with_map

    def over_batch(self, answer: Callable[[tf.Tensor], Row], inputs: tf.TensorSpec) -> Any:
        def serve(batch: tf.Tensor) -> Row:
            row = tf.nest.map_structure(tf.TensorSpec.from_tensor, self._refusal("error"))
            return tf.map_fn(answer, batch, fn_output_signature=row, parallel_iterations=4)

        return tf.function(serve, [inputs], autograph=False)

    def of_file(self, contents: tf.Tensor) -> Row:
        return tf.cond(
            is_decodable(contents),
            lambda: self._of_pixels(*decode(contents, self.description.frame_size)),
            lambda: self._refusal("error"),
        )

    def of_array(self, pixels: tf.Tensor) -> Row:
        shape = tf.shape(pixels)[:2]
        return tf.cond(
            within_limits(shape),
            lambda: self._of_pixels(pixels, shape),
            lambda: self._refusal("error"),
        )

    def _of_pixels(self, pixels: tf.Tensor, shape: tf.Tensor) -> Row:
        found, box, visible = framing.locate(pixels, shape)

        def answer() -> Row:
            frame = framing.crop(pixels, shape, box, visible, self.description.frame_size)
            if not self.description.is_vessels:
                return self._classes(frame)
            return self._vessels(self.forward(frame[None])[0, ..., 0], shape, box, visible)

        return tf.cond(found, answer, lambda: self._refusal("not_fundus"))

    def _classes(self, frame: tf.Tensor) -> Row:
        def answer() -> Row:
            p, row = self.forward(frame[None])[0], self._refusal("ok")
            return row | {"label": row["classes"][tf.argmax(p)], "probabilities": p}

        if not self.description.needs_colour:
            return answer()
        some = frame[::8, ::8]
        is_grey = tf.reduce_max(tf.reduce_max(some, -1) - tf.reduce_min(some, -1)) <= GREY_TOLERANCE
        return tf.cond(is_grey, lambda: self._refusal("error"), answer)

    def _vessels(self, framed: tf.Tensor, *place: tf.Tensor) -> Row:
        assert self.description.threshold is not None
        bounded = tf.clip_by_value(framed, 1e-6, 1 - 1e-6)
        framed = tf.nn.relu(tf.math.log(bounded / (1 - bounded)) + EVIDENCE_AT_HALF)
        resized = framing.uncrop(framed, *place)
        enough = float(evidence(self.description.threshold))
        levels = {"mask_png_bytes": tf.cast(resized > enough, tf.uint8) * 255}
        if self.with_map:
            probability = tf.sigmoid(resized - EVIDENCE_AT_HALF)
            levels["probability_png_bytes"] = tf.cast(probability * 255 + 0.5, tf.uint8)
        files = {k: tf.io.encode_png(x[..., None], _PNG_COMPRESSION) for k, x in levels.items()}
        return {"status": tf.constant("ok"), **files}

    def _refusal(self, status: str) -> Row:
        return {"status": tf.constant(status), **_blank_outputs(self.description, self.with_map)}


def _blank_outputs(description: Description, with_map: bool) -> Row:
    if description.is_vessels:
        names = ("mask_png_bytes", "probability_png_bytes")[: 1 + with_map]
        return {name: tf.constant("") for name in names}
    # Zeros, since JSON has no NaN.
    zeros = tf.zeros(len(description.classes))
    return {
        "label": tf.constant(""),
        "probabilities": zeros,
        "classes": tf.constant(description.classes),
    }
