"""The one training loop: fit in short stretches, validate, and checkpoint after each."""

import json
import math
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import keras
import numpy as np

from fundus_tf.data.pipeline import batches
from fundus_tf.errors import FundusError
from fundus_tf.files import write_csv, written_aside
from fundus_tf.progress import notice, progress_bar
from fundus_tf.training.optimizers import optimizer
from fundus_tf.training.recipe import Task
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings

CHECKPOINT_STEPS = 500


@dataclass
class _Position:
    """How far a run has come. With the variables, this is all that resuming needs."""

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def fit(task: Task, settings: Settings, run: RunFolder) -> None:
    """Trains from the run's checkpoint, if any, and leaves the best weights in the task."""
    if not settings.steps:
        write_csv(run.history, [{"step": 0, "seconds": 0}])
        return
    model = task.training_model
    model.compile(optimizer=optimizer(settings, model))
    model.optimizer.build(model.trainable_variables)
    # `variables` holds the random layers' counters, which a Keras weights file leaves out.
    variables = [
        *model.trainable_variables,
        *model.non_trainable_variables,
        *model.optimizer.variables,
    ]
    position, best = _restore(run.checkpoint, variables)
    if position.step:
        notice(f"Resuming at step {position.step} of {settings.steps}.")

    rounds = settings.validations
    validated = {math.ceil(settings.steps * (index + 1) / rounds) for index in range(rounds)}
    stops = validated | set(range(0, settings.steps, CHECKPOINT_STEPS))
    with progress_bar("Training", settings.steps, position.step) as advance:
        ticker = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: advance())
        for stop in sorted(stop for stop in stops if stop > position.step):
            started = time.monotonic()
            position.loss_sum += _fit_steps(task, range(position.step, stop), ticker)
            position.step = stop
            position.seconds += time.monotonic() - started
            if stop in validated and _validate(task, position):
                best = model.get_weights()
            _save(run.checkpoint, position, variables, best)
            _write_history(run, position)
    _write_history(run, position)
    model.set_weights(best)


def _fit_steps(task: Task, steps: range, callback: keras.callbacks.Callback) -> float:
    """Returns the sum of the steps' losses."""
    data = batches(task.batch, steps, keras.backend.backend())
    fitted = task.training_model.fit(
        data, steps_per_epoch=len(steps), shuffle=False, verbose=0, callbacks=[callback]
    )
    loss = fitted.history["loss"][0]
    if not math.isfinite(loss):
        raise FundusError(
            f"The loss became {loss} between steps {steps.start} and {steps.stop}. "
            "Start a new run with a lower learning_rate."
        )
    return loss * len(steps)


def _validate(task: Task, position: _Position) -> bool:
    """Adds a row to the history, and returns whether it is the best so far."""
    since = position.history[-1]["step"] if position.history else 0
    figures = {"loss": position.loss_sum / (position.step - since)}
    figures |= {f"validation_{name}": value for name, value in task.validate().items()}
    notice(f"Step {position.step}: " + ", ".join(f"{k} {v:.4f}" for k, v in figures.items()))
    watched = f"validation_{task.monitor}"
    is_best = all(figures[watched] >= row[watched] for row in position.history)
    position.history.append(
        {"step": position.step, "seconds": round(position.seconds, 1), **figures}
    )
    position.loss_sum = 0.0
    return is_best


def _write_history(run: RunFolder, position: _Position) -> None:
    if position.history:
        write_csv(run.history, position.history)


def _save(path: Path, position: _Position, variables: list[Any], best: list[np.ndarray]) -> None:
    arrays = [variable.numpy() for variable in variables] + best
    with written_aside(path) as draft:
        np.savez(draft, *arrays, position=json.dumps(asdict(position)))


def _restore(path: Path, variables: list[Any]) -> tuple[_Position, list[np.ndarray]]:
    if not path.exists():
        return _Position(), []
    with np.load(path) as stored:
        arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
        position = _Position(**json.loads(stored["position"].item()))
    current, best = arrays[: len(variables)], arrays[len(variables) :]
    if [array.shape for array in current] != [tuple(variable.shape) for variable in variables]:
        raise FundusError(f"{path} is of another network than this one. Choose another --out.")
    for variable, array in zip(variables, current, strict=True):
        variable.assign(array)
    return position, best
