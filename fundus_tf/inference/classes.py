"""A classifier's answer."""

from dataclasses import dataclass

import numpy as np

from fundus_tf.datasets.targets import CLASSES, REFERABLE_GRADE
from fundus_tf.inference.explanation import Explanation


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    values: np.ndarray
    explanation: Explanation | None = None
    refer: bool | None = None

    @property
    def label(self) -> str:
        return self.names[self.values.argmax()]

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))

    @property
    def p_referable(self) -> float | None:
        return float(self.values[REFERABLE_GRADE:].sum()) if self.names == CLASSES["dr"] else None
