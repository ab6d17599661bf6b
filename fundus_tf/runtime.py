"""Starts Keras and its backend quickly, and without their start-up messages."""

import ctypes
import gc
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from fundus_tf.threads import WORKERS

# Keras or TensorFlow imports each of these if it is installed, for features that no command uses.
_KERAS_EXTRAS = ("sklearn", "pandas", "matplotlib", "IPython", "tensorboard")
_hidden: list[str] = []
# glibc's `mallopt` parameters, by their numbers in malloc.h, and what they are set to.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_ALLOCATOR = {_TRIM_THRESHOLD: 2**29, _MMAP_THRESHOLD: 2**25, _ARENA_MAX: 1}


def own_the_process() -> None:
    """For a command that runs no user's code. It halves the time to the first answer."""
    if "keras" not in sys.modules:
        _hidden[:] = _KERAS_EXTRAS


def share_cores_between_photographs() -> None:
    """For a command with several photographs under way. Splitting each op too only adds waiting."""
    if "keras" not in sys.modules:
        each = math.ceil((os.cpu_count() or 1) / WORKERS)
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(each))


@cache
def start() -> None:
    """Call before importing any module that imports Keras or TensorFlow."""
    # TensorFlow reads this as it first uses a GPU, and would otherwise take all of its memory.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    _reuse_freed_memory()
    if "keras" in sys.modules:
        return
    # Otherwise a `keras.json` left by another project would choose.
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    if os.environ.get("FUNDUS_TF_VERBOSE"):
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with silenced(), _importing():  # Some lines come from C++ before that variable is read.
        import keras

        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            tf.get_logger().setLevel("ERROR")
            tf.config.list_physical_devices()  # Looking for GPUs prints lines too.


def _reuse_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, which then has to clear it again."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        for parameter, value in _ALLOCATOR.items():
            ctypes.CDLL(None).mallopt(parameter, value)


@contextmanager
def _importing() -> Iterator[None]:
    """Imports make a million objects that all stay, so looking for garbage among them is waste."""
    hidden = [name for name in _hidden if name not in sys.modules]
    was_collecting = gc.isenabled()
    gc.disable()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        if _hidden:
            gc.freeze()
        if was_collecting:
            gc.enable()


@contextmanager
def silenced() -> Iterator[None]:
    """Drops all that goes to standard error, from C++ too, by moving the descriptor itself."""
    sys.stderr.flush()
    terminal = os.dup(2)
    with open(os.devnull, "wb") as sink:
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
