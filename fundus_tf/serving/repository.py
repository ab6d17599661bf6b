"""The files beside exported models that tell TF Serving, or Docker Compose, to serve them."""

import json
import re
import shlex
from pathlib import Path

from fundus_tf.errors import FundusError
from fundus_tf.files import is_ours, write_text
from fundus_tf.inference.weights import SCREENING_FILE
from fundus_tf.progress import notice

# Each format's main file.
FORMATS = {"savedmodel": "saved_model.pb", "litert": "model.tflite", "openvino": "model.xml"}
_OURS = "# Written by fundus-tf export, which replaces it. Delete this line to keep your changes.\n"
# A photograph takes far longer than the wait, and each is a pass of its own through the network.
_BATCHING = """\
max_batch_size { value: 32 }
batch_timeout_micros { value: 0 }
max_enqueued_batches { value: 64 }
num_batch_threads { value: 2 }
"""
# The newest release. The exports use no op that it lacks.
_IMAGE = "tensorflow/serving:2.20.0"
_SOCKET = "serving.sock"
_COMPOSE = """\
services:
  serving:
    image: {image}
    command: {flags}
    # TF Serving asks for no password, so only this machine is let in.
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    volumes: [".:/models:ro"]
"""


def model_name(text: str) -> str:
    """A name that fits in a URL and in a configuration file."""
    if not (name := re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")) or name.isdecimal():
        return f"model-{name}".strip("-")
    return name


def served_models(out: Path) -> dict[str, Path]:
    """By name: `out` itself if it holds versions, and each of its subfolders that does."""
    out = out.resolve()
    folders = [f for f in (out, *sorted(out.glob("[!.]*"))) if any(f.glob("[0-9]*/saved_model.pb"))]
    models = {model_name(folder.name): folder for folder in folders}
    if len(models) < len(folders):
        raise FundusError(f"Two models in {out} would be served under one name. Rename one.")
    return models


def write_configuration(out: Path) -> None:
    models, root = served_models(out), out.resolve()
    mounted = {name: Path("/models", path.relative_to(root)) for name, path in models.items()}
    files = {
        "models.config": _model_list(mounted),
        "models.local.config": _model_list(models),
        "batching.config": _BATCHING,
        "compose.yaml": _COMPOSE.format(image=_IMAGE, flags=json.dumps(_CONTAINER_FLAGS)),
    }
    for name, text in files.items():
        if (out / name).exists() and not is_ours(out / name, re.escape(_OURS)):
            notice(f"{out / name} is not ours, and is left as it is.")
        else:
            write_text(out / name, _OURS + text)


def _model_list(models: dict[str, Path]) -> str:
    entries = [
        f'  config {{ name: "{name}" base_path: {json.dumps(path.as_posix(), ensure_ascii=False)} '
        'model_platform: "tensorflow" }\n'
        for name, path in models.items()
    ]
    return f"model_config_list {{\n{''.join(entries)}}}\n"


def _flags(folder: Path, model_list: str) -> list[str]:
    return [
        f"--model_config_file={(folder / model_list).as_posix()}",
        "--model_config_file_poll_wait_seconds=5",  # By default a new model needs a restart.
        "--rest_api_timeout_in_ms=600000",  # The default of 30 s is too short for a full batch.
        "--enable_batching=true",
        f"--batching_parameters_file={(folder / 'batching.config').as_posix()}",
    ]


_CONTAINER_FLAGS = _flags(Path("/models"), "models.config")


def serving_commands(out: Path) -> str:
    root = out.resolve()
    ports = ["-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501"]
    compose = ["docker", "compose", "-f", (root / "compose.yaml").as_posix(), "up"]
    docker = ["docker", "run", "--rm", *ports, "-v", f"{root.as_posix()}:/models:ro", _IMAGE]
    # Its ports always listen on every interface, and no flag changes that.
    binary = ["tensorflow_model_server", "--port=0", f"--grpc_socket_path={_SOCKET}"]
    ask = [
        f"POST http://localhost:8501/v1/models/{name}:predict (see docs/serving.md)"
        if any(folder.glob(f"*/{SCREENING_FILE}"))
        else f"fundus-tf predict --server http://localhost:8501 --model {name} --out answers PATH"
        for name, folder in served_models(out).items()
    ]
    return "\n".join(
        [
            "Serve with one of:",
            *(f"  {shlex.join(words)}" for words in (compose, docker + _CONTAINER_FLAGS)),
            "Then ask with:",
            *(f"  {line}" for line in ask),
            f"Without Docker, serve on a socket, and ask with --server unix:{_SOCKET}",
            f"  {shlex.join(binary + _flags(root, 'models.local.config'))}",
        ]
    )
