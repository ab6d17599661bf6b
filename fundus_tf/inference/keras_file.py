"""Loads a `.keras` file without running any code from it."""

import json
import threading
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fundus_tf import layers
from fundus_tf.description import Description, check_format
from fundus_tf.errors import FundusError, first_line
from fundus_tf.inference.predictor import Predictor
from fundus_tf.models.vessel_model import with_stride
from fundus_tf.threads import first_call_alone

_MAX_UNPACKED_BYTES = 4 * 2**30
# Keras layers that hold code, or load more of it from elsewhere.
_CODE_CARRIERS = {
    "Lambda",
    "__lambda__",
    "TFSMLayer",
    "TorchModuleWrapper",
    "JaxLayer",
    "FlaxLayer",
}


def predictor_of(model: keras.Model, path: Path, stride: int | None, head: str | None) -> Predictor:
    """`head` picks one of a file's several outputs. A file without that one ignores it."""
    description = description_of(model)
    if isinstance(model.output, dict):
        if head and head in description.outputs:
            model = keras.Model(model.input, model.output[description.outputs[head].key])
            description = description_of(model)
        else:
            keys = [output.key for output in description.outputs.values()]
            model = keras.Model(model.input, {key: model.output[key] for key in keys})
    if stride is not None:
        if description.patch_size is None:
            raise FundusError(
                "A stride applies only to vessel models that were trained on patches."
            )
        try:
            model = with_stride(model, stride or None)
        except ValueError as error:
            raise FundusError(str(error)) from None
    return Predictor(description, partial(_forward, model), model.count_params(), model)


def description_of(model: keras.Model) -> Description:
    ends = [layer for layer in model.layers if isinstance(layer, layers.Described)]
    return Description.joined([Description.from_dict(layer.description) for layer in ends])


def open_model(path: Path) -> keras.Model:
    _check_archive(path)
    try:
        model = keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
    except FundusError:
        raise
    except Exception as error:  # Keras and h5py raise errors of many unrelated classes.
        raise FundusError(f"{path} cannot be loaded: {first_line(error)}") from None
    if not any(isinstance(layer, layers.Described) for layer in model.layers):
        raise FundusError(f"{path} is a Keras model, but was not trained by fundus-tf.")
    return model


def _check_archive(path: Path) -> None:
    def inspect(entry: dict[str, Any]) -> None:
        if isinstance(name := entry.get("class_name"), str) and name in _CODE_CARRIERS:
            raise FundusError(f"{path} carries code ({name}), so it is not loaded.")
        if "format_version" in entry:
            check_format(entry, "The model")

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise FundusError(f"{path} unpacks to over {_MAX_UNPACKED_BYTES >> 30} GB.")
            json.loads(archive.read("config.json"), object_hook=inspect)
            # Keras checks no checksum, and would load damaged weights as they are.
            if damaged := archive.testzip():
                raise FundusError(f"{path} is damaged: its {damaged} fails its checksum.")
    except (FundusError, PermissionError):
        raise
    except Exception:  # Each way of damage to an archive has an error class of its own.
        raise FundusError(f"{path} is not a whole .keras file.") from None


def _forward(model: keras.Model) -> Callable[[np.ndarray], Any]:
    if keras.backend.backend() != "tensorflow":
        # JAX takes the weights' buffers for the length of a call, so calls must not overlap.
        lock = threading.Lock()

        def forward(frames: np.ndarray) -> np.ndarray:
            with lock:
                return model.predict_on_batch(frames.astype("float32"))

        return forward
    from fundus_tf.inference.frozen import freeze

    return first_call_alone(freeze(model))
