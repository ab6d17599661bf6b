"""Vessel figures, pooled over pixels inside the field of view.

Each image is reduced to a few counts and a histogram of its probabilities. These add up across
images, so a bootstrap resample costs a matrix product instead of a sort of millions of pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from skimage.morphology import skeletonize

from fundus_tf.datasets.vessel_labels import Truth
from fundus_tf.evaluation.scores import Scores
from fundus_tf.inference.vessels import EVIDENCE_AT_HALF, evidence

# Bins are even in the logit, so that they stay fine near 0, where most pixels are.
_BINS = 2048
_LOWER_EDGES = 1 / (1 + np.exp(-np.linspace(-EVIDENCE_AT_HALF, EVIDENCE_AT_HALF, _BINS + 1)[:-1]))


def histogram(probability: np.ndarray, truth: Truth) -> np.ndarray:
    """Pixels by [background or vessel, bin of probability]."""
    position = evidence(probability[truth.inside]) * (_BINS / 2 / EVIDENCE_AT_HALF)
    bins = position.astype(int).clip(0, _BINS - 1) + _BINS * truth.vessels[truth.inside]
    return np.bincount(bins, minlength=2 * _BINS).reshape(2, _BINS)


def counts(mask: np.ndarray, truth: Truth) -> np.ndarray:
    """One image's confusion counts, then those of centre lines for clDice (Shit et al. 2021)."""
    found, true = mask & truth.inside, truth.vessels
    found_centre, true_centre = skeletonize(found), skeletonize(true)
    regions = (
        *(found & true, found & ~true, ~found & true, truth.inside & ~found & ~true),
        *(found_centre, found_centre & true, true_centre, true_centre & found),
    )
    return np.array([np.count_nonzero(region) for region in regions])


@np.errstate(invalid="ignore", divide="ignore")
def rates(summed_counts: np.ndarray) -> dict[str, np.ndarray]:
    """Figures at the threshold. Leading axes are kept."""
    tp, fp, fn, tn, found, found_hit, true, true_hit = np.moveaxis(summed_counts, -1, 0)
    on_vessels, covered = found_hit / np.maximum(found, 1), true_hit / true
    return {
        "accuracy": (tp + tn) / (tp + fp + fn + tn),
        "sensitivity": tp / (tp + fn),
        "specificity": tn / (tn + fp),
        "precision": tp / (tp + fp),
        "f1": 2 * tp / (2 * tp + fp + fn),
        "jaccard": tp / (tp + fp + fn),
        "cldice": 2 * on_vessels * covered / np.maximum(on_vessels + covered, 1e-12),
    }


@np.errstate(invalid="ignore", divide="ignore")
def curves(summed_histogram: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False positive rate, recall and precision as the threshold falls, bin by bin."""
    false, true = np.moveaxis(np.cumsum(summed_histogram[..., ::-1], axis=-1), -2, 0)
    precision = np.where(true + false > 0, true / (true + false), 1.0)
    return false / false[..., -1:], true / true[..., -1:], precision


def areas(summed_histogram: np.ndarray) -> dict[str, np.ndarray]:
    """ROC AUC by the trapezoid rule, and PR AUC as average precision. Leading axes are kept."""
    false_rate, recall, precision = curves(summed_histogram)
    gained = np.diff(recall, prepend=0)
    return {
        "roc_auc": np.sum(np.diff(false_rate, prepend=0) * (recall - gained / 2), axis=-1),
        "pr_auc": np.sum(gained * precision, axis=-1),
    }


def best_threshold(summed_histogram: np.ndarray) -> tuple[float, float]:
    """The threshold with the highest F1, and that F1."""
    _, recall, precision = curves(summed_histogram)
    f1 = (2 * recall * precision / np.maximum(recall + precision, 1e-12))[::-1]
    return float(_LOWER_EDGES[f1.argmax()]), float(f1.max())


@dataclass(frozen=True)
class VesselScores(Scores):
    counts: np.ndarray
    histograms: np.ndarray

    @property
    def headline(self) -> tuple[str, ...]:
        return ("f1", "roc_auc", "pr_auc", "cldice")

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        flat = self.histograms.reshape(len(self.names), -1).astype(float)
        # In pieces that fit the processor's cache.
        pieces = np.array_split(weights, len(weights) // 16 + 1)
        curved = [areas((piece @ flat).reshape(-1, 2, _BINS)) for piece in pieces]
        joined = {name: np.concatenate([piece[name] for piece in curved]) for name in curved[0]}
        return rates(weights @ self.counts) | joined

    def same_labels(self, other: Scores) -> bool:
        # Fields of view that were found, not supplied, may differ a little between frame sizes.
        return isinstance(other, VesselScores) and np.allclose(
            self.histograms.sum(axis=-1), other.histograms.sum(axis=-1), rtol=0.02
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        each = rates(self.counts) | areas(self.histograms)
        for index, (dataset, name) in enumerate(zip(self.datasets, self.names, strict=True)):
            yield {"dataset": dataset, "image": name} | {k: round(each[k][index], 6) for k in each}


def score_image(
    dataset: str, name: str, group: str, probability: np.ndarray, mask: np.ndarray, truth: Truth
) -> VesselScores:
    fields = (dataset, name, group, counts(mask, truth), histogram(probability, truth))
    return VesselScores(*(np.array([field]) for field in fields))
