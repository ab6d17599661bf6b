"""Writes a model in TF Serving's layout."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import keras
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from fundus_tf.assets import SAMPLE
from fundus_tf.datasets.cache import read_frame
from fundus_tf.description import Description
from fundus_tf.errors import FundusError
from fundus_tf.files import remove_drafts, write_json, write_text, written_aside
from fundus_tf.inference.frozen import saved_model_root
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.saved_model import DESCRIPTION_FILE
from fundus_tf.inference.weights import saved_versions
from fundus_tf.serving.self_check import check_saved_model
from fundus_tf.serving.signatures import signatures

WARM_UP_FILE = Path("assets.extra", "tf_serving_warmup_requests")


def require_exportable(predictor: Predictor) -> None:
    if predictor.model is None:
        raise FundusError("This is a SavedModel already. Export from a run folder or .keras file.")
    if keras.backend.backend() != "tensorflow":
        raise FundusError("Export needs the TensorFlow backend: unset KERAS_BACKEND.")


def export(predictor: Predictor, out: Path, card: str, photographs: Sequence[Path] = ()) -> Path:
    """Adds the next numbered version to `out`, and returns its folder.

    The version appears only once it has answered as the Keras model does, for the sample
    photograph and for `photographs`.
    """
    require_exportable(predictor)
    with new_version(out) as (draft, version):
        extra = save(draft, [predictor.model], signatures(predictor))
        write_labelling(extra, predictor.description, card, parameters=predictor.parameters)
        write_json(extra / "self_check.json", check_saved_model(draft, predictor, photographs))
    return version


def save(folder: Path, models: Sequence[keras.Model], functions: Mapping[str, Any]) -> Path:
    """Writes a SavedModel, and returns its subfolder for other files."""
    tf.saved_model.save(saved_model_root(*models), str(folder.absolute()), functions)
    (extra := folder / WARM_UP_FILE.parent).mkdir()
    _write_warm_up(folder / WARM_UP_FILE, functions)
    return extra


def write_labelling(folder: Path, description: Description, card: str, **facts: Any) -> None:
    """What a user of any format needs beside the model."""
    write_json(folder / DESCRIPTION_FILE.name, description.to_dict() | facts)
    classes = (name for output in description.outputs.values() for name in output.classes)
    write_text(folder / "classes.txt", "".join(f"{name}\n" for name in classes))
    write_text(folder / "MODEL_CARD.md", card)


@contextmanager
def new_version(out: Path) -> Iterator[tuple[Path, Path]]:
    """Yields a hidden folder to write to, and the numbered one that it then becomes."""
    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / ".lock"):  # Or two exports could choose one number.
        remove_drafts(out.iterdir())
        version = out / str(max(saved_versions(out), default=0) + 1)
        with written_aside(version) as draft:
            try:
                yield draft, version
            except tf.errors.OpError as error:  # Such as a full disk.
                raise FundusError(f"{version} cannot be written: {error.message}") from None


def _write_warm_up(path: Path, functions: Mapping[str, Any]) -> None:
    """The server prepares each signature at its first request. It replays these as it loads."""
    side = 256  # Of the `pixels`, which are stored as they are.
    pixels = read_frame(SAMPLE, side).pixels[None]
    with tf.io.TFRecordWriter(str(path.absolute())) as writer:
        for name, function in functions.items():
            (spec,) = function.input_signature
            if spec.dtype == tf.string:
                example = tf.make_tensor_proto([SAMPLE.read_bytes()])
            elif spec.shape[1] is None:
                example = tf.make_tensor_proto(pixels)
            else:  # Given one value and a shape, a proto repeats it.
                example = tf.make_tensor_proto(128, spec.dtype, [1, *spec.shape[1:]])
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = name
            log.predict_log.request.inputs[spec.name].CopyFrom(example)
            writer.write(log.SerializeToString())
