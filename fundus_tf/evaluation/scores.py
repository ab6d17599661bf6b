"""What is kept of each scored image, so that figures and comparisons need no weights."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np


@dataclass(frozen=True)
class Scores:
    """The first axis of each array is the image, except in those that `SHARED` names."""

    datasets: np.ndarray
    names: np.ndarray
    groups: np.ndarray

    SHARED: ClassVar[tuple[str, ...]] = ()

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

    def same_labels(self, other: "Scores") -> bool:
        raise NotImplementedError

    def rows(self) -> Iterator[dict[str, Any]]:
        """Those of `per_image.csv`."""
        raise NotImplementedError

    def facts(self) -> dict[str, Any]:
        """What `metrics.json` holds besides the figures."""
        return {}

    def only(self, chosen: np.ndarray) -> Self:
        return replace(self, **{key: getattr(self, key)[chosen] for key in self._by_image()})

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        keys = parts[0]._by_image()
        return replace(parts[0], **{k: np.concatenate([vars(p)[k] for p in parts]) for k in keys})

    def _by_image(self) -> list[str]:
        return [key for key in vars(self) if key not in self.SHARED]
