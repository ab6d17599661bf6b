"""A sample's vessel labels: at their own size for scoring, and framed for training."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_tf.datasets.sample import Sample
from fundus_tf.errors import UnusableFile
from fundus_tf.images.field import FieldOfView, Frame


@dataclass(frozen=True)
class Truth:
    """An observer's vessels, and the pixels that count. Both are photograph-sized and boolean."""

    vessels: np.ndarray
    inside: np.ndarray


def read_truth(sample: Sample, field: FieldOfView, observer: int = 1) -> Truth:
    """The data set's own field-of-view mask counts where it has one, and `field` otherwise."""
    vessels = sample.read_mask(sample.masks[observer], field.shape)
    inside = sample.read_mask(sample.field_mask, field.shape) if sample.field_mask else field.mask()
    if vessels[inside].sum() > inside.sum() / 2:
        raise UnusableFile(
            f"{sample.masks[observer]} marks over half of the field of view. Vessels must be "
            "light on a dark ground."
        )
    return Truth(vessels & inside, inside)


def framed_label(sample: Sample, frame: Frame) -> np.ndarray:
    """The share of each frame pixel that is vessel."""
    return frame.field.frame_mask(read_truth(sample, frame.field).vessels, len(frame.pixels))


def widened(label: np.ndarray, pixels: float) -> np.ndarray:
    """Moves the walls of vessels that are 3 or more pixels wide outwards, by part of a pixel.

    Graders of large photographs draw closer to a wide vessel than graders of small ones do.
    """
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    grown = cv2.dilate(cv2.erode(label, cross), cross, iterations=2)
    return label + np.maximum(grown - label, 0) * pixels
