"""A classifier's answer."""

from dataclasses import dataclass

import numpy as np

from fundus_tf.inference.explanation import Explanation


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    values: np.ndarray
    explanation: Explanation | None = None

    @property
    def label(self) -> str:
        return self.names[self.values.argmax()]

    @property
    def probabilities(self) -> dict[str, float]:
        return dict(zip(self.names, self.values.tolist(), strict=True))
