"""What is known of each training photograph, in the form that the two networks learn."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from fundus_tf import runtime
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.published.disc_sets import DISC_CROPS
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import DISC
from fundus_tf.errors import UnusableFile
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.mask_labels import Truth
from fundus_tf.outputs.masks import Masks
from fundus_tf.outputs.point import Point


class SparseMaps:
    """Maps of shares from 0 to 1 that are nearly all 0, in a fraction of the memory."""

    def __init__(self, maps: np.ndarray) -> None:
        levels = np.rint(maps * 255).astype("uint8").reshape(-1, maps.shape[-1])
        self.shape, self.places = maps.shape, np.flatnonzero(levels[:, 0] > 4).astype("int32")
        self.values = levels[self.places]

    def levels(self) -> np.ndarray:
        """From 0 to 255."""
        levels = np.zeros(self.shape, "uint8")
        levels.reshape(-1, self.shape[-1])[self.places] = self.values
        return levels


@dataclass(frozen=True)
class Labels:
    """Points are x and y as shares of the frame's side. What is not known is None.

    Attributes:
        vessels: Any vessel; arteries; veins; and vessels whose kind is known.
        disc: The disc, and its cup if that is known.
        is_sharp: The photograph has more pixels than its frame.
        is_taught: A model gave these labels.
    """

    sample: Sample
    is_sharp: bool
    vessels: SparseMaps | None = None
    disc: SparseMaps | None = None
    disc_centre: np.ndarray | None = None
    disc_diameter: float = 0.0
    fovea: np.ndarray | None = None
    is_taught: bool = False

    @property
    def has_cup(self) -> bool:
        return self.disc is not None and self.disc.shape[-1] > 1

    def with_disc(self, maps: np.ndarray) -> "Labels":
        moments, size = cv2.moments(np.ascontiguousarray(maps[..., 0])), len(maps)
        if not moments["m00"]:
            return replace(self, disc=SparseMaps(maps))
        centre = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / size
        diameter = math.sqrt(4 * moments["m00"] / math.pi) / size
        return replace(self, disc=SparseMaps(maps), disc_centre=centre, disc_diameter=diameter)


def is_usable(sample: Sample, size: int) -> bool:
    if sample.dataset != DISC_CROPS:
        return True
    runtime.start()
    try:
        field = cached_frame(sample.image, size).field
    except UnusableFile:
        return False
    return bool(field.mask().mean() > 0.75)


def graders_labels(sample: Sample, masks: Masks, fovea: Point, size: int) -> Labels:
    field = cached_frame(sample.image, size).field
    labels = Labels(sample, is_sharp=field.box[3] - field.box[1] >= size)
    if sample.has_label(fovea.target):
        labels = replace(labels, fovea=fovea.in_frame(sample, field))
    noted = replace(sample, labels=sample.notes)
    if noted.has_label(Point(DISC).target):
        labels = replace(labels, disc_centre=Point(DISC).in_frame(noted, field))
    if not sample.has_label(masks.target):
        return labels
    artery, vein, disc, cup = masks.truths(sample, field)

    def framed(each: Any) -> np.ndarray:
        return np.dstack([field.frame_mask(mask, size) for mask in each])

    if artery and vein:
        labels = replace(labels, vessels=SparseMaps(framed(_vessels(artery, vein, field))))
    return labels.with_disc(framed(x.mask for x in (disc, cup) if x)) if disc else labels


def _vessels(artery: Truth, vein: Truth, field: FieldOfView) -> list[np.ndarray]:
    """A vessel of unknown kind that lies between an artery and a vein is where they cross."""
    unknown = np.zeros_like(artery.mask) if artery.unknown is None else artery.unknown
    reach = (field.box[3] - field.box[1]) / 120
    near = [
        cv2.distanceTransform((~x.mask).astype("uint8"), cv2.DIST_L2, 3) < reach
        for x in (artery, vein)
    ]
    crossings = unknown & near[0] & near[1]
    arteries, veins = artery.mask | crossings, vein.mask | crossings
    return [arteries | veins | unknown, arteries, veins, arteries | veins]
