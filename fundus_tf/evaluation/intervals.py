"""Bootstrap intervals over patients, for figures that are functions of summed counts."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

RESAMPLES = 1000


def bootstrap_weights(groups: Sequence[str], resamples: int = RESAMPLES) -> np.ndarray:
    """How often each image counts: row 0 is the data as they are, the other rows are resamples.

    A patient's images are drawn together. The draws depend only on the groups, so two models
    scored on the same images get the same ones, which pairs their differences.
    """
    names, group_of = np.unique(groups, return_inverse=True)
    random, even = np.random.default_rng(0), np.full(len(names), 1 / len(names))
    weights = np.ones((1 + resamples, len(groups)), "float32")
    for row in weights[1:]:
        row[:] = random.multinomial(len(names), even)[group_of]
    return weights


def with_intervals(figures: Mapping[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    """From figures under `bootstrap_weights`. One that is undefined, such as 0/0, becomes None."""
    summary = {}
    for name, values in figures.items():
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            bounds = np.nanpercentile(values[1:], [2.5, 97.5])
        value, low, high = (None if np.isnan(x) else float(x) for x in (values[0], *bounds))
        summary[name] = {"value": value, "ci95": [low, high]}
    return summary
