"""One Predict call to TF Serving, over REST or gRPC. Both return a dictionary for each file."""

import base64
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote, urlsplit

import numpy as np

from fundus_tf import runtime
from fundus_tf.errors import FundusError

Rows = list[dict[str, Any]]
Transport = Callable[[str, Sequence[bytes]], Rows]


class Unavailable(FundusError):
    """The server could not answer now. Asking again may work."""


class Rejected(FundusError):
    """The server will not take this request, perhaps because of one file in it."""


def transport(url: str, model: str, timeout: float) -> Transport:
    """The result takes a signature's name and encoded files."""
    if url.startswith("unix:") and url != "unix:":
        return _grpc(url, False, model, timeout)
    try:
        parts = urlsplit(url)
        scheme = parts.scheme if parts.hostname and parts.port != 0 else ""
    except ValueError:
        scheme = ""
    if scheme in ("http", "https"):
        return _rest(url, model, timeout)
    if scheme in ("grpc", "grpcs"):
        return _grpc(parts.netloc, scheme == "grpcs", model, timeout)
    raise FundusError(
        "The server must be a URL such as http://localhost:8501 (REST), grpc://localhost:8500 "
        "or unix:serving.sock."
    )


def _rest(url: str, model: str, timeout: float) -> Transport:
    import requests

    address = f"{url.rstrip('/')}/v1/models/{quote(model, safe='')}:predict"

    def call(signature: str, files: Sequence[bytes]) -> Rows:
        instances = [{"b64": base64.b64encode(file).decode()} for file in files]
        body = {"signature_name": signature, "instances": instances}
        try:
            # A redirect would send the photographs to a host that the user did not name.
            reply = requests.post(address, json=body, timeout=timeout, allow_redirects=False)
        except requests.Timeout:
            raise Unavailable(f"no answer within {timeout:g} s") from None
        except requests.RequestException as error:
            raise Unavailable(f"no connection ({_root_cause(error)})") from None
        try:
            if reply.status_code == 200:
                return [
                    {k: _from_json(v) for k, v in r.items()} for r in reply.json()["predictions"]
                ]
            cause = str(reply.json()["error"])
        except (AttributeError, KeyError, TypeError, ValueError):
            cause = f"HTTP {reply.status_code}, and no answer of TF Serving's"
        kinds = {400: Rejected, 413: Rejected} | dict.fromkeys(
            (408, 429, 500, 502, 503, 504), Unavailable
        )
        raise kinds.get(reply.status_code, FundusError)(cause)

    return call


def _root_cause(error: BaseException) -> str:
    """`requests` wraps the system's own words in three errors of its own."""
    while deeper := error.__cause__ or error.__context__:
        error = deeper
    return getattr(error, "strerror", None) or str(error)


def _from_json(value: Any) -> Any:
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value


def _grpc(address: str, secure: bool, model: str, timeout: float) -> Transport:
    runtime.start()  # The protos import TensorFlow.
    import grpc
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest
    from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

    options = [("grpc.max_receive_message_length", -1)]  # The default is 4 MB.
    stub = PredictionServiceStub(
        grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
        if secure
        else grpc.insecure_channel(address, options)
    )
    passing = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "ABORTED", "INTERNAL")
    kinds = {"INVALID_ARGUMENT": Rejected} | dict.fromkeys(passing, Unavailable)

    def call(signature: str, files: Sequence[bytes]) -> Rows:
        request = PredictRequest(model_spec={"name": model, "signature_name": signature})
        request.inputs["image_bytes"].CopyFrom(tf.make_tensor_proto(list(files)))
        try:
            outputs = stub.Predict(request, timeout=timeout).outputs
        except grpc.RpcError as error:
            raise kinds.get(error.code().name, FundusError)(error.details()) from None
        columns = {name: tf.make_ndarray(tensor) for name, tensor in outputs.items()}
        for name, values in columns.items():
            if values.dtype == object and not name.endswith("_bytes"):
                columns[name] = np.vectorize(bytes.decode)(values)
        rows = zip(*(values.tolist() for values in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    return call
