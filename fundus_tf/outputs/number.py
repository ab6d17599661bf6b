"""A number, such as an age."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.classes import MOST_NUMBERED_CLASSES
from fundus_tf.datasets.files.tables import as_number
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs import base
from fundus_tf.outputs.base import Column, Difference, Fitting, Place, Samples, Tensor
from fundus_tf.outputs.scores import Scores

_THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


def number_in(sample: Sample, column: str) -> float:
    if (number := as_number(sample.labels[column])) is None:
        raise sample.error(f"{column} must be a number or empty, not {sample.labels[column]!r}")
    return number


def require_plain_commas(samples: Samples, column: str) -> None:
    """`1,201` has a decimal comma only if some other cell shows that it does."""
    with_comma = [sample for sample in samples if "," in sample.labels.get(column, "")]
    if with_comma and all(re.fullmatch(_THOUSANDS, s.labels[column]) for s in with_comma):
        cell = with_comma[0].labels[column]
        raise with_comma[0].error(
            f"{column} may be {cell.replace(',', '')} or {cell.replace(',', '.')}. Write it so"
        )


@dataclass(frozen=True)
class NumberScores(Scores):
    labels: np.ndarray
    values: np.ndarray

    LABELS = ("labels",)
    PLOTS = ("scatter.png",)

    @property
    def headline(self) -> tuple[str, ...]:
        return ("mae", "r2")

    @np.errstate(invalid="ignore", divide="ignore")
    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        shares = weights / weights.sum(axis=1, keepdims=True, dtype=float)
        errors, centred = self.values - self.labels, self.labels - self.labels.mean()
        squared, variance = shares @ errors**2, shares @ centred**2 - (shares @ centred) ** 2
        return {
            "mae": shares @ np.abs(errors),
            "r2": np.where(variance > 1e-9 * np.mean(centred**2), 1 - squared / variance, np.nan),
            "rmse": np.sqrt(squared),
            "bias": shares @ errors,
        }

    def support(self, figure: str) -> int:
        return 0

    def rows(self) -> Iterator[dict[str, Any]]:
        for label, value in zip(self.labels.tolist(), self.values.tolist(), strict=True):
            yield {"truth": label, "predicted": float(f"{value:.6g}")}

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        from fundus_tf.outputs.plots import new_axes  # Slow to import.

        with new_axes(folder / "scatter.png") as axes:
            for name, scores in models.items():
                axes.scatter(scores.labels, scores.values, 12, alpha=0.6, label=name)
            ends = [scores.labels.min(), scores.labels.max()]
            axes.plot(ends, ends, "--", color="grey", linewidth=1)
            axes.set(xlabel="True", ylabel="Predicted")
            axes.legend(loc="upper left")


@dataclass(frozen=True)
class NumberAnswer(base.Answer):
    output: "Number"
    value: float

    @property
    def numbers(self) -> dict[str, float]:
        return {self.output.name: self.value}

    def cells(self) -> dict[str, Any]:
        # As text, one below 0 would be taken for a spreadsheet's formula.
        return {self.output.name: float(f"{self.value:.6g}")}

    def direction(self) -> np.ndarray:
        return np.array([1.0 if self.value >= self.output.mean else -1.0])

    def difference(self, other: Self) -> Difference:
        return Difference(abs(self.value - other.value) / (4 * self.output.spread))


@dataclass(frozen=True)
class Number(base.Output):
    """The network learns it less the training labels' `mean`, in units of their `spread`."""

    mean: float = 0.0
    spread: float = 1.0

    kind = "number"
    scores_type = NumberScores
    monitor = "explained_variance"

    def is_like(self, other: base.Output) -> bool:
        return replace(self, name=other.name) == other

    @classmethod
    def fits(cls, column: Column) -> int:
        numbers = [number for cell in column.cells if (number := as_number(cell)) is not None]
        # With a few cells such as `>90`, it is still one, and those are named as errors.
        if len(set(numbers)) < 2 or len(numbers) < 0.8 * len(column.cells):
            return base.UNFIT
        is_scale = all(x.is_integer() and abs(x) <= MOST_NUMBERED_CLASSES for x in numbers)
        return base.POSSIBLE if is_scale else base.PLAIN

    @classmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        return [cls(column.name) for column in columns]

    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        require_plain_commas(samples, self.name)
        self.labels([sample for sample in samples if self.name in sample.labels])
        return self, list(samples)

    def labels(self, samples: Samples) -> np.ndarray:
        return np.array([number_in(sample, self.name) for sample in samples])

    def suited_to(self, training: Samples) -> Self:
        if not (labels := self.labels(training)).std():
            raise FundusError(f"{self.name} is the same for all training photographs.")
        return replace(self, mean=float(labels.mean()), spread=float(labels.std()))

    def encode(self, sample: Sample, frame: Any) -> tuple[np.ndarray, np.ndarray]:
        return (self.labels([sample]) - self.mean) / self.spread, np.ones(1)

    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        from fundus_tf import layers

        return layers.NumberLoss()([logits, target, known])

    def as_target(self, logits: Tensor) -> Tensor:
        return logits

    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]:
        errors = summaries[:, 0] - (self.labels(samples) - self.mean) / self.spread
        mae = float(np.abs(errors).mean() * self.spread)
        return {self.monitor: float(1 - np.mean(errors**2)), "mae": mae}

    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        import keras

        return self, keras.layers.Rescaling(self.spread, self.mean)

    def answer(self, values: np.ndarray, field: FieldOfView) -> NumberAnswer:
        return NumberAnswer(self, float(values[0]))

    def columns(self, with_probability: bool) -> list[str]:
        return [self.name]

    def score(
        self, answer: Any, sample: Sample, field: FieldOfView, observer: int, errors: Path | None
    ) -> NumberScores:
        return NumberScores.of(sample, labels=number_in(sample, self.name), values=answer.value)

    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        return {self.key: values[0]}

    def blank(self, with_probability: bool) -> dict[str, Any]:
        return {self.key: -1.0}

    def from_served(self, row: Mapping[str, Any]) -> NumberAnswer:
        return NumberAnswer(self, float(row[self.key]))
