"""The one training loop: take steps, validate now and then, and keep a recent checkpoint."""

import math
import time

import keras

from fundus_tf.errors import FundusError
from fundus_tf.files import write_csv
from fundus_tf.progress import notice, progress_bar
from fundus_tf.training.loop import checkpoint
from fundus_tf.training.loop.checkpoint import Position
from fundus_tf.training.loop.cluster import cluster
from fundus_tf.training.loop.stepping import Stepper
from fundus_tf.training.run_folder import RunFolder
from fundus_tf.training.settings import Settings
from fundus_tf.training.task import Task

CHECKPOINT_SECONDS = 60


def fit(task: Task, settings: Settings, run: RunFolder) -> None:
    """Trains from the run's checkpoint, if any, and leaves the best weights in the chief's task."""
    is_chief = cluster().is_chief
    if not settings.steps:
        if is_chief:
            write_csv(run.history, [{"step": 0, "seconds": 0}])
        return
    stepper = Stepper(task, settings, cluster())
    position, best = (
        checkpoint.restore(run.checkpoint, stepper.variables) if is_chief else (Position(), [])
    )
    # Other machines start from the chief's state, so they need not see its checkpoint.
    position.step = int(cluster().chiefs(position.step))
    stepper.share(stepper.variables)
    if position.step:
        notice(f"Resuming at step {position.step} of {settings.steps}.")

    rounds = settings.validations
    validated = {math.ceil(settings.steps * (index + 1) / rounds) for index in range(rounds)}
    saved = started = time.monotonic()
    with progress_bar("Training", settings.steps, position.step) as advance:
        for loss in stepper.losses(range(position.step, settings.steps)):
            _count_step(position, loss, time.monotonic() - started)
            advance()
            is_due = position.step in validated
            if is_due:  # Each replica keeps batch statistics of its own.
                stepper.share(stepper.model.non_trainable_weights)
            if is_chief and is_due:
                stepper.update_task()
                if _validate(task, position):
                    best = task.training_model.get_weights()
            if is_chief and (is_due or time.monotonic() - saved > CHECKPOINT_SECONDS):
                checkpoint.save(run.checkpoint, position, stepper.variables, best)
                _write_history(run, position)
                saved = time.monotonic()
            started = time.monotonic()
    stepper.update_task()
    if is_chief:
        _write_history(run, position)
        task.training_model.set_weights(best)


def _count_step(position: Position, loss: float, seconds: float) -> None:
    position.step += 1
    position.loss_sum += loss
    position.seconds += seconds
    if not math.isfinite(loss):
        raise FundusError(
            f"The loss became {loss} at step {position.step}. Start a new run with a lower "
            "learning_rate."
        )


def _validate(task: Task, position: Position) -> bool:
    """Adds a row to the history, and returns whether it is the best so far."""
    since = position.history[-1]["step"] if position.history else 0
    figures = {"loss": position.loss_sum / (position.step - since)}
    figures |= {f"validation_{name}": value for name, value in task.validate().items()}
    notice(f"Step {position.step}: " + ", ".join(f"{k} {v:.4f}" for k, v in figures.items()))
    watched = f"validation_{task.monitor}"
    # An undefined figure beats nothing, and is beaten by anything.
    earlier = [row[watched] for row in position.history if not math.isnan(row[watched])]
    is_best = all(figures[watched] >= value for value in earlier)
    position.history.append(
        {"step": position.step, "seconds": round(position.seconds, 1), **figures}
    )
    position.loss_sum = 0.0
    return is_best


def _write_history(run: RunFolder, position: Position) -> None:
    if not position.history:
        return
    write_csv(run.history, position.history)
    if keras.backend.backend() == "tensorflow":
        from fundus_tf.training.loop.tensorboard_log import write_events

        write_events(run.tensorboard, position.history)
