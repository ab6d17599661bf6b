"""Vessel figures, pooled over pixels inside the field of view.

Each image is reduced to a few counts and a histogram of its probabilities. These add up across
images, so a bootstrap resample costs a matrix product instead of a sort of millions of pixels.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from skimage.morphology import skeletonize

from fundus_tf.data.vessel_labels import Truth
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
class VesselScores:
    """All that figures and comparisons need of each scored image. The first axis is the image."""

    datasets: np.ndarray
    names: np.ndarray
    groups: np.ndarray
    counts: np.ndarray
    histograms: np.ndarray

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each figure once for each row of `weights`, which says how often each image counts."""
        flat = self.histograms.reshape(len(self.names), -1).astype(float)
        # In pieces that fit the processor's cache.
        pieces = np.array_split(weights, len(weights) // 16 + 1)
        curved = [areas((piece @ flat).reshape(-1, 2, _BINS)) for piece in pieces]
        joined = {name: np.concatenate([piece[name] for piece in curved]) for name in curved[0]}
        return rates(weights @ self.counts) | joined

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "VesselScores":
        with np.load(path) as stored:
            return cls(**stored)

    @classmethod
    def joined(cls, parts: list["VesselScores"]) -> "VesselScores":
        return cls(
            **{key: np.concatenate([vars(part)[key] for part in parts]) for key in vars(parts[0])}
        )


def score_image(
    dataset: str, name: str, group: str, probability: np.ndarray, mask: np.ndarray, truth: Truth
) -> VesselScores:
    fields = (dataset, name, group, counts(mask, truth), histogram(probability, truth))
    return VesselScores(*(np.array([field]) for field in fields))
