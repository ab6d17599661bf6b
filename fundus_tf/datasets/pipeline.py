"""Feeds the trainer. A batch is a function of (seed, step), so a run can resume at any step."""

import tempfile
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.files import writing_to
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


def balanced_order(
    sets: Sequence[str], strata: Sequence[Hashable], balance: float, balance_sets: float
) -> np.ndarray:
    """Indices of samples, in which each occurs at least once.

    Args:
        balance: At 1, each stratum of a set occurs as often as any other of that set.
        balance_sets: At 1, each set occurs as often as any other.
    """
    kinds = list(zip(sets, strata, strict=True))
    set_sizes, sizes = Counter(sets), Counter(kinds)
    within = np.array([(sizes[kind] / set_sizes[kind[0]]) ** -balance for kind in kinds])
    totals = {name: within[np.equal(sets, name)].sum() for name in set_sizes}
    shares = within * [set_sizes[name] ** (1 - balance_sets) / totals[name] for name in sets]
    ends = np.rint(np.cumsum(shares / shares.min())).astype(int)
    return np.repeat(np.arange(len(shares)), np.diff(ends, prepend=0))


def on_disk(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """Stacks them in half precision, in a temporary file, which keeps memory use bounded."""
    with writing_to(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        for array in arrays:
            file.write(array.astype("float16").tobytes())
        file.flush()
        return np.memmap(file, "float16", "r").reshape(-1, *array.shape)
