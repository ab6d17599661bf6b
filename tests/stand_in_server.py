"""TF Serving's Predict API, as its REST documentation and its protos define it, on loopback."""

import base64
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import numpy as np
import tensorflow as tf
from cpp_loader import CppModel
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

_HTTP_STATUS = {"INVALID_ARGUMENT": 400, "NOT_FOUND": 404, "UNAVAILABLE": 503}


class Refusal(Exception):
    """Holds a gRPC status's name and a message."""


def _from_json(value):
    return base64.b64decode(value["b64"]) if isinstance(value, dict) else value.encode()


def _to_json(name, value):
    if isinstance(value, list):
        return [_to_json(name, each) for each in value]
    if not isinstance(value, bytes):
        return value
    return {"b64": base64.b64encode(value).decode()} if name.endswith("_bytes") else value.decode()


class StandIn(prediction_service_pb2_grpc.PredictionServiceServicer):
    """`received` gets each request's files. Each of `faults` spoils one request, in turn."""

    def __init__(self, folder):
        self.models = {path.parent.name: CppModel(path) for path in folder.glob("*/1")}
        self.received, self.faults = [], []
        self.http = ThreadingHTTPServer(("127.0.0.1", 0), _Rest)
        self.http.stand_in = self
        threading.Thread(target=self.http.serve_forever, daemon=True).start()
        self.grpc = grpc.server(
            ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)]
        )
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self.grpc)
        self.urls = {
            "rest": f"http://127.0.0.1:{self.http.server_port}",
            "grpc": f"grpc://127.0.0.1:{self.grpc.add_insecure_port('127.0.0.1:0')}",
        }
        self.grpc.start()

    def stop(self):
        self.http.shutdown()
        self.http.server_close()
        self.grpc.stop(0)

    def answer(self, model, signature, inputs):
        self.received.append(list(inputs.get("image_bytes", ())))
        if fault := self.faults and self.faults.pop(0):
            time.sleep(1.0 * (fault == "SLOW"))
            raise Refusal(fault.replace("SLOW", "UNAVAILABLE"), "a planned fault")
        if model not in self.models:
            raise Refusal("NOT_FOUND", f"Servable not found for request: Latest({model})")
        try:
            return self.models[model].run(signature or "serving_default", inputs)
        except ValueError as error:
            raise Refusal("INVALID_ARGUMENT", str(error)) from None

    def Predict(self, request, context):
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        try:
            outputs = self.answer(
                request.model_spec.name, request.model_spec.signature_name, inputs
            )
        except Refusal as refusal:
            context.abort(grpc.StatusCode[refusal.args[0]], refusal.args[1])
        return predict_pb2.PredictResponse(
            outputs={name: tf.make_tensor_proto(array) for name, array in outputs.items()}
        )


class _Rest(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            status, reply = 200, self._predict(body)
        except Refusal as refusal:
            status, reply = _HTTP_STATUS[refusal.args[0]], {"error": refusal.args[1]}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        with suppress(BrokenPipeError):  # The client has timed out.
            self.wfile.write(json.dumps(reply).encode())

    def _predict(self, body):
        address = re.fullmatch(r"/v1/models/([^/:]+):predict", self.path)
        if not address or ("instances" in body) == ("inputs" in body):
            raise Refusal("INVALID_ARGUMENT", f"Malformed request: POST {self.path}")
        given = body.get("instances") or body["inputs"]
        given = given["image_bytes"] if isinstance(given, dict) else given
        inputs = {"image_bytes": np.array([_from_json(each) for each in given], object)}
        outputs = self.server.stand_in.answer(address[1], body.get("signature_name"), inputs)
        columns = {name: _to_json(name, array.tolist()) for name, array in outputs.items()}
        if "inputs" in body:
            return {"outputs": columns}
        rows = zip(*columns.values(), strict=True)
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in rows]}

    def log_message(self, *ignored):
        pass
