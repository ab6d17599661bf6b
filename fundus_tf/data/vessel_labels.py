"""A sample's vessel labels: at their own size for scoring, and framed for training."""

from dataclasses import dataclass

import cv2
import numpy as np
from skimage.morphology import skeletonize

from fundus_tf.data.datasets import Sample
from fundus_tf.data.field import FieldOfView, Frame


@dataclass(frozen=True)
class Truth:
    """An observer's vessels, and the pixels that count. Both are photograph-sized and boolean."""

    vessels: np.ndarray
    inside: np.ndarray


def read_truth(sample: Sample, field: FieldOfView, observer: int = 1) -> Truth:
    """The data set's own field-of-view mask counts where it has one, and `field` otherwise."""
    vessels = sample.read_mask(sample.masks[observer], field.shape)
    inside = sample.read_mask(sample.field_mask, field.shape) if sample.field_mask else field.mask()
    return Truth(vessels & inside, inside)


def framed_label(sample: Sample, frame: Frame, min_width: float = 0.0) -> np.ndarray:
    """The share of each frame pixel that is vessel.

    Shrinking a large photograph's label makes its finest vessels too faint ever to pass a
    threshold. `min_width` draws each at least that many frame pixels wide.
    """
    size, field = len(frame.pixels), frame.field
    vessels = read_truth(sample, field).vessels
    if min_width:
        radius = min_width * (field.box[3] - field.box[1]) / size / 2
        off_centre = (~skeletonize(vessels)).astype("uint8")
        vessels |= cv2.distanceTransform(off_centre, cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= radius
    return field.frame_mask(vessels, size)
