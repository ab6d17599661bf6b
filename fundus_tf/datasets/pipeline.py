"""Feeds the trainer. A batch is a function of (seed, step), so a run can resume at any step."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fundus_tf.threads import WORKERS

Batch = dict[str, np.ndarray]


def batch_indices(seed: int, step: int, batch_size: int, count: int) -> np.ndarray:
    """This step's stretch of an endless series of shuffles of `range(count)`."""
    passes, places = np.divmod(np.arange(step * batch_size, (step + 1) * batch_size), count)
    shuffles = {
        n: np.random.default_rng([seed, n]).permutation(count) for n in set(passes.tolist())
    }
    return np.array([shuffles[n][place] for n, place in zip(passes, places, strict=True)])


def batches(load: Callable[[int], Batch], steps: range, replicas: int, own: range) -> Any:
    """A `tf.data.Dataset` of each step's batch for each of this machine's `own` replicas.

    The replicas take turns through the one series of batches, so no two get the same one.
    """
    import tensorflow as tf  # Other backends train without it.

    def numbers(step: tf.Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.range(step * replicas + own.start, step * replicas + own.stop)

    example = load(steps.start * replicas + own.start)

    def load_tensors(step: tf.Tensor) -> dict[str, tf.Tensor]:
        types = [array.dtype for array in example.values()]
        tensors = tf.numpy_function(lambda n: list(load(int(n)).values()), [step], types)
        return {
            name: tf.ensure_shape(tensor, array.shape)
            for (name, array), tensor in zip(example.items(), tf.nest.flatten(tensors), strict=True)
        }

    numbered = tf.data.Dataset.range(steps.start, steps.stop).flat_map(numbers)
    return numbered.map(load_tensors, num_parallel_calls=WORKERS, deterministic=True).prefetch(
        2 * len(own)
    )


def balanced(shares: np.ndarray) -> np.ndarray:
    """Indices in which each occurs at least once, and about as often as its share says."""
    totals = np.rint(np.cumsum(shares / shares.min())).astype(int)
    return np.repeat(np.arange(len(shares)), np.diff(totals, prepend=0))
