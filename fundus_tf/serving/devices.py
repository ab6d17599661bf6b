"""Exports the network alone, from a frame to probabilities, for LiteRT or OpenVINO."""

import io
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from fundus_tf import runtime
from fundus_tf.assets import SAMPLE
from fundus_tf.datasets.cache import read_frame
from fundus_tf.errors import FundusError
from fundus_tf.files import write_json
from fundus_tf.images.field import FieldOfView, Frame
from fundus_tf.inference.frozen import saved_model_root
from fundus_tf.inference.predictor import Predictor
from fundus_tf.serving.export import new_version, require_exportable, write_labelling
from fundus_tf.serving.repository import FORMATS
from fundus_tf.serving.self_check import Agreement, Limits, on_cpu, probe

_FEWEST_FOR_INT8 = 8
# Runtimes round CLAHE's ties differently, which moves single pixels. So a map is held to its mask.
_CLOSE_MASKS = Limits(gap=1.0)
# int8 cannot be as close. Its loss is reported, and only a broken model is refused.
_USABLE = Limits(gap=1.0, dice=0.8, labels_changed=0.5)
Frames = Sequence[np.ndarray]


def export_for_device(
    kind: str, predictor: Predictor, out: Path, card: str, photographs: Sequence[Path], int8: bool
) -> Path:
    """Adds a numbered version to `out`."""
    require_exportable(predictor)
    description, convert = predictor.description, _CONVERTERS[kind]
    frames = []
    for path in (SAMPLE, *photographs):
        with suppress(FundusError):  # A data set's folder may hold masks too.
            frames.append(read_frame(path, description.frame_size).pixels[None])
    if int8 and len(frames) <= _FEWEST_FOR_INT8:
        raise FundusError(
            f"int8 needs --data with {_FEWEST_FOR_INT8} or more photographs, to measure its loss."
        )
    with new_version(out) as (draft, version), tempfile.TemporaryDirectory() as saved:
        draft.mkdir()
        signature = [tf.TensorSpec(frames[0].shape, tf.uint8, "frames")]
        forward = tf.function(lambda x: description.as_tensors(predictor.forward(x)), signature)
        tf.saved_model.save(saved_model_root(predictor.model), saved, forward)
        convert(saved, draft / FORMATS[kind], int8)
        report = _checked(kind, draft / FORMATS[kind], predictor, frames, int8)
        report["megabytes"] = sum(path.stat().st_size for path in draft.iterdir()) / 1e6
        write_json(draft / "self_check.json", report)
        write_labelling(draft, description, card, int8=int8)
    return version


def answers_on_device(kind: str, model: Path, frames: Frames) -> Iterator[dict[str, np.ndarray]]:
    """Each frame's answers, as a batch of one, and `.seconds`, in the format's own runtime."""

    def stored(frame: np.ndarray) -> bytes:
        np.save(buffer := io.BytesIO(), frame)
        return buffer.getvalue()

    # The first frame goes twice, so that no time is a first call's.
    return islice(probe(kind, model, map(stored, [frames[0], *frames])), 1, None)


def _checked(
    kind: str, model: Path, predictor: Predictor, frames: Frames, int8: bool
) -> dict[str, Any]:
    agreement, seconds, description = Agreement(), [], predictor.description
    side = description.frame_size
    whole = FieldOfView((side, side), (0, 0, side, side), (0, 0, side, side))
    for frame, found in zip(frames, answers_on_device(kind, model, frames), strict=True):
        with on_cpu():
            expected = predictor.answers(Frame(frame[0], whole))
        agreement.add(expected, description.answers(found, whole))
        seconds.append(float(found[".seconds"]))
    agreement.require(_USABLE if int8 else _CLOSE_MASKS if agreement.lowest_dice else Limits())
    return agreement.to_dict() | {"milliseconds": 1000 * statistics.median(seconds)}


def _litert(saved: str, path: Path, int8: bool) -> None:
    import ai_edge_litert  # noqa: F401  The check needs it, so fail before the conversion.

    converter = tf.lite.TFLiteConverter.from_saved_model(saved)
    if int8:
        # Weights are stored as int8, and each layer finds its input's range as it runs. Fixed
        # ranges would round the enhancement's faint contrasts away.
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    try:
        with runtime.silenced():
            path.write_bytes(converter.convert())
    except Exception as error:  # The converter's own error class is private.
        raise FundusError(f"LiteRT cannot hold this model: {str(error)[:300]}") from None


def _openvino(saved: str, path: Path, int8: bool) -> None:
    # Without its telemetry package, OpenVINO reports nothing to its makers.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    try:
        openvino.save_model(openvino.convert_model(saved), path, compress_to_fp16=False)
    except Exception as error:  # Its front ends raise errors of several unrelated classes.
        raise FundusError(f"OpenVINO cannot hold this model: {str(error)[:300]}") from None


_CONVERTERS = {"litert": _litert, "openvino": _openvino}
