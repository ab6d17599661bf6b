"""A loaded model, from photographs to answers."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from fundus_tf.description import Description
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.images.field import Frame
from fundus_tf.images.finding import find_photographs
from fundus_tf.images.photographs import (
    Photograph,
    image_array,
    photograph_of,
)
from fundus_tf.images.refusals import NEEDS_COLOUR
from fundus_tf.inference.explanation import Explanation
from fundus_tf.outputs.base import Answer
from fundus_tf.threads import first_call_alone, map_ahead

Source = str | os.PathLike[str] | np.ndarray | Image.Image
Forward = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class Prediction:
    """The result for one input. Only an `ok` one has an answer.

    Attributes:
        image: The file, or None for an array.
        status: `ok`, `not_fundus`, `unsupported` or `error`.
        detail: Why there is no answer.
        answers: By output. The properties below gather them, and are None where none applies.
    """

    image: Path | None
    status: str
    detail: str = ""
    answers: dict[str, Any] = field(default_factory=dict)
    explanation: Explanation | None = None

    def _each(self, name: str) -> Iterator[Any]:
        values = (getattr(answer, name, None) for answer in self.answers.values())
        return (value for value in values if value is not None)

    def _merged(self, name: str) -> Any:
        merged: dict[str, Any] = {}
        for part in self._each(name):
            merged |= part | merged
        return merged or None

    @property
    def mask(self) -> np.ndarray | None:
        """A model's one mask, at the photograph's own size. It is made when asked for."""
        return next(self._each("mask"), None)

    @property
    def probability(self) -> np.ndarray | None:
        """Each pixel's probability of belonging to that mask."""
        return next(self._each("probability"), None)

    @property
    def masks(self) -> dict[str, np.ndarray] | None:
        return self._merged("masks")

    @property
    def probability_maps(self) -> dict[str, np.ndarray] | None:
        return self._merged("probability_maps")

    @property
    def points(self) -> dict[str, tuple[float, float] | None] | None:
        """x and y in the upright photograph's pixels, or None for one that is not in view."""
        return self._merged("points")

    @property
    def numbers(self) -> dict[str, float] | None:
        return self._merged("numbers")

    @property
    def findings(self) -> list[str] | None:
        """Those that reach their thresholds."""
        return next(self._each("findings"), None)

    @property
    def label(self) -> str | None:
        """The most probable class."""
        return next(self._each("label"), None)

    @property
    def probabilities(self) -> dict[str, float] | None:
        """Of each class and finding. Where outputs share a name, the first one's."""
        return self._merged("probabilities")

    @property
    def p_referable(self) -> float | None:
        """A grader's probability of grade 2 or more."""
        return next(self._each("p_referable"), None)

    @property
    def refer(self) -> bool | None:
        """A grader's decision, by its stored threshold."""
        return next(self._each("refer"), None)


Examined = tuple[Prediction, Photograph | None]


class Predictor:
    """What `fundus_tf.load` returns.

    Args:
        make_forward: Gives `forward`, for the model's weights as they are then.

    Attributes:
        forward: Runs the model on a batch of `uint8` frames.
        parameters: The number of its weights.
    """

    def __init__(
        self,
        description: Description,
        make_forward: Callable[[], Forward],
        parameters: int,
        model: Any = None,
    ) -> None:
        self.description, self.parameters = description, parameters
        self._make_forward, self._model = make_forward, model
        self.forward, self._grad_cam = make_forward(), self._lazy_grad_cam()
        self._checksum, self._is_exposed = model and _checksum(model), False

    @property
    def model(self) -> Any:
        """The Keras model, or None if it came from a SavedModel. `predict` follows its changes."""
        self._is_exposed = self._model is not None
        return self._model

    def _follow_weights(self) -> None:
        """The graphs hold the weights as constants. Only who asked for `model` can change those."""
        if self._is_exposed and self._checksum != (now := _checksum(self._model)):
            self.forward, self._grad_cam = self._make_forward(), self._lazy_grad_cam()
            self._checksum = now

    def predict(self, inputs: Source | Iterable[Source], explain: bool = False) -> list[Prediction]:
        """One result for each file or RGB array, in order. A folder stands for its pictures."""
        return list(self.stream(inputs, explain))

    def stream(
        self, inputs: Source | Iterable[Source], explain: bool = False
    ) -> Iterator[Prediction]:
        """`predict`, one result at a time, for more inputs than fit in memory."""
        return (result for result, _ in self.examine_all(each_source(inputs), explain))

    def examine_all(
        self, sources: Iterable[Path | np.ndarray], explain: bool = False
    ) -> Iterator[Examined]:
        if explain:
            self.require_explainable()
        self._follow_weights()
        return map_ahead(lambda source: self.examine(source, explain), sources)

    def examine(self, source: Path | np.ndarray, explain: bool = False) -> Examined:
        """One input's result, and its pixels as they were decoded."""
        from fundus_tf.images.framing import frame_photograph  # Needs TensorFlow.

        size = self.description.frame_size
        path = source if isinstance(source, Path) else None
        try:
            photograph = photograph_of(source, size)
            frame = frame_photograph(photograph, size)
        except ImageError as error:
            return Prediction(path, error.status, str(error)), None
        if refusal := self.refusal(frame):
            return Prediction(path, "error", refusal), photograph
        answers = self.answers(frame)
        explanation = self._explanation(frame, answers) if explain else None
        return Prediction(path, "ok", answers=answers, explanation=explanation), photograph

    def refusal(self, frame: Frame) -> str:
        """Why this model cannot answer for the frame, if so."""
        return NEEDS_COLOUR if self.description.needs_colour and frame.is_grey else ""

    def answers(self, frame: Frame) -> dict[str, Answer]:
        return self.description.answers(self.forward(frame.pixels[None]), frame.field)

    def _explanation(self, frame: Frame, answers: dict[str, Answer]) -> Explanation:
        direction = answers[self.description.output.name].direction().astype("float32")
        outputs = self._grad_cam()(frame.pixels, direction)
        return Explanation({name: x.numpy() for name, x in outputs.items()}, frame.field)

    def require_explainable(self) -> None:
        if self.description.output.is_dense:
            raise FundusError(
                "Only classifiers are explained. Masks and points have their overlay."
            )
        if self._model is None:
            raise FundusError("Explaining needs the run folder or .keras file, not a SavedModel.")

    def _lazy_grad_cam(self) -> Callable[[], Any]:
        @cache
        def graph() -> Any:
            from fundus_tf.inference.grad_cam import grad_cam

            return first_call_alone(grad_cam(self._model, self.description.output))

        return graph


def _checksum(model: Any) -> int:
    return hash(tuple(zlib.crc32(x.tobytes()) for x in model.get_weights()))


def each_source(inputs: Any) -> Iterator[Path | np.ndarray]:
    if isinstance(inputs, str | os.PathLike):
        yield from find_photographs(Path(inputs).expanduser())
    elif isinstance(inputs, Image.Image):
        yield image_array(ImageOps.exif_transpose(inputs))
    elif hasattr(inputs, "shape") and len(inputs.shape) in (2, 3):
        yield np.asarray(inputs)
    elif isinstance(inputs, Iterable):
        for item in inputs:
            yield from each_source(item)
    else:
        raise TypeError(
            f"Expected paths or arrays of (height, width, 3), not {type(inputs).__name__}."
        )
