"""Starts Keras and its backend without their start-up messages."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def start() -> None:
    """Call before importing any module that imports Keras or TensorFlow."""
    if "keras" in sys.modules:
        return
    # Otherwise a `keras.json` left by another project would choose.
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if os.environ.get("FUNDUS_TF_VERBOSE"):
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with silenced():  # Some lines come from C++ before that variable is read.
        import keras

        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            tf.get_logger().setLevel("ERROR")
            for gpu in tf.config.list_physical_devices("GPU"):
                tf.config.experimental.set_memory_growth(gpu, True)


@contextmanager
def silenced() -> Iterator[None]:
    """Drops all that goes to standard error, from C++ too, by moving the descriptor itself."""
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def device_name() -> str:
    """The backend, and the device that it computes on."""
    import keras

    device = keras.distribution.list_devices()[0] if keras.backend.backend() == "jax" else "CPU"
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        for gpu in tf.config.list_physical_devices("GPU")[:1]:
            device = tf.config.experimental.get_device_details(gpu).get("device_name", "GPU")
    return f"{device} ({keras.backend.backend()}, {os.cpu_count()} cores)"
