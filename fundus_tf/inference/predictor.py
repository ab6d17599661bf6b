"""A loaded model, from photographs to answers."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image, ImageOps

from fundus_tf.data.field import Frame
from fundus_tf.data.photographs import (
    Photograph,
    find_photographs,
    image_array,
    photograph_from_array,
    read_photograph,
)
from fundus_tf.description import Description
from fundus_tf.errors import ImageError
from fundus_tf.inference.vessels import Vessels
from fundus_tf.threads import map_ahead

Source = str | os.PathLike[str] | np.ndarray | Image.Image


@dataclass(frozen=True)
class Prediction:
    """The result for one input. Only an `ok` one has an answer.

    Attributes:
        image: The file, or None for an array.
        detail: Why there is no answer.
    """

    image: Path | None
    status: Literal["ok", "not_fundus", "error"]
    detail: str = ""
    answer: Vessels | None = None

    @property
    def mask(self) -> np.ndarray | None:
        """True on vessels, at the photograph's own size. It is made when asked for."""
        return self.answer.mask() if self.answer else None

    @property
    def probability(self) -> np.ndarray | None:
        """Each pixel's probability of being vessel, at the photograph's own size."""
        return self.answer.probability() if self.answer else None


@dataclass(frozen=True)
class Predictor:
    """What `fundus_tf.load` returns.

    Attributes:
        forward: Runs the model on a batch of `uint8` frames.
        parameters: The number of its weights.
        model: The Keras model, or None if it came from a SavedModel.
    """

    description: Description
    forward: Callable[[np.ndarray], Any]
    parameters: int
    model: Any = None

    def predict(self, inputs: Source | Iterable[Source]) -> list[Prediction]:
        """One result for each file or RGB array, in order. A folder stands for its pictures."""
        return list(self.stream(inputs))

    def stream(self, inputs: Source | Iterable[Source]) -> Iterator[Prediction]:
        """`predict`, one result at a time, for more inputs than fit in memory."""
        return map_ahead(lambda source: self.examine(source)[0], _each_source(inputs))

    def examine(self, source: Path | np.ndarray) -> tuple[Prediction, Photograph | None]:
        """One input's result, and its pixels as they were decoded."""
        from fundus_tf.data.framing import frame_photograph  # Needs TensorFlow.

        size = self.description.frame_size
        path = source if isinstance(source, Path) else None
        try:
            photograph = (
                read_photograph(path, size) if path else photograph_from_array(np.asarray(source))
            )
        except ImageError as error:
            return Prediction(path, "error", str(error)), None
        frame = frame_photograph(photograph, size)
        if frame is None:
            return Prediction(path, "not_fundus", "no fundus found in this picture"), photograph
        return Prediction(path, "ok", answer=self.answer(frame)), photograph

    def answer(self, frame: Frame) -> Vessels:
        assert self.description.threshold is not None
        framed = np.asarray(self.forward(frame.pixels[None]))[0, ..., 0]
        return Vessels(framed, frame.field, self.description.threshold)


def _each_source(inputs: Any) -> Iterator[Path | np.ndarray]:
    if isinstance(inputs, str | os.PathLike):
        yield from find_photographs(Path(inputs).expanduser())
    elif isinstance(inputs, Image.Image):
        yield image_array(ImageOps.exif_transpose(inputs))
    elif hasattr(inputs, "shape") and len(inputs.shape) in (2, 3):
        yield np.asarray(inputs)
    elif isinstance(inputs, Iterable):
        for item in inputs:
            yield from _each_source(item)
    else:
        raise TypeError(
            f"Expected paths or arrays of (height, width, 3), not {type(inputs).__name__}."
        )
