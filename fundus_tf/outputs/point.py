"""A point, such as the fovea. It is learnt as a round spot, which moves with the image."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from fundus_tf.datasets.files.tables import column_key
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.errors import FundusError, UnusableFile
from fundus_tf.images.field import FieldOfView, Frame
from fundus_tf.outputs import base
from fundus_tf.outputs.base import Column, Difference, Fitting, Place, Samples, Tensor
from fundus_tf.outputs.number import number_in, require_plain_commas
from fundus_tf.outputs.scores import Details, Scores

# The spot's standard deviation, as a share of the frame's side.
_SPOT = 0.03
# A point is in view if its spot is at least this bright, against the usual one in validation.
_FAINTEST = 0.25


def spot(point: np.ndarray, size: int) -> np.ndarray:
    """The map that stands for a point, whose x and y are shares of the side."""
    offsets = (np.arange(size) + 0.5) / size - point[:, None]
    across, down = np.exp(-0.5 * (offsets / _SPOT) ** 2)
    return np.outer(down, across)


def _point_of(column: Column) -> str | None:
    named = re.fullmatch(r"(.+?)[\W_]+[xy]\W*", column.name, re.IGNORECASE)
    present = set(map(column_key, column.others))
    return named[1] if named and {column_key(named[1] + axis) for axis in "xy"} <= present else None


@dataclass(frozen=True)
class PointScores(Scores):
    """`labels` and `points` are x and y, and the latter NaN where none was found."""

    labels: np.ndarray
    points: np.ndarray
    diameters: np.ndarray
    point: np.ndarray

    SHARED = ("point",)
    LABELS = ("labels", "point")
    PLOTS = ("distances.png",)

    @property
    def headline(self) -> tuple[str, ...]:
        return (f"distance_{self.point}", f"found_{self.point}")

    @property
    def distances(self) -> np.ndarray:
        return np.linalg.norm(self.points - self.labels, axis=1)

    @np.errstate(invalid="ignore", divide="ignore")
    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        found, distances = weights @ ~np.isnan(self.distances), np.nan_to_num(self.distances)
        return {
            f"distance_{self.point}": weights @ distances / found,
            f"relative_distance_{self.point}": weights @ (distances / self.diameters) / found,
            f"found_{self.point}": found / weights.sum(axis=1),
        }

    def support(self, figure: str) -> int:
        return super().support(figure) if figure.startswith("found_") else 0

    def rows(self) -> Iterator[dict[str, Any]]:
        name = self.point
        header = (
            f"truth_{name}_x",
            f"truth_{name}_y",
            f"{name}_x",
            f"{name}_y",
            f"distance_{name}",
        )
        for values in np.column_stack([self.labels, self.points, self.distances]).round(2).tolist():
            yield {key: "" if math.isnan(x) else x for key, x in zip(header, values, strict=True)}

    @classmethod
    def details(cls, facts: Mapping[str, Any]) -> Details:
        note = (
            "Distances are means over the points that were found: in the photographs' pixels, and "
            "relative to the diameter of the field of view."
        )
        return Details(notes=[note])

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        from fundus_tf.outputs.plots import new_axes  # Slow to import.

        with new_axes(folder / "distances.png") as axes:
            for name, scores in models.items():
                distances = np.r_[0, np.sort(scores.distances)]
                axes.step(distances, np.linspace(0, 1, len(distances)), where="post", label=name)
            axes.set(xlabel="Distance in pixels", ylabel="Share found within it", ylim=(0, 1.01))
            axes.grid(alpha=0.3)
            axes.legend(loc="lower right")


@dataclass(frozen=True)
class PointAnswer(base.Answer):
    """`point` is x and y in a photograph of `shape`, or None if it is not in view."""

    name: str
    point: tuple[float, float] | None
    shape: tuple[int, int]

    @property
    def points(self) -> dict[str, tuple[float, float] | None]:
        return {self.name: self.point}

    def cells(self) -> dict[str, Any]:
        x, y = (round(value, 1) for value in self.point) if self.point else ("", "")
        return {f"{self.name}_x": x, f"{self.name}_y": y}

    def drawn_on(self, picture: np.ndarray) -> np.ndarray:
        if not self.point:
            return picture
        x, y = (round((value + 0.5) * len(picture) / self.shape[0] - 0.5) for value in self.point)
        picture, line = picture.copy(), max(len(picture) // 400, 1)
        for colour, width in (((0, 0, 0), 3 * line), ((255, 255, 255), line)):
            cv2.drawMarker(picture, (x, y), colour, cv2.MARKER_CROSS, len(picture) // 20, width)
        return picture

    def difference(self, other: Self) -> Difference:
        gap = math.dist(self.point, other.point) if self.point and other.point else 0.0
        return Difference(gap / max(self.shape), is_changed=bool(self.point) != bool(other.point))


@dataclass(frozen=True)
class Point(base.Output):
    """Its columns are `<name>_x` and `<name>_y`. The top left pixel's centre is (0, 0).

    The model answers x and y as shares of the frame's side, and how bright the spot is.

    Attributes:
        threshold: With a fainter spot than this, the point is not in view.
    """

    threshold: float = 0.0

    kind = "point"
    scores_type = PointScores
    monitor = "closeness"
    is_dense = True

    @classmethod
    def fits(cls, column: Column) -> int:
        return base.CERTAIN + 1 if _point_of(column) else base.UNFIT

    @classmethod
    def found_in(
        cls, columns: Sequence[Column], samples: Samples, options: LabelOptions
    ) -> list[Self]:
        names: dict[str, str] = {}
        for column in columns:
            if not (name := _point_of(column)):
                raise FundusError(f"A point needs the columns {column.name}_x and {column.name}_y.")
            names.setdefault(column_key(name), name)
        return [cls(name) for name in names.values()]

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (f"{self.name}_x", f"{self.name}_y")

    @property
    def target(self) -> str:
        return self.label_columns[0]

    def matched(self, samples: Samples, options: LabelOptions) -> tuple[Self, list[Sample]]:
        labelled = [s for s in samples if any(map(s.has_label, self.label_columns))]
        for column in self.label_columns:
            require_plain_commas(labelled, column)
        for sample in labelled:
            if not all(map(sample.has_label, self.label_columns)):
                raise sample.error(f"{' and '.join(self.label_columns)} must both be given")
        if labelled and np.abs([self._label(sample) for sample in labelled]).max() <= 2:
            raise FundusError(f"{' and '.join(self.label_columns)} must be pixels, not shares.")
        return self, list(samples)

    def _label(self, sample: Sample) -> np.ndarray:
        return np.array([number_in(sample, column) for column in self.label_columns])

    def check_label(self, sample: Sample, field: FieldOfView) -> None:
        (x, y), (height, width) = self._label(sample), field.shape
        # Tools write -1 or the corner for a point that they did not find.
        if not (0 <= x <= width and 0 <= y <= height) or x == y == 0:
            raise UnusableFile(
                f"{sample.image} is {width} x {height}, but its {self.name} is at {x:g}, {y:g}. "
                "Leave the cells of a point that is not in view empty."
            )

    def in_frame(self, sample: Sample, field: FieldOfView) -> np.ndarray:
        return field.in_frame(self._label(sample))

    def encode(self, sample: Sample, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        return spot(self.in_frame(sample, frame.field), len(frame.pixels))[..., None], np.ones(1)

    def loss(self, logits: Tensor, target: Tensor, known: Tensor, fitting: Fitting) -> Tensor:
        from fundus_tf import layers

        return layers.BinaryLoss(dice=1.0)([logits, target, known])

    def raw(self, logits: Tensor, frames: Tensor) -> Tensor:
        import keras

        from fundus_tf import layers

        return layers.SpotCentre()(layers.InsideField()([keras.ops.sigmoid(logits), frames]))

    def summary(self, raw: np.ndarray, sample: Sample, frame: Frame) -> np.ndarray:
        return np.array([math.dist(raw[:2], self.in_frame(sample, frame.field)), raw[2]])

    def validation_figures(self, summaries: np.ndarray, samples: Samples) -> dict[str, float]:
        distances = summaries[:, 0]
        closeness = float(np.mean(np.exp(-distances / (2 * _SPOT))))
        return {self.monitor: closeness, "relative_distance": float(distances.mean())}

    def fitted(
        self, summaries: np.ndarray, samples: Samples, fitting: Fitting
    ) -> tuple[Self, Callable[[Tensor], Tensor]]:
        threshold = _FAINTEST * float(np.median(summaries[:, 1]))
        return replace(self, threshold=threshold), lambda raw: raw

    def answer(self, values: np.ndarray, field: FieldOfView) -> PointAnswer:
        top, left, bottom, right = field.box
        x, y = (values[:2] * (right - left, bottom - top) + (left, top) - 0.5).clip(0).tolist()
        return PointAnswer(self.name, (x, y) if values[2] >= self.threshold else None, field.shape)

    def columns(self, with_probability: bool) -> list[str]:
        return list(self.label_columns)

    def score(
        self, answer: Any, sample: Sample, field: FieldOfView, observer: int, errors: Path | None
    ) -> PointScores:
        self.check_label(sample, field)
        return PointScores.of(
            sample,
            labels=self._label(sample),
            points=answer.point or (math.nan, math.nan),
            diameters=field.box[3] - field.box[1],
            point=np.array(self.name),
        )

    def served(self, values: Tensor, place: Place, with_probability: bool) -> dict[str, Tensor]:
        import tensorflow as tf

        corner, far = tf.unstack(tf.reshape(tf.cast(place[1], tf.float32), [2, 2])[:, ::-1])
        point = tf.nn.relu(values[:2] * (far - corner) + corner - 0.5)
        x, y = tf.unstack(tf.where(values[2] >= self.threshold, point, -1.0))
        size = tf.ensure_shape(place[0], [2])
        return {f"{self.key}_x": x, f"{self.key}_y": y, "image_size": size}

    def blank(self, with_probability: bool) -> dict[str, Any]:
        return {f"{self.key}_x": -1.0, f"{self.key}_y": -1.0, "image_size": [0, 0]}

    def from_served(self, row: Mapping[str, Any]) -> PointAnswer:
        x, y = (float(row[f"{self.key}_{axis}"]) for axis in "xy")
        return PointAnswer(self.name, (x, y) if x >= 0 else None, tuple(row["image_size"]))
