"""Fits probabilities and thresholds to validation data."""

import math
from collections.abc import Callable, Sequence

import numpy as np

_FEWEST_FOR_BEST_F1 = 5
# A weak pull towards no change, so that a class with few or no validation images stays possible.
_PRIOR_SPREAD = 0.7


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits))


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def calibrated(logits: np.ndarray, scale: float, offsets: Sequence[float]) -> np.ndarray:
    return np.exp(_log_softmax(scale * logits + np.array(offsets)))


def calibrate(logits: np.ndarray, labels: np.ndarray) -> tuple[float, list[float]]:
    """Temperature scaling with an offset for each class, which undoes balanced sampling."""
    return _fit(logits, lambda scaled: -_log_softmax(scaled)[np.arange(len(labels)), labels].sum())


def calibrate_findings(
    logits: np.ndarray, is_present: np.ndarray, is_known: np.ndarray
) -> tuple[float, list[float]]:
    signs = np.where(is_present, -1, 1)
    return _fit(logits, lambda scaled: np.logaddexp(0, signs * scaled)[is_known].sum())


def _fit(logits: np.ndarray, loss: Callable[[np.ndarray], float]) -> tuple[float, list[float]]:
    from scipy.optimize import minimize  # Slow to import.

    def cost(values: np.ndarray) -> float:
        prior = np.sum(values**2) / (2 * _PRIOR_SPREAD**2)
        return prior + loss(np.exp(values[0]) * logits + values[1:])

    best = minimize(cost, np.zeros(1 + logits.shape[1]), method="L-BFGS-B").x
    return float(np.exp(best[0])), best[1:].tolist()


def best_f1_threshold(p: np.ndarray, is_present: np.ndarray) -> float:
    """Halfway between two scores. With too few cases to choose by, it is 0.5."""
    if min(is_present.sum(), (~is_present).sum()) < _FEWEST_FOR_BEST_F1:
        return 0.5
    order = np.argsort(-p, kind="stable")
    f1 = np.cumsum(is_present[order]) / (np.arange(1, len(p) + 1) + is_present.sum())
    return float(np.r_[p[order], 0][f1.argmax() : f1.argmax() + 2].mean())


def fewest_for_threshold(sensitivity: float) -> int:
    """Referable patients. A new eye scores below the lowest of n once in n + 1 times."""
    return max(math.ceil(1 / max(1 - sensitivity, 0.01) - 1e-6), 10)


def referral_threshold(scores_of_ill: np.ndarray, sensitivity: float) -> float:
    """The highest threshold, to four places, that at least this share of the scores reach."""
    return math.floor(np.quantile(scores_of_ill, 1 - sensitivity, method="lower") * 1e4) / 1e4
