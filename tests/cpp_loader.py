"""Runs a SavedModel through TensorFlow's C API, whose loader is the one that TF Serving uses."""

import ctypes
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

_LIBRARY = ctypes.CDLL(str(next(Path(tf.__file__).parent.glob("libtensorflow_cc.*"))))
_STRING_BYTES = 24  # sizeof(TF_TString)


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


def _c(name, *arguments, returns=c_void_p):
    function = _LIBRARY[f"TF_{name}"]
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


def _checked(name, *arguments):
    status = _c("NewStatus")
    result = _c(name, *arguments, status)
    if _c("GetCode", status, returns=c_int):
        raise ValueError(_c("Message", status, returns=c_char_p).decode(errors="replace"))
    return result


def _tensor(array):
    is_text = array.dtype == object
    size = array.size * _STRING_BYTES if is_text else array.nbytes
    kind = tf.as_dtype(array.dtype).as_datatype_enum
    shape = (c_int64 * array.ndim)(*array.shape)
    tensor = _c("AllocateTensor", kind, shape, array.ndim, c_size_t(size))
    data = _c("TensorData", tensor).value
    if not is_text:
        ctypes.memmove(data, array.tobytes(), size)
    for index, text in enumerate(array.flat if is_text else ()):
        _c("StringInit", place := c_void_p(data + index * _STRING_BYTES))
        _c("StringCopy", place, text, c_size_t(len(text)))
    return tensor


def _array(tensor):
    axes = range(_c("NumDims", tensor, returns=c_int))
    shape = [_c("Dim", tensor, axis, returns=c_int64) for axis in axes]
    kind, data = (
        tf.as_dtype(_c("TensorType", tensor, returns=c_int)),
        _c("TensorData", tensor).value,
    )
    if kind != tf.string:
        contents = ctypes.string_at(data, _c("TensorByteSize", tensor, returns=c_size_t))
        return np.frombuffer(contents, kind.as_numpy_dtype).reshape(shape)
    places = [c_void_p(data + index * _STRING_BYTES) for index in range(int(np.prod(shape)))]
    texts = [
        ctypes.string_at(_c("StringGetDataPointer", p), _c("StringGetSize", p, returns=c_size_t))
        for p in places
    ]
    return np.array(texts, object).reshape(shape)


class CppModel:
    def __init__(self, folder):
        (meta,) = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs
        self.signatures, self.graph = meta.signature_def, _c("NewGraph")
        options, tags = _c("NewSessionOptions"), (c_char_p * 1)(b"serve")
        self.session = _checked(
            "LoadSessionFromSavedModel", options, None, bytes(folder), tags, 1, self.graph, None
        )

    def run(self, signature, inputs):
        """Raises ValueError where the server would answer INVALID_ARGUMENT."""
        if signature not in self.signatures or set(inputs) != set(
            self.signatures[signature].inputs
        ):
            raise ValueError(f"Serving signature name: {signature!r} not found, or other inputs")
        known = self.signatures[signature]
        names = list(known.outputs)
        given = (c_void_p * len(inputs))(*map(_tensor, inputs.values()))
        found = (c_void_p * len(names))()
        feeds = (self._ends(known.inputs, inputs), given, len(inputs))
        fetches = (self._ends(known.outputs, names), byref(found), len(names))
        _checked("SessionRun", self.session, None, *feeds, *fetches, None, 0, None)
        return {name: _array(c_void_p(tensor)) for name, tensor in zip(names, found, strict=True)}

    def _ends(self, tensors, names):
        parts = [tensors[name].name.split(":") for name in names]
        ends = [
            _Output(_c("GraphOperationByName", self.graph, op.encode()), int(n)) for op, n in parts
        ]
        return (_Output * len(ends))(*ends)
