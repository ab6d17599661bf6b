"""Loads an exported SavedModel, after checking that its graph can only compute."""

import json
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry

from fundus_tf.description import ONLY_TENSOR, Description
from fundus_tf.errors import FundusError
from fundus_tf.inference.predictor import Predictor

DESCRIPTION_FILE = Path("assets.extra", "description.json")
_HARMLESS_STATEFUL_OPS = {
    "Assert",
    "Case",
    "If",
    "ReadVariableOp",
    "While",
    "StatefulPartitionedCall",
}
_STATELESS_BUT_UNSAFE = (
    "PyFunc",
    "ReadFile",
    "MatchingFiles",
    "ImmutableConst",
    "Debug",
    "Dataset",
)


def load_saved_model(folder: Path) -> Predictor:
    try:
        stored = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        description, parameters = Description.from_dict(stored), stored["parameters"]
        if unsafe := unsafe_ops(SavedModel.FromString((folder / "saved_model.pb").read_bytes())):
            raise FundusError(
                f"{folder} can do more than compute ({', '.join(unsafe)}), so it is not loaded."
            )
        loaded = tf.saved_model.load(str(folder.absolute()))
    except FundusError:
        raise
    except Exception:  # TensorFlow's loader raises errors of many unrelated classes.
        raise FundusError(f"{folder} is not a whole SavedModel from `fundus-tf export`.") from None

    def forward(frames: tf.Tensor) -> Any:
        answered = loaded.signatures["framed"](frames=tf.identity(frames))
        return answered if len(description.outputs) > 1 else answered[ONLY_TENSOR]

    return Predictor(description, lambda: forward, parameters)


def unsafe_ops(saved: SavedModel) -> list[str]:
    """Ops that touch files, the network or Python, in anything that loading or calling can run."""
    ops = set()
    for meta in saved.meta_graphs:
        if not meta.HasField("object_graph_def"):
            return ["a TensorFlow 1 graph"]
        functions = {f.signature.name: f for f in meta.graph_def.library.function}
        pending, reached = set(meta.object_graph_def.concrete_functions), set()
        while pending:
            reached.add(name := pending.pop())
            for node in functions[name].node_def:
                called = {f.name for a in node.attr.values() for f in (a.func, *a.list.func)}
                pending |= (called | {node.op}) & functions.keys() - reached
                if node.op not in functions:
                    ops.add(node.op)
    return sorted(op for op in ops if not _only_computes(op))


def _only_computes(op: str) -> bool:
    definition = op_def_registry.get(op)
    if definition is None or any(word in op for word in _STATELESS_BUT_UNSAFE):
        return False
    return op in _HARMLESS_STATEFUL_OPS or not definition.is_stateful
