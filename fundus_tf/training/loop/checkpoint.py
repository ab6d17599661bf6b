"""All that a run needs to go on exactly where it was."""

import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fundus_tf.errors import FundusError
from fundus_tf.files import written_aside


@dataclass
class Position:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0.0
    loss_sum: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def save(path: Path, position: Position, variables: list[Any], best: list[np.ndarray]) -> None:
    arrays = [variable.numpy() for variable in variables] + best
    with written_aside(path, durable=True) as draft:
        np.savez(draft, *arrays, position=json.dumps(asdict(position)))


def restore(path: Path, variables: list[Any]) -> tuple[Position, list[np.ndarray]]:
    """Assigns the variables, and returns the position and the best weights so far."""
    if not path.exists():
        return Position(), []
    try:
        with np.load(path) as stored:
            arrays = [stored[f"arr_{index}"] for index in range(len(stored) - 1)]
            position = Position(**json.loads(stored["position"].item()))
    except (EOFError, KeyError, ValueError, zipfile.BadZipFile):
        raise FundusError(f"{path} is damaged. Delete it to start this run again.") from None
    current, best = arrays[: len(variables)], arrays[len(variables) :]
    if [array.shape for array in current] != [tuple(variable.shape) for variable in variables]:
        raise FundusError(f"{path} is of another network than this one. Choose another --out.")
    for variable, array in zip(variables, current, strict=True):
        variable.assign(array)
    return position, best
