"""Run as a script, in a process that can import neither Keras nor this package.

    probe.py FORMAT MODEL FOLDER

It answers for each `N.input` file in FOLDER, in `N.npz`.
"""

import gc
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Runner = Callable[[Path], dict[str, Any]]


def _saved_model(signature: str, model: str) -> Runner:
    import tensorflow as tf

    loaded = tf.saved_model.load(model)

    def run(path: Path) -> dict[str, Any]:
        row = loaded.signatures[signature](image_bytes=tf.constant([path.read_bytes()]))
        return {name: np.array(values.numpy().tolist()[0]) for name, values in row.items()}

    return run


def _litert(model: str) -> Runner:
    import os

    from ai_edge_litert.interpreter import Interpreter

    signature = Interpreter(model, num_threads=os.cpu_count()).get_signature_runner()
    return _of_frames(lambda frames: signature(frames=frames))


def _openvino(model: str) -> Runner:
    import openvino

    # Some processors default to 16 bits.
    compiled = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return _of_frames(
        lambda frames: {name: x for port, x in compiled(frames).items() for name in port.names}
    )


def _of_frames(forward: Callable[[np.ndarray], dict[str, np.ndarray]]) -> Runner:
    def run(path: Path) -> dict[str, Any]:
        frames, started = np.load(path), time.perf_counter()
        return {**forward(frames), ".seconds": time.perf_counter() - started}

    return run


if __name__ == "__main__":
    gc.disable()  # This process is short, and most of it is imports.
    for barred in ("keras", "fundus_tf", "openvino_telemetry"):
        sys.modules[barred] = None  # type: ignore[assignment]
    kind, model_path, folder = sys.argv[1:]
    makers: dict[str, Callable[[str], Runner]] = {
        "savedmodel": partial(_saved_model, "with_probability"),
        "screening": partial(_saved_model, "serving_default"),
        "litert": _litert,
        "openvino": _openvino,
    }
    runner = makers[kind](model_path)
    for given in sorted(Path(folder).glob("*.input")):
        np.savez(given.with_suffix(".npz"), **runner(given))
