"""OpenVINO, which runs the same graphs faster on a CPU. It is an optional dependency."""

import os
import sys
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from fundus_tf.errors import FundusError

Forward = Callable[[np.ndarray], Any]
_LARGEST_GAP = 1e-4


def import_openvino() -> Any:
    # Without its telemetry package, OpenVINO reports nothing to its makers.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def converted(source: Any) -> Any:
    """Takes a SavedModel's folder or a concrete function."""
    openvino = import_openvino()
    try:
        return openvino.convert_model(source)
    except Exception as error:  # Its front ends raise errors of several unrelated classes.
        raise FundusError(f"OpenVINO cannot hold this model: {str(error)[:300]}") from None


def is_wanted() -> bool:
    on_cpu = keras.backend.backend() == "tensorflow" and not tf.config.get_visible_devices("GPU")
    return on_cpu and not os.environ.get("FUNDUS_TF_NO_OPENVINO") and bool(find_spec("openvino"))


def faster(forward: Forward, frames: np.ndarray) -> Forward:
    """`forward` in OpenVINO, if that holds the model and answers alike for these `frames`."""
    traced = tf.function(forward, autograph=False).get_concrete_function(tf.constant(frames))
    try:
        model = converted(traced)
    except FundusError:
        return forward
    # Some processors default to 16 bits. Several threads call at once.
    options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "THROUGHPUT"}
    compiled, own = import_openvino().compile_model(model, "CPU", options), threading.local()

    def run(frames: np.ndarray) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer(frames)[0]

    return run if np.abs(run(frames) - forward(frames)).max() <= _LARGEST_GAP else forward
