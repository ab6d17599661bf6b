"""Bootstrap intervals over patients, for figures that are functions of summed counts."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

RESAMPLES = 1000
_TAIL = 0.025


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


def with_intervals(
    figures: Mapping[str, np.ndarray], support: Callable[[str], int] | None = None
) -> dict[str, dict[str, Any]]:
    """From figures under `bootstrap_weights`. What is undefined, such as 0/0, becomes None.

    Args:
        support: How many patients a figure rests on, if it is a share. With it, no interval is
            a single point. Differences have none, and may well be one.
    """
    summary = {}
    for name, values in figures.items():
        value, resampled = values[0], values[1:]
        defined = resampled[~np.isnan(resampled)]
        bounds: Sequence[float | None] = [None, None]
        # A figure that often vanishes rests on about three patients or fewer.
        if not np.isnan(value) and len(defined) >= (1 - _TAIL) * len(resampled):
            low, high = bounds = np.quantile(defined, [_TAIL, 1 - _TAIL]).tolist()
            if support and high - low < 1e-9:
                bounds = _exact_bounds(value, support(name))
        summary[name] = {"value": None if np.isnan(value) else float(value), "ci95": [*bounds]}
    return summary


def _exact_bounds(share: float, patients: int) -> Sequence[float | None]:
    """Resamples of all right, or all wrong, cannot differ. These are Clopper and Pearson's."""
    if patients and math.isclose(share, 1, abs_tol=1e-9):
        return [_TAIL ** (1 / patients), max(float(share), 1.0)]
    if patients and math.isclose(share, 0, abs_tol=1e-9):
        return [min(float(share), 0.0), 1 - _TAIL ** (1 / patients)]
    return [None, None]
