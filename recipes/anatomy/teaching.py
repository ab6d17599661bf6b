"""Self-training: an earlier model's answers stand in for the labels that photographs lack.

Arteries and veins are labelled for two cameras, and the fovea for one. This brings in the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import keras
import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from fundus_tf import layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.published.disc_sets import DISC_CROPS
from fundus_tf.models import anatomy
from fundus_tf.progress import progress_bar
from fundus_tf.recipes.anatomy.labels import Labels, SparseMaps

# What the teacher is less sure of stays unknown.
_SURE_KIND, _SURE_FOVEA = 1.0, 0.5
# Where a fovea can be, in disc diameters from the disc's centre.
_NEAREST, _FARTHEST = 1.7, 3.8
# A smaller piece, as a share of the frame, is more likely a haemorrhage than a vessel.
_SMALLEST_PIECE = 1.5e-4


def teachers_labels(
    known: Sequence[Labels], vessels: keras.Model, landmarks: keras.Model, s: Any
) -> Iterator[Labels]:
    """For some photographs of each set, what their graders did not label."""
    frames = keras.Input((s.frame_size, s.frame_size, 3))
    mirrored = anatomy.vessel_logits(vessels, layers.MirrorImages()(frames), s.frame_size)
    of_vessels = keras.Model(frames, layers.MeanOverMirrors()(mirrored))
    of_landmarks = keras.Model(
        frames, anatomy.disc_and_fovea(landmarks, frames, s.look_size, s.disc_size)
    )
    chosen = list(_some_of_each_set(known, s.taught_per_set, s.seed))
    with progress_bar("Labelling", len(chosen)) as advance:
        for given in chosen:
            frame = cached_frame(given.sample.image, s.frame_size).pixels[None].astype("float32")
            disc, fovea = (each[0] for each in of_landmarks.predict_on_batch(frame))
            labels = _with_landmarks(given, disc, fovea)
            if given.vessels is None:
                maps = _vessel_maps(of_vessels.predict_on_batch(frame)[0], frame[0, ..., 0] > 0)
                labels = replace(labels, vessels=SparseMaps(maps))
            yield labels
            advance()


def _some_of_each_set(known: Sequence[Labels], count: int, seed: int) -> Iterator[Labels]:
    random = np.random.default_rng(seed)
    for dataset in sorted({labels.sample.dataset for labels in known} - {DISC_CROPS}):
        own = [labels for labels in known if labels.sample.dataset == dataset]
        yield from (own[index] for index in random.permutation(len(own))[:count])


def _with_landmarks(given: Labels, disc: np.ndarray, fovea: np.ndarray) -> Labels:
    labels = replace(given, vessels=None, is_taught=True)
    if given.disc is None and (disc[..., 0] > 0.5).any():
        # Not the cup: it is too uncertain, and the teacher's leaning would only grow.
        labels = labels.with_disc(disc[..., :1])
    if given.fovea is None and labels.disc_centre is not None and fovea[2] >= _SURE_FOVEA:
        away = math.dist(fovea[:2], labels.disc_centre) / labels.disc_diameter
        labels = replace(labels, fovea=fovea[:2]) if _NEAREST < away < _FARTHEST else labels
    return labels


def _vessel_maps(logits: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """As `Labels.vessels` holds them."""
    # The rim's own shadow may pass for a vessel.
    inside = ndimage.binary_erosion(inside, iterations=max(len(inside) // 128, 1))
    vessel = inside / (1 + np.exp(-1.5 * logits[..., 0].clip(-20, 20)))
    _, pieces, sizes, _ = cv2.connectedComponentsWithStats((vessel > 0.15).astype("uint8"))
    vessel *= (sizes[:, cv2.CC_STAT_AREA] > _SMALLEST_PIECE * vessel.size)[pieces]
    lead = kept_along_segments((logits[..., 1] - logits[..., 2]) / 2, vessel > 0.5)
    crossing = logits[..., 1:].min(axis=-1) > 0.5
    artery, vein = (lead > _SURE_KIND) | crossing, (lead < -_SURE_KIND) | crossing
    return np.dstack([vessel, vessel * artery, vessel * vein, vessel * (artery | vein)])


def kept_along_segments(lead: np.ndarray, vessels: np.ndarray) -> np.ndarray:
    """A vessel keeps its kind between junctions, so each pixel's logit moves to its segment's."""
    lines = skeletonize(vessels)
    neighbours = cv2.boxFilter(lines.astype("uint8"), -1, (3, 3), normalize=False) - 1
    count, segments = cv2.connectedComponents((lines & (neighbours <= 2)).astype("uint8"))
    if count == 1:
        return lead
    means = np.r_[0, ndimage.mean(lead, segments, np.arange(1, count))]
    nearest = ndimage.distance_transform_edt(
        segments == 0, return_distances=False, return_indices=True
    )
    return (lead + 2 * means[segments[tuple(nearest)]]) / 3
