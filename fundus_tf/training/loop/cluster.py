"""Which devices and machines train together, and which process writes the run."""

import json
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from fundus_tf import runtime
from fundus_tf.errors import FundusError


@dataclass(frozen=True)
class Cluster:
    """
    Attributes:
        strategy: A `tf.distribute` strategy, or None for one device.
        is_chief: Only this process validates and writes. The others only take steps.
    """

    strategy: Any = None
    is_chief: bool = True
    machines: int = 1

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync if self.strategy else 1

    def chiefs(self, values: Any) -> np.ndarray:
        """The chief's `values`. Every machine must ask at the same point, and waits for it."""
        values = np.asarray(values)
        if self.machines == 1:
            return values
        import tensorflow as tf

        def own(context: Any) -> tf.Tensor:
            speaks = context.replica_id_in_sync_group == 0
            return tf.constant(values if speaks else np.zeros_like(values), tf.float64)

        each = self.strategy.experimental_distribute_values_from_function(own)
        return self.strategy.reduce("SUM", each, axis=None).numpy().astype(values.dtype)


@cache
def cluster() -> Cluster:
    """All local GPUs, and the machines that `TF_CONFIG` names. Call it before any other op."""
    runtime.start()
    import keras

    if keras.backend.backend() != "tensorflow":
        return Cluster()
    import tensorflow as tf

    if os.environ.get("TF_CONFIG"):
        return _of_machines()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    return Cluster(tf.distribute.MirroredStrategy(devices) if len(devices) > 1 else None)


def _of_machines() -> Cluster:
    import tensorflow as tf

    try:
        config = json.loads(os.environ["TF_CONFIG"])
        roles, task = config["cluster"], config["task"]
        leader = "chief" if "chief" in roles else "worker"
        is_chief = (task["type"], task["index"]) == (leader, 0)
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
    except (KeyError, TypeError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise FundusError(
            f"TF_CONFIG gives no cluster ({type(error).__name__}: {error})."
        ) from None
    return Cluster(strategy, is_chief, len(roles.get("chief", [])) + len(roles.get("worker", [])))
