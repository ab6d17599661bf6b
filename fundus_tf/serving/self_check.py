"""Holds an export to the Keras model's answers, from a fresh process, before it is published."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from fundus_tf.assets import SAMPLE
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.files import writing_to
from fundus_tf.inference.predictor import Predictor
from fundus_tf.outputs.base import Answer
from fundus_tf.serving.payload import payload


@dataclass(frozen=True)
class Limits:
    """The largest gap in a probability, the least Dice, and the share of labels that may change."""

    gap: float = 0.01
    dice: float = 0.99
    labels_changed: float = 1.0  # Within the gap, only a tie can change.


@dataclass
class Agreement:
    """Between the Keras model and its export, at the worst of the photographs seen so far."""

    photographs: int = 0
    largest_gap: float = 0.0
    lowest_dice: float | None = None
    labels_changed: int | None = None

    def add(self, expected: Mapping[str, Answer], found: Mapping[str, Answer]) -> None:
        differences = [answer.difference(found[name]) for name, answer in expected.items()]
        self.photographs += 1
        self.largest_gap = float(np.max([self.largest_gap, *(x.gap for x in differences)]))
        overlaps = [self.lowest_dice, *(x.dice for x in differences)]
        self.lowest_dice = min((dice for dice in overlaps if dice is not None), default=None)
        if changes := [x.is_changed for x in differences if x.is_changed is not None]:
            self.labels_changed = (self.labels_changed or 0) + any(changes)

    def require(self, limits: Limits) -> None:
        if not (
            self.largest_gap <= limits.gap
            and (self.lowest_dice is None or self.lowest_dice >= limits.dice)
            and (self.labels_changed or 0) <= limits.labels_changed * self.photographs
        ):
            raise FundusError(f"The export is not published, since its answers differ: {self}.")

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def on_cpu() -> AbstractContextManager[Any]:
    """Both sides of a check run there. A GPU may be full, and rounds products to TF32."""
    return tf.device("/device:CPU:0")


def probe(kind: str, model: Path, inputs: Iterable[bytes]) -> Iterator[dict[str, np.ndarray]]:
    """The export's answers, from a process that has nothing but the format's own runtime."""
    with tempfile.TemporaryDirectory() as folder, writing_to(Path(folder)):
        paths = []
        for index, contents in enumerate(inputs):
            paths.append(Path(folder, f"{index:06}.input"))
            paths[-1].write_bytes(contents)
        # `-P` keeps the script's neighbours from being imported in place of libraries.
        command = [sys.executable, "-P", str(Path(__file__).with_name("probe.py")), kind]
        done = subprocess.run(
            [*command, model.absolute(), folder],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},  # See `on_cpu`.
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if done.returncode:
            cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
            raise FundusError(f"The export is not published, since it does not run: {cause}")
        for path in paths:
            with np.load(path.with_suffix(".npz")) as stored:
                yield dict(stored)


def payloads(photographs: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """The file that a client would send for the sample and for each readable photograph.

    Both sides of a check get that one, since a converted file decodes anew.
    """
    files = {}
    for number, path in enumerate((SAMPLE, *photographs)):
        with suppress(ImageError), writing_to(folder):
            (file := folder / str(number)).write_bytes(payload(path)[0])
            files[path] = file
    return files


def check_saved_model(
    folder: Path, predictor: Predictor, photographs: Sequence[Path]
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as sent, on_cpu():
        answered = [
            (path, file.read_bytes(), answer)
            for path, file in payloads(photographs, Path(sent)).items()
            if (answer := predictor.examine(file)[0].answers)
        ]
    agreement = Agreement()
    served = probe("savedmodel", folder, (contents for _, contents, _ in answered))
    for (path, _, answer), found in zip(answered, served, strict=True):
        row = {name: values.tolist() for name, values in found.items()}
        if row["status"] != b"ok":
            raise FundusError(f"The export is not published, since it refuses {path}.")
        agreement.add(answer, predictor.description.from_served(row))
    agreement.require(Limits())
    return agreement.to_dict()
