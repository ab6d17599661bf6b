"""Holds an export to the Keras model's answers, from a fresh process, before it is published."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from fundus_tf.assets import SAMPLE
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.files import writing_to
from fundus_tf.inference.classes import Classes
from fundus_tf.inference.predictor import Predictor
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

    def add(self, expected: np.ndarray, found: np.ndarray, threshold: float | None) -> None:
        self.photographs += 1
        self.largest_gap = float(np.maximum(self.largest_gap, np.abs(expected - found).max()))
        if threshold is None:
            self.labels_changed = (self.labels_changed or 0) + int(
                expected.argmax() != found.argmax()
            )

    def add_masks(self, expected: np.ndarray, found: np.ndarray) -> None:
        # The constant keeps a few stray pixels from failing a nearly empty mask.
        dice = float((2 * np.sum(expected & found) + 1000) / (expected.sum() + found.sum() + 1000))
        self.lowest_dice = dice if self.lowest_dice is None else min(dice, self.lowest_dice)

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
            if (answer := predictor.examine(file)[0].answer)
        ]
    agreement = Agreement()
    served = probe("savedmodel", folder, (contents for _, contents, _ in answered))
    for (path, _, answer), found in zip(answered, served, strict=True):
        if not found:
            raise FundusError(f"The export is not published, since it refuses {path}.")
        if isinstance(answer, Classes):
            agreement.add(answer.values, found["probability"], None)
        else:
            expected, threshold = answer.probability(), predictor.description.threshold or 0
            agreement.add(expected, found["probability"], threshold)
            # Rounding decides a pixel at the threshold, and a barely trained model has many.
            mask, is_tie = answer.mask(), np.abs(expected - threshold) < 0.001
            agreement.add_masks(mask, np.where(is_tie, mask, found["mask"]))
    agreement.require(Limits())
    return agreement.to_dict()
