"""Finds the same photograph under two names, even if resized, mirrored, turned or saved again."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

# Correlations: of signatures, to be looked at; and of aligned detail, to count as the same.
_WORTH_A_LOOK, _WORTH_TURNING, _SAME_PHOTOGRAPH = 0.45, 0.5, 0.8
_BLOCK = 2048
# The detail is also sampled on rings round the centre, along which a turn is only a shift.
_RINGS, _ANGLES, _WAVES = 12, 96, slice(2, 26)
_NEIGHBOURS = 8
Pair = tuple[int, int]


class Signature(NamedTuple):
    """Each part has unit length. `invariant` is the same for any turn and mirroring."""

    upright: np.ndarray
    invariant: np.ndarray
    rings: np.ndarray


class Candidate(NamedTuple):
    """Two photographs, and how to mirror and then turn the second so that it may fit the first."""

    pair: Pair
    mirrored: bool = False
    degrees: float = 0.0


def _detail(frame: np.ndarray, side: int, blur: float, edge: int) -> np.ndarray:
    """The fine pattern, mostly vessels, in the middle of a frame. Exposure does not change it."""
    middle = frame[edge:-edge, edge:-edge, 1].astype("float32")
    small = np.log(cv2.resize(middle, (side, side), interpolation=cv2.INTER_AREA) + 8)
    detail = small - cv2.GaussianBlur(small, (0, 0), blur)
    # Squashed, or the optic disc alone would make two eyes alike.
    return np.tanh(detail / (2 * np.median(np.abs(detail)) + 1e-4))


def _unit(values: np.ndarray) -> np.ndarray:
    return (values / (np.linalg.norm(values) + 1e-6)).astype("float16")


def signature(frame: np.ndarray) -> Signature:
    side = 56
    detail = cv2.GaussianBlur(_detail(frame, side, 2.2, len(frame) // 7), (0, 0), 0.8)
    radii = np.linspace(0.12, 0.44, _RINGS, dtype="float32")[:, None] * side
    angles = np.arange(_ANGLES, dtype="float32") * (2 * np.pi / _ANGLES)
    x, y = ((side - 1) / 2 + radii * wave(angles) for wave in (np.cos, np.sin))
    rings = cv2.remap(detail, x, y, cv2.INTER_LINEAR)
    rings -= rings.mean(axis=1, keepdims=True)
    waves = np.fft.rfft(rings)[:, _WAVES]
    waves /= np.sqrt(np.abs(waves)) + 1e-6
    # A turn shifts every ring's phase alike, and mirroring negates it.
    parts = [np.abs(waves) ** 2, *((waves[n:] * waves[:-n].conj()).real for n in (1, 2))]
    upright = _detail(frame, 24, 1, len(frame) // 5)
    return Signature(_unit(upright.ravel()), _unit(np.concatenate(parts).ravel()), _unit(rings))


def find_candidates(signatures: Sequence[Signature]) -> list[Candidate]:
    """Each photograph with the earlier ones that are most like it, as it is and when turned."""
    if len(signatures) < 2:
        return []
    upright, invariant, rings = map(np.array, zip(*signatures, strict=True))
    nearest, alike = nearest_earlier(upright, 1)
    found = [Candidate((int(nearest[i, 0]), int(i))) for i in np.flatnonzero(alike > _WORTH_A_LOOK)]

    nearest, _ = nearest_earlier(_standardised(invariant), _NEIGHBOURS)
    for index in range(1, len(rings)):
        earlier = nearest[index, : min(index, _NEIGHBOURS)]
        theirs, own = (np.fft.rfft(rings[i].astype("float32")) for i in (earlier, index))
        # (plain or mirrored, earlier photograph, turn)
        fits = np.fft.irfft([(theirs * own.conj()).sum(axis=1), (theirs * own).sum(axis=1)])
        mirrored, which, turn = np.unravel_index(fits.argmax(), fits.shape)
        if fits.max() > _WORTH_TURNING:
            pair = (int(earlier[which]), index)
            found.append(Candidate(pair, bool(mirrored), 360 * int(turn) / _ANGLES))
    return found


def _standardised(vectors: np.ndarray) -> np.ndarray:
    """In place: without what all retinas have in common, and of unit length again."""
    some = vectors[:: len(vectors) // _BLOCK + 1].astype("float32")
    mean, spread = some.mean(axis=0), some.std(axis=0) + 1e-4
    for block in _blocks(len(vectors)):
        standard = (vectors[block] - mean) / spread
        vectors[block] = standard / (np.linalg.norm(standard, axis=1, keepdims=True) + 1e-6)
    return vectors


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]


def nearest_earlier(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the `count` earlier rows with the largest products, and those, best first."""
    places = np.zeros((len(vectors), count), int)
    products = np.full((len(vectors), count), -np.inf, "float32")
    for later in _blocks(len(vectors)):
        own = vectors[later].astype("float32")
        rows = np.arange(len(own))
        for earlier in _blocks(later.start + 1):
            alike = own @ vectors[earlier].astype("float32").T
            if earlier == later:
                alike[np.triu_indices(len(own))] = -np.inf
            best, where = [products[later]], [places[later]]
            for _ in range(count):  # Several times faster than a partial sort.
                columns = alike.argmax(axis=1)
                best.append(alike[rows, columns][:, None])
                where.append(earlier.start + columns[:, None])
                alike[rows, columns] = -np.inf
            order = np.argsort(-np.hstack(best), axis=1, kind="stable")[:, :count]
            products[later] = np.take_along_axis(np.hstack(best), order, axis=1)
            places[later] = np.take_along_axis(np.hstack(where), order, axis=1)
    return places, products


def is_same_photograph(one: np.ndarray, other: np.ndarray, candidate: Candidate) -> bool:
    """Compares two frames closely, allowing for the slightly different crop of a changed copy."""
    if candidate.mirrored:
        other = cv2.flip(other, 0)
    if candidate.degrees:
        turn = cv2.getRotationMatrix2D([(len(other) - 1) / 2] * 2, -candidate.degrees, 1)
        other = cv2.warpAffine(other, turn, other.shape[:2])
    details = [_detail(frame, 96, 2.5, len(frame) // 5) for frame in (one, other)]
    stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    try:
        alike, _ = cv2.findTransformECC(
            details[0], details[1], np.eye(2, 3, dtype="float32"), cv2.MOTION_AFFINE, stop
        )
    except cv2.error:  # No alignment makes them alike.
        return False
    return alike > _SAME_PHOTOGRAPH
