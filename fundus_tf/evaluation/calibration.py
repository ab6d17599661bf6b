"""Fits a classifier's probabilities, and its referral threshold, to validation data."""

import math

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# A weak pull towards no change, so that a class with few or no validation images stays possible.
_PRIOR_SPREAD = 0.7


def calibrate(logits: np.ndarray, labels: np.ndarray) -> tuple[float, list[float]]:
    """Temperature scaling with an offset for each class, which undoes balanced sampling."""
    rows = np.arange(len(labels))

    def cost(values: np.ndarray) -> float:
        log_p = log_softmax(np.exp(values[0]) * logits + values[1:], axis=1)
        return np.sum(values**2) / (2 * _PRIOR_SPREAD**2) - log_p[rows, labels].sum()

    best = minimize(cost, np.zeros(1 + logits.shape[1]), method="L-BFGS-B").x
    return float(np.exp(best[0])), best[1:].tolist()


def fewest_for_threshold(sensitivity: float) -> int:
    """Referable patients. A new eye scores below the lowest of n once in n + 1 times."""
    return max(math.ceil(1 / max(1 - sensitivity, 0.01) - 1e-6), 10)


def referral_threshold(scores_of_ill: np.ndarray, sensitivity: float) -> float:
    """The highest threshold, to four places, that at least this share of the scores reach."""
    return math.floor(np.quantile(scores_of_ill, 1 - sensitivity, method="lower") * 1e4) / 1e4
