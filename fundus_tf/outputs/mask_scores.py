"""The figures of masks, pooled over pixels inside the field of view.

Each image is reduced to a few counts and a histogram of its probabilities. These add up across
images, so a bootstrap resample costs a matrix product instead of a sort of millions of pixels.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.targets import CUP, DISC
from fundus_tf.outputs.class_scores import mean_of_defined
from fundus_tf.outputs.mask_answers import EVIDENCE_AT_HALF, evidence
from fundus_tf.outputs.mask_labels import VESSEL, Truth
from fundus_tf.outputs.scores import Details, Scores, by_member

_EACH = ("f1", "pr_auc", "roc_auc", "sensitivity", "precision", "cldice")
# The mean of the images' own F1, as discs and cups are scored.
_BY_IMAGE = "image_f1"
# Bins are even in the logit, so that they stay fine near 0, where most pixels are.
_BINS = 2048
_LOWER_EDGES = 1 / (1 + np.exp(-np.linspace(-EVIDENCE_AT_HALF, EVIDENCE_AT_HALF, _BINS + 1)[:-1]))


def histogram(probability: np.ndarray, truth: Truth | None) -> np.ndarray:
    """Pixels by [background or mask, bin of probability]."""
    if truth is None:
        return np.zeros((2, _BINS), int)
    position = evidence(probability[truth.inside]) * (_BINS / 2 / EVIDENCE_AT_HALF)
    bins = position.astype(int).clip(0, _BINS - 1) + _BINS * truth.mask[truth.inside]
    return np.bincount(bins, minlength=2 * _BINS).reshape(2, _BINS)


def counts(mask: np.ndarray, truth: Truth | None) -> np.ndarray:
    """One image's confusion counts, then those of centre lines for clDice (Shit et al. 2021)."""
    from skimage.morphology import skeletonize  # Slow to import.

    if truth is None:
        return np.zeros(8, int)
    found, true = mask & truth.inside, truth.mask
    found_centre, true_centre = skeletonize(found), skeletonize(true)
    regions = (
        *(found & true, found & ~true, ~found & true, truth.inside & ~found & ~true),
        *(found_centre, found_centre & true, true_centre, true_centre & found),
    )
    return np.array([np.count_nonzero(region) for region in regions])


def heights(mask: np.ndarray, truth: Truth | None) -> tuple[int, int]:
    """In how many rows the found mask lies, and the true one."""
    return (mask.any(axis=1).sum(), truth.mask.any(axis=1).sum()) if truth else (0, 0)


@np.errstate(invalid="ignore", divide="ignore")
def _mean_over_images(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return weights @ np.nan_to_num(values) / (weights @ ~np.isnan(values))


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
class MaskScores(Scores):
    """The second axis of each array is the mask. An unknown one has no pixels."""

    counts: np.ndarray
    histograms: np.ndarray
    masks: Any = (VESSEL,)
    heights: Any = None

    SHARED = ("masks",)
    PLOTS = ("roc.png", "precision_recall.png")

    def __post_init__(self) -> None:
        if self.counts.ndim == 2:  # Format 1 had only the one mask.
            object.__setattr__(self, "counts", self.counts[:, None])
            object.__setattr__(self, "histograms", self.histograms[:, None])
        if self.heights is None:
            object.__setattr__(self, "heights", np.zeros((*self.counts.shape[:2], 2)))

    @property
    def headline(self) -> tuple[str, ...]:
        if len(self.masks) > 1:
            return ("mean_f1", "mean_pr_auc", *(f"f1_{name}" for name in self.masks[:4]))
        return ("f1", "roc_auc", "pr_auc", "cldice")

    def figures(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        images, masks = self.counts.shape[:2]
        flat = self.histograms.reshape(images, -1).astype(float)
        # In pieces that fit the processor's cache.
        pieces = np.array_split(weights, min(len(weights) * masks // 16 + 1, len(weights)))
        curved = [areas((piece @ flat).reshape(-1, masks, 2, _BINS)) for piece in pieces]
        joined = {name: np.concatenate([piece[name] for piece in curved]) for name in curved[0]}
        pooled = self._named(rates(np.tensordot(weights, self.counts, 1)) | joined)
        if masks > 1:
            by_image = _mean_over_images(weights, rates(self.counts)["f1"])
            pooled |= by_member({_BY_IMAGE: by_image}, self.masks)
        return pooled | {k: _mean_over_images(weights, x) for k, x in self._ratio_errors().items()}

    @np.errstate(invalid="ignore", divide="ignore")
    def _ratio_errors(self) -> dict[str, np.ndarray]:
        """Of each image's vertical cup-to-disc ratio. Where no disc is found, it counts as 0."""
        names = list(self.masks)
        if not {DISC, CUP} <= set(names):
            return {}
        disc, cup = (self.heights[:, names.index(name)] for name in (DISC, CUP))
        errors = np.abs(cup[:, 0] / np.maximum(disc[:, 0], 1) - cup[:, 1] / disc[:, 1])
        return {"cup_to_disc_error": np.where((cup[:, 1] > 0) & (disc[:, 1] > 0), errors, np.nan)}

    def _named(self, each: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        named = by_member({name: each[name] for name in _EACH}, self.masks)
        if len(self.masks) > 1:
            return {f"mean_{x}": mean_of_defined(each[x]) for x in _EACH[:3]} | named
        plain = {name: values[:, 0] for name, values in each.items()}
        return plain if self.masks[0] == VESSEL else plain | named

    def same_labels(self, other: Scores) -> bool:
        # Fields of view that were found, not supplied, may differ a little between frame sizes.
        return (
            isinstance(other, MaskScores)
            and len(self.masks) == len(other.masks)
            and np.allclose(self.histograms.sum(axis=-1), other.histograms.sum(axis=-1), rtol=0.02)
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        each = self._named(rates(self.counts) | areas(self.histograms)) | self._ratio_errors()
        for index in range(len(self.names)):
            yield {name: round(values[index], 6) for name, values in each.items()}

    def facts(self) -> dict[str, Any]:
        known = self.counts.any(axis=-1).sum(axis=0).tolist()
        return {"masks": dict(zip(map(str, self.masks), known, strict=True))}

    @classmethod
    def details(cls, facts: Mapping[str, Any]) -> Details:
        masks = {
            name: n
            for name, n in facts.get("masks", {}).items()
            if name != VESSEL or len(facts["masks"]) > 1
        }
        scope = f", inside the field of view, against observer {facts['observer']}"
        return Details("Mask", masks, (*_EACH, _BY_IMAGE) if len(masks) > 1 else _EACH, scope=scope)

    @classmethod
    def plot(cls, models: Mapping[str, Self], folder: Path) -> None:
        from fundus_tf.outputs.plots import ROC_AXES, plot_lines  # Slow to import.

        roc, pr = {}, {}
        for model, scores in models.items():
            for mask, pooled in zip(scores.masks, scores.histograms.sum(axis=0), strict=True):
                name = f"{model}: {mask}" if len(scores.masks) > 1 else model
                (false_rate, recall, precision), area = curves(pooled), areas(pooled)
                roc[f"{area['roc_auc']:.4f}  {name}"] = (false_rate, recall)
                pr[f"{area['pr_auc']:.4f}  {name}"] = (recall, precision)
        legend = "Area, inside the field of view"
        plot_lines(folder / "roc.png", roc, *ROC_AXES, legend)
        plot_lines(folder / "precision_recall.png", pr, "Recall", "Precision", legend)
