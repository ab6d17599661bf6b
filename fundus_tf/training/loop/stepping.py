"""Takes optimiser steps: on one device or many, in single or mixed precision."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import Any

import keras

from fundus_tf.datasets.pipeline import batches
from fundus_tf.errors import FundusError
from fundus_tf.training.loop.cluster import Cluster
from fundus_tf.training.loop.optimizers import optimizer
from fundus_tf.training.settings import Settings
from fundus_tf.training.task import Task

# The layers that hold a network's time and memory. Enhancement, geometry and losses stay exact.
_BULK = (
    *("Conv2D", "DepthwiseConv2D", "Conv2DTranspose", "FoldedConvolution", "SharedDilations"),
    *("BatchNormalization", "Activation", "ReLU", "ZeroPadding2D", "Add", "Multiply"),
)


class Stepper:
    """Trains the task's model itself, or a copy that is mirrored or in mixed precision.

    The task's own layers thus stay plain float32 ones, which it validates and saves.

    Attributes:
        variables: All that resuming needs, the random layers' counters included.
    """

    def __init__(self, task: Task, settings: Settings, cluster: Cluster) -> None:
        self.task, self.cluster = task, cluster
        mixed = is_mixed(settings)
        with cluster.strategy.scope() if cluster.strategy else nullcontext():
            plain = task.training_model
            self.model = _copy(plain, mixed) if mixed or cluster.strategy else plain
            self.optimizer = optimizer(settings, self.model)
            self.optimizer.build(self.model.trainable_variables)
        own = [*self.model.trainable_variables, *self.model.non_trainable_variables]
        self.variables = [*own, *self.optimizer.variables]

    def share(self, variables: Sequence[Any]) -> None:
        """Gives every replica the first one's values. All machines must call this together."""
        for variable in variables if self.cluster.strategy else ():
            variable.assign(self.cluster.chiefs(variable.numpy()))

    def update_task(self) -> None:
        if self.model is not self.task.training_model:
            self.task.training_model.set_weights(self.model.get_weights())

    def losses(self, steps: range) -> Iterator[float]:
        """Takes one step for each loss that it yields."""
        if not steps:
            return
        if keras.backend.backend() == "tensorflow":
            yield from self._tensorflow_losses(steps)
            return
        self.model.compile(optimizer=self.optimizer)
        for step in steps:
            self.model.reset_metrics()
            yield float(self.model.train_on_batch(self.task.batch(step)))

    def _tensorflow_losses(self, steps: range) -> Iterator[float]:
        import tensorflow as tf

        strategy = self.cluster.strategy or tf.distribute.get_strategy()
        replicas, weights = self.cluster.replicas, self.model.trainable_variables

        # Keras's own `fit` fails on several machines, and compiles with XLA, which cannot warp.
        def on_replica(batch: Any) -> tf.Tensor:
            with tf.GradientTape() as tape:
                self.model(batch, training=True)
                loss = tf.add_n([tf.cast(x, tf.float32) for x in self.model.losses]) / replicas
            self.optimizer.apply(tape.gradient(loss, weights), weights)
            return loss

        def step(batch: Any) -> tf.Tensor:
            return strategy.reduce("SUM", strategy.run(on_replica, (batch,)), axis=None)

        def own_batches(context: Any) -> Any:
            local = replicas // context.num_input_pipelines
            first = context.input_pipeline_id * local
            return batches(self.task.batch, steps, replicas, range(first, first + local))

        traced = tf.function(step, autograph=False)
        try:
            fed = iter(strategy.distribute_datasets_from_function(own_batches))
            for _ in steps:
                yield float(traced(next(fed)))
        except tf.errors.OpError as error:
            cause = error.message.strip().splitlines()
            raise FundusError(
                f"Training stopped ({type(error).__name__}: {_telling_line(cause)}). "
                "Mend that, and run the same command to resume."
            ) from None


def _telling_line(lines: list[str]) -> str:
    """TensorFlow wraps the cause in a stack trace."""
    telling = [line for line in lines if "Error: " in line or "OOM" in line]
    return (telling or lines[-2:] or [""])[0].strip()[:300]


def is_mixed(settings: Settings) -> bool:
    """By default on GPUs that have bfloat16, whose range needs no loss scaling."""
    if settings.precision != "auto":
        return settings.precision == "mixed"
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    gpus = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return min((gpu.get("compute_capability", (0, 0)) for gpu in gpus), default=(0, 0)) >= (8, 0)


def _copy(model: keras.Model, mixed: bool) -> keras.Model:
    def copy_layer(layer: Any) -> Any:
        config = layer.get_config()
        if mixed and isinstance(layer, keras.Layer) and type(layer).__name__ in _BULK:
            config["dtype"] = "mixed_bfloat16"
        return type(layer).from_config(config)

    copy = keras.models.clone_model(model, clone_function=copy_layer, recursive=True)
    copy.set_weights(model.get_weights())
    return copy
