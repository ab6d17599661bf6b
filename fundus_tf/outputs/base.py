"""What every kind of output provides. Keras and TensorFlow are imported only where needed."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.scores import Scores

Tensor = Any
Samples = Sequence[Sample]
# In a graph: the photograph's shape, and its field of view's `box` and `visible`.
Place = Sequence[Tensor]
# How well a column suits a kind. The best fit wins, and a tie is the user's to settle.
UNFIT, POSSIBLE, LIKELY, PLAIN, CERTAIN = range(5)


class Column(NamedTuple):
    """A column of labels.

    Attributes:
        cells: Those that are not empty.
        is_label: It is called what a column of classes usually is.
        others: The names of all the columns.
    """

    name: str
    cells: Sequence[str]
    is_label: bool
    others: Sequence[str]


class Fitting(NamedTuple):
    """The settings of a run that losses and thresholds depend on."""

    focal: float = 0.0
    ordinal: float = 0.0
    dice: float = 0.0
    sensitivity: float = 0.95
    threshold: float | None = None
    positive: str | None = None


class Difference(NamedTuple):
    """Between two answers: the largest gap on a scale of 0 to 1, and what else applies."""

    gap: float
    dice: float | None = None
    is_changed: bool | None = None


def plain_name(name: str) -> str:
    """A user's word as one that is safe in the name of a file, a layer or a tensor."""
    if re.fullmatch(r"[A-Za-z0-9]\w{0,39}", name, re.ASCII):
        return name
    words = re.findall(r"[A-Za-z0-9]+", name)
    return "_".join([*words, f"{zlib.crc32(name.encode(errors='replace')):08x}"])[-40:].lstrip("_")


class Answer(ABC):
    """One output's answer for one photograph, in the photograph's own pixels."""

    def cells(self) -> dict[str, Any]:
        """Those of `Output.columns` that are no pictures."""
        return {}

    def pictures(self, with_probability: bool) -> dict[str, np.ndarray]:
        """By column, as `Output.endings` names them."""
        return {}

    def drawn_on(self, picture: np.ndarray) -> np.ndarray:
        """`picture` is the photograph at any size."""
        return picture

    def direction(self) -> np.ndarray:
        """Weights of the logits. A heat map shows what raises their sum."""
        raise NotImplementedError

    @abstractmethod
    def difference(self, other: Self) -> Difference: ...


@dataclass(frozen=True)
class Output(ABC):
    """
    Attributes:
        name: Samples label it under this name.
        classes: The names of what it tells apart, if it has several values.
        monitor: The validation figure by which weights are chosen. Higher is better.
        is_dense: Its logits and labels are maps, which move with the image.
    """

    name: str
    classes: tuple[str, ...] = ()

    kind: ClassVar[str]
    scores_type: ClassVar[type[Scores]]
    monitor: ClassVar[str]
    is_dense: ClassVar[bool] = False

    @property
    def key(self) -> str:
        return plain_name(self.name)

    def __str__(self) -> str:
        return f"{self.name} ({self.kind}{': ' if self.classes else ''}{', '.join(self.classes)})"

    def is_like(self, other: "Output") -> bool:
        """Whether the two networks' logits mean the same."""
        return (self.kind, self.classes) == (other.kind, other.classes)

    def to_dict(self) -> dict[str, Any]:
        stored = {key: value for key, value in asdict(self).items() if key != "name"}
        return {"task": self.name, "kind": self.kind, **stored}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**as_fields({**stored, "name": stored["task"]}, cls))

    # Labels

    @classmethod
    def fits(cls, column: Column) -> int:
        return UNFIT

    @classmethod
    @abstractmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        """The outputs that the data can teach, given the columns that are of this kind."""

    @property
    def target(self) -> str:
        """What `Sample.has_label` is asked, once the samples are `matched`."""
        return self.name

    @property
    def label_columns(self) -> tuple[str, ...]:
        """Those that its labels may be read from."""
        return (self.target,)

    @property
    def stand_ins(self) -> tuple[str, ...]:
        """The labels that can score it, if the data's one label may be called otherwise."""
        return ()

    @abstractmethod
    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        """The output as it reads these data, and the samples with their labels in its own form."""

    def require_plain_meaning(self, samples: Samples) -> None:  # noqa: B027
        """Refuses labels that could as well mean something else."""

    def check_label(self, sample: Sample, field: FieldOfView) -> None:  # noqa: B027
        """Raises `UnusableFile` for a label that does not fit its photograph."""

    def groups(self, sample: Sample) -> list[str]:
        """The sample's classes, which splits spread evenly and sampling balances."""
        return []

    def counted(self, sample: Sample) -> list[str]:
        """The rows of `check`'s table that a labelled sample counts in."""
        return self.groups(sample) or ["known"]

    # Training

    @property
    def units(self) -> int:
        """How many logits it takes, at each place if it is dense."""
        return max(len(self.classes), 1)

    def suited_to(self, training: Samples) -> Self:
        return self

    @abstractmethod
    def encode(self, sample: Sample, frame: Any) -> tuple[np.ndarray, np.ndarray]:
        """A labelled sample's target for each unit, and 1 for each unit that is known.

        Here and in `summary`, only a dense output is given the sample's `Frame`.
        """

    @abstractmethod
    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        """Applies a layer that adds the loss."""

    def as_target(self, logits: Tensor) -> Tensor:
        """A teacher's logits in the form of `encode`."""
        import keras

        return keras.ops.sigmoid(logits)

    def raw(self, logits: Tensor, frames: Tensor) -> Tensor:
        """The model's answer before it is fitted to the validation data."""
        return logits

    def summary(self, raw: np.ndarray, sample: Sample, frame: Any) -> np.ndarray:
        """What validation keeps of one `raw` answer."""
        return raw

    @abstractmethod
    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]: ...

    @abstractmethod
    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        """The output with its thresholds, and what takes `raw` to the model's answer."""

    # Answers

    @abstractmethod
    def answer(self, values: np.ndarray, field: FieldOfView) -> Answer: ...

    @abstractmethod
    def columns(self, with_probability: bool) -> list[str]:
        """Those of `predictions.csv`."""

    def endings(self) -> dict[str, str]:
        """For each column that names a picture, how that file's name ends."""
        return {}

    @abstractmethod
    def score(
        self, answer: Any, sample: Sample, field: FieldOfView, observer: int, errors: Path | None
    ) -> Scores:
        """`errors` may get a picture of where the answer is wrong."""

    def protocol(self) -> dict[str, Any]:
        """What `metrics.json` says of how its answers were decided."""
        return {}

    # Serving

    @abstractmethod
    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        """`answer` in a TensorFlow graph."""

    @abstractmethod
    def blank(self, with_probability: bool) -> dict[str, Any]:
        """The same names, for a photograph that gets no answer. JSON has no NaN."""

    @abstractmethod
    def from_served(self, row: Mapping[str, Any]) -> Answer: ...


def as_fields(stored: Mapping[str, Any], kind: Any) -> dict[str, Any]:
    """The entries that are fields of the dataclass `kind`, with JSON's lists as tuples again."""

    def as_tuples(value: Any) -> Any:
        return tuple(map(as_tuples, value)) if isinstance(value, list) else value

    return {each.name: as_tuples(stored[each.name]) for each in fields(kind) if each.name in stored}
