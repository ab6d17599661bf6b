"""Writes a model in TF Serving's layout."""

from pathlib import Path

import keras
import tensorflow as tf

from fundus_tf.errors import FundusError
from fundus_tf.files import write_json, written_aside
from fundus_tf.inference.predictor import Predictor
from fundus_tf.inference.saved_model import DESCRIPTION_FILE
from fundus_tf.inference.weights import saved_versions
from fundus_tf.serving.signatures import signatures


def export(predictor: Predictor, out: Path) -> Path:
    """Adds the next numbered version to `out`, and returns its folder."""
    if predictor.model is None:
        raise FundusError("This is a SavedModel already. Export from a run folder or .keras file.")
    if keras.backend.backend() != "tensorflow":
        raise FundusError("Export needs the TensorFlow backend: unset KERAS_BACKEND.")
    version = out / str(max(saved_versions(out), default=0) + 1)
    with written_aside(version) as draft:
        tf.saved_model.save(tf.Module(), str(draft.absolute()), signatures(predictor))
        facts = predictor.description.to_dict() | {"parameters": predictor.parameters}
        write_json(draft / DESCRIPTION_FILE, facts)
    return version
