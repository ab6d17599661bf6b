"""The scores of all of a model's outputs. An image counts for those that it has labels for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.outputs.base import plain_name
from fundus_tf.outputs.kinds import KINDS, distinct_names
from fundus_tf.outputs.scores import Scores


def kind_of(stored: Mapping[str, Any]) -> str:
    """Of one output's report or arrays. Format 1 had two kinds, and did not name them."""
    return str(stored.get("kind", "classes" if "classes" in stored else "masks"))


def _kind(scores: Scores) -> str:
    return next(name for name, kind in KINDS.items() if type(scores) is kind.scores_type)


@dataclass(frozen=True)
class ModelScores:
    """
    Attributes:
        parts: By output.
        whole: The scores that these are some images of, whose names for figures they keep.
    """

    parts: dict[str, Scores]
    whole: "ModelScores | None" = None

    @classmethod
    def joined(cls, each: Sequence[Mapping[str, Scores]], order: Sequence[str]) -> Self:
        found = {name: [parts[name] for parts in each if name in parts] for name in order}
        return cls({name: Scores.joined(parts) for name, parts in found.items() if parts})

    @cached_property
    def images(self) -> dict[tuple[str, str], str]:
        """Each image's data set and name, and its patient."""
        return {
            (dataset, name): group
            for part in self.parts.values()
            for dataset, name, group in zip(
                part.datasets.tolist(), part.names.tolist(), part.groups.tolist(), strict=True
            )
        }

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        place = {image: index for index, image in enumerate(self.images)}
        return {
            name: [place[image] for image in zip(part.datasets, part.names, strict=True)]
            for name, part in self.parts.items()
        }

    @cached_property
    def shown(self) -> dict[str, dict[str, str]]:
        """For each output, what its figures are called."""
        if self.whole:
            return self.whole.shown
        return distinct_names(
            {k: part.figures(np.ones((1, len(part.names)))) for k, part in self.parts.items()}
        )

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(dataset for dataset, _ in self.images))

    @property
    def groups(self) -> list[str]:
        return list(self.images.values())

    @property
    def headline(self) -> list[str]:
        count = None if len(self.parts) == 1 else 2
        return [self.shown[k][x] for k, part in self.parts.items() for x in part.headline[:count]]

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        return {
            self.shown[name][figure]: values
            for name, part in self.parts.items()
            for figure, values in part.figures(
                weights if len(self.parts) == 1 else weights[:, self._places[name]]
            ).items()
        }

    def support(self, shown: str) -> int:
        return next(
            part.support(figure)
            for name, part in self.parts.items()
            for figure, called in self.shown[name].items()
            if called == shown
        )

    def facts(self) -> dict[str, dict[str, Any]]:
        return {name: {"kind": _kind(x), **x.facts()} for name, x in self.parts.items()}

    def of_dataset(self, dataset: str) -> "ModelScores":
        parts = {name: part.only(part.datasets == dataset) for name, part in self.parts.items()}
        return ModelScores({name: part for name, part in parts.items() if len(part.names)}, self)

    def same_labels(self, other: Self) -> bool:
        return (list(self.images), len(self.parts)) == (
            list(other.images),
            len(other.parts),
        ) and all(
            np.array_equal(own.names, theirs.names) and own.same_labels(theirs)
            for own, theirs in zip(self.parts.values(), other.parts.values(), strict=True)
        )

    def rows(self) -> tuple[list[str], list[dict[str, Any]]]:
        """The header and the rows of `per_image.csv`."""
        cells = {name: list(part.rows()) for name, part in self.parts.items()}
        shown = distinct_names({name: own[0] for name, own in cells.items()}, ("dataset", "image"))
        rows = [{"dataset": dataset, "image": name} for dataset, name in self.images]
        for name, own in cells.items():
            for place, row in zip(self._places[name], own, strict=True):
                rows[place] |= {shown[name][column]: cell for column, cell in row.items()}
        return ["dataset", "image", *(x for own in shown.values() for x in own.values())], rows

    def plot_folders(self, out: Path) -> list[Path]:
        return [out / plain_name(name) if len(self.parts) > 1 else out for name in self.parts]

    def plot_files(self, out: Path) -> Iterator[Path]:
        for part, folder in zip(self.parts.values(), self.plot_folders(out), strict=True):
            yield from (folder / name for name in part.PLOTS)

    def save(self, path: Path) -> None:
        """Of several outputs, each array's name starts with its output's place."""
        arrays = {
            f"{place}.{key}" if len(self.parts) > 1 else key: values
            for place, (name, part) in enumerate(self.parts.items())
            for key, values in {**vars(part), "kind": _kind(part), "output": name}.items()
        }
        np.savez_compressed(path, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        by_place: dict[str, dict[str, Any]] = {}
        with np.load(path) as stored:
            for key, values in stored.items():
                place, _, name = key.rpartition(".")
                by_place.setdefault(place, {})[name] = values
        parts = {}
        for arrays in by_place.values():
            given = {key: values for key, values in arrays.items() if key not in ("kind", "output")}
            parts[str(arrays.get("output", ""))] = KINDS[kind_of(arrays)].scores_type(**given)
        return cls(parts)


def plot_scores(models: Mapping[str, ModelScores], out: Path) -> None:
    """Writes the plots of one model's scores, or of several overlaid."""
    first = next(iter(models.values()))
    by_output = zip(*(scores.parts.values() for scores in models.values()), strict=True)
    for parts, folder in zip(by_output, first.plot_folders(out), strict=True):
        parts[0].plot(dict(zip(models, parts, strict=True)), folder)
