"""What is kept of each scored image, so that figures and comparisons need no weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from fundus_tf.datasets.sample import Sample


class Details(NamedTuple):
    """What a report prints below its main table.

    Attributes:
        members: The rows of a second table, such as classes, with their numbers of images.
        figures: Its columns. Each figure is called `<figure>_<member>`.
        scope: Ends the report's first sentence.
    """

    heading: str = ""
    members: Mapping[str, int] = {}
    figures: Sequence[str] = ()
    notes: Sequence[str] = ()
    scope: str = ""


def by_member(figures: Mapping[str, np.ndarray], members: Any) -> dict[str, np.ndarray]:
    """From figures whose last axis is the class, finding or mask."""
    return {
        f"{name}_{member}": values[:, index]
        for index, member in enumerate(members)
        for name, values in figures.items()
    }


@dataclass(frozen=True)
class Scores:
    """One output's. The first axis of each array is the image, except in those of `SHARED`.

    Attributes:
        LABELS: The arrays that two models share if they were scored on the same labels.
        PLOTS: The files that `plot` may write.
    """

    datasets: np.ndarray
    names: np.ndarray
    groups: np.ndarray

    SHARED: ClassVar[tuple[str, ...]] = ()
    LABELS: ClassVar[tuple[str, ...]] = ()
    PLOTS: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def of(cls, sample: Sample, **values: Any) -> Self:
        """Those of one image."""
        values |= {"datasets": sample.dataset, "names": sample.name, "groups": sample.group}
        given = {name: value for name, value in values.items() if value is not None}
        return cls(**{k: x if k in cls.SHARED else np.array([x]) for k, x in given.items()})

    @property
    def headline(self) -> tuple[str, ...]:
        """The figures that a comparison shows."""
        raise NotImplementedError

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each figure once for each row of `weights`, which says how often each image counts."""
        raise NotImplementedError

    def support(self, figure: str) -> int:
        """How many patients a share rests on, or 0 if the figure is none."""
        return len(set(self.groups.tolist()))

    def patients(self, chosen: np.ndarray) -> int:
        return len(set(self.groups[chosen].tolist()))

    def same_labels(self, other: "Scores") -> bool:
        return type(other) is type(self) and all(
            np.array_equal(getattr(self, name), getattr(other, name)) for name in self.LABELS
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each image's cells in `per_image.csv`."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """What `metrics.json` holds besides the figures."""
        return {}

    @classmethod
    def details(cls, facts: Mapping[str, Any]) -> Details:
        """`facts` also holds the protocol."""
        return Details()

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        """Writes the plots of one model's scores, or of several overlaid."""
        raise NotImplementedError

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, **{key: getattr(self, key)[chosen] for key in self._by_image()})

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        keys = parts[0]._by_image()
        return replace(parts[0], **{k: np.concatenate([vars(p)[k] for p in parts]) for k in keys})

    def _by_image(self) -> list[str]:
        return [key for key in vars(self) if key not in self.SHARED]
