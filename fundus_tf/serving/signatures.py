"""The graph that TF Serving runs: encoded photographs in, named tensors out."""

from typing import Any

import tensorflow as tf

from fundus_tf.data import framing
from fundus_tf.data.photographs import MAX_ELONGATION, MAX_PIXELS, MIN_SIDE
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.vessels import EVIDENCE_AT_HALF, evidence

_PNG_COMPRESSION = 1  # The default level takes several times as long on a large photograph.


def signatures(predictor: Predictor) -> dict[str, Any]:
    encoded = [tf.TensorSpec([None], tf.string, "image_bytes")]

    def over_batch(*outputs: str) -> Any:
        def serve(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
            return tf.map_fn(
                lambda contents: _answer(predictor, contents, outputs),
                image_bytes,
                fn_output_signature=dict.fromkeys(
                    ("status", *outputs), tf.TensorSpec([], tf.string)
                ),
                parallel_iterations=4,
            )

        return tf.function(serve, encoded, autograph=False)

    frames = [tf.TensorSpec(predictor.model.input_shape, tf.uint8, "frames")]
    return {
        "serving_default": over_batch("mask_png_bytes"),
        "with_probability": over_batch("mask_png_bytes", "probability_png_bytes"),
        "framed": tf.function(
            lambda frames: {"probability": predictor.forward(frames)}, frames, autograph=False
        ),
    }


def _answer(
    predictor: Predictor, contents: tf.Tensor, outputs: tuple[str, ...]
) -> dict[str, tf.Tensor]:
    size, threshold = predictor.description.frame_size, predictor.description.threshold
    assert threshold is not None
    enough = float(evidence(threshold))

    def refusal(status: str) -> dict[str, tf.Tensor]:
        return {"status": tf.constant(status)} | {name: tf.constant("") for name in outputs}

    def examine() -> dict[str, tf.Tensor]:
        pixels, shape = tf.cond(
            is_jpeg, lambda: framing.decode_jpeg(contents, size), lambda: _decode_png(contents)
        )
        found, box, visible = framing.locate(pixels, shape)

        def segment() -> dict[str, tf.Tensor]:
            framed = predictor.forward(framing.crop(pixels, shape, box, visible, size)[None])[
                0, ..., 0
            ]
            bounded = tf.clip_by_value(framed, 1e-6, 1 - 1e-6)
            framed = tf.nn.relu(tf.math.log(bounded / (1 - bounded)) + EVIDENCE_AT_HALF)
            resized = framing.uncrop(framed, shape, box, visible)
            levels = {
                "mask_png_bytes": lambda: tf.cast(resized > enough, tf.uint8) * 255,
                "probability_png_bytes": lambda: tf.cast(
                    tf.sigmoid(resized - EVIDENCE_AT_HALF) * 255 + 0.5, tf.uint8
                ),
            }
            encoded = {
                name: tf.io.encode_png(levels[name]()[..., None], _PNG_COMPRESSION)
                for name in outputs
            }
            return {"status": tf.constant("ok"), **encoded}

        return tf.cond(found, segment, lambda: refusal("not_fundus"))

    # A graph cannot catch a decoder's error, so look at the header first.
    header = tf.io.decode_raw(contents, tf.uint8, fixed_length=24)
    is_jpeg = tf.reduce_all(header[:3] == list(b"\xff\xd8\xff"))
    is_png = tf.reduce_all(header[:8] == list(b"\x89PNG\r\n\x1a\n"))
    png_sides = tf.reduce_sum(
        tf.reshape(tf.cast(header[16:], tf.float64), [2, 4]) * [2**24, 2**16, 256, 1], 1
    )
    sides = tf.cond(
        is_jpeg,
        lambda: tf.cast(tf.image.extract_jpeg_shape(contents)[:2], tf.float64),
        lambda: png_sides,
    )
    shortest, longest = tf.reduce_min(sides), tf.reduce_max(sides)
    within_limits = (shortest >= MIN_SIDE) & (shortest * longest <= MAX_PIXELS)
    within_limits &= longest <= MAX_ELONGATION * shortest
    return tf.cond((is_jpeg | is_png) & within_limits, examine, lambda: refusal("error"))


def _decode_png(contents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    pixels = tf.io.decode_png(contents, 3)
    return pixels, tf.shape(pixels)[:2]
