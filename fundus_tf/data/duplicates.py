"""Finds the same photograph under two names, even if resized or saved again, and parts them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fundus_tf.data.datasets import Sample

# Correlations: of signatures, to be looked at; and of aligned detail, to count as the same.
_WORTH_A_LOOK, _SAME_PHOTOGRAPH = 0.45, 0.8
_BLOCK = 2048
Pair = tuple[int, int]


def _detail(frame: np.ndarray, side: int, blur: float) -> np.ndarray:
    """The fine pattern, mostly vessels, in the middle of a frame. Exposure does not change it."""
    edge = len(frame) // 5
    middle = frame[edge:-edge, edge:-edge, 1].astype("float32")
    small = np.log(cv2.resize(middle, (side, side), interpolation=cv2.INTER_AREA) + 8)
    detail = small - cv2.GaussianBlur(small, (0, 0), blur)
    # Squashed, or the optic disc alone would make two eyes alike.
    return np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-4))


def signature(frame: np.ndarray) -> np.ndarray:
    detail = _detail(frame, 24, 1).ravel()
    return (detail / (np.linalg.norm(detail) + 1e-6)).astype("float16")


def find_pairs(signatures: Sequence[np.ndarray]) -> list[Pair]:
    """Each photograph with the earlier one that is most like it, if they are alike at all."""
    pairs = []
    for start in range(0, len(signatures), _BLOCK):
        later = np.array(signatures[start : start + _BLOCK], "float32")
        best, nearest = np.full(len(later), _WORTH_A_LOOK), np.full(len(later), -1)
        for first in range(0, start + 1, _BLOCK):
            alike = later @ np.array(signatures[first : first + _BLOCK], "float32").T
            alike = np.tril(alike, -1) if first == start else alike
            nearest = np.where(alike.max(axis=1) > best, first + alike.argmax(axis=1), nearest)
            best = np.maximum(best, alike.max(axis=1))
        pairs += [(int(nearest[i]), start + int(i)) for i in np.flatnonzero(nearest >= 0)]
    return pairs


def is_same_photograph(one: np.ndarray, other: np.ndarray) -> bool:
    """Compares two frames closely, allowing for the slightly different crop of a changed copy."""
    details = [_detail(frame, 96, 2.5) for frame in (one, other)]
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    try:
        alike, _ = cv2.findTransformECC(
            details[0], details[1], np.eye(2, 3, dtype="float32"), cv2.MOTION_AFFINE, stop
        )
    except cv2.error:  # No alignment makes them alike.
        return False
    return alike > _SAME_PHOTOGRAPH


def keep_apart(samples: Sequence[Sample], pairs: Iterable[Pair]) -> list[Sample]:
    """Puts patients who share a photograph on one side, without changing any test split.

    If one of them is tested, the others become `leaked`. Otherwise all go to training.
    """
    _, patient = np.unique([sample.group for sample in samples], return_inverse=True)
    links = patient[np.array(list(pairs), int).reshape(-1, 2)].T
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(samples),) * 2)
    people = connected_components(graph, directed=False)[1][patient]
    splits = defaultdict(set)
    for person, sample in zip(people, samples, strict=True):
        splits[person].add(sample.split)

    def moved(sample: Sample, sides: set[str]) -> Sample:
        if sample.split not in ("train", "validation"):
            return sample
        if "test" in sides:
            return replace(sample, split="leaked")
        return replace(sample, split="train") if "train" in sides else sample

    return [moved(sample, splits[person]) for person, sample in zip(people, samples, strict=True)]
