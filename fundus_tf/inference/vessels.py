"""A vessel model's answer, mapped back to the photograph."""

from dataclasses import dataclass, replace
from typing import Protocol

import cv2
import numpy as np

from fundus_tf.images.field import FieldOfView

OVERLAY_SIDE = 1600
_TINTED = (np.arange(256)[:, None, None] // 4 + np.array((0, 255, 200)) * 3 // 4).astype("uint8")
# Maps are resized as evidence: the logit, raised so that 0 stands for no chance at all. Cubic
# resizing of the probability itself would undershoot beside vessels, and lose their ranking.
EVIDENCE_AT_HALF = 12.0
# Steps in one unit of evidence. OpenCV resizes 16-bit integers several times faster than floats.
_STEPS = 1024
_EVERY_STEP = np.arange(2**15, dtype="float32")
_PROBABILITY_AT_STEP = (_EVERY_STEP > 0) / (1 + np.exp(EVIDENCE_AT_HALF - _EVERY_STEP / _STEPS))


def evidence(probability: np.ndarray | float) -> np.ndarray:
    bounded = np.clip(probability, 1e-6, 1 - 1e-6)
    return np.maximum(np.log(bounded / (1 - bounded)) + EVIDENCE_AT_HALF, 0)


def _unframed_steps(framed: np.ndarray, field: FieldOfView) -> np.ndarray:
    return field.unframe(np.rint(evidence(framed) * _STEPS).astype("int16"))


def unframed_probability(framed: np.ndarray, field: FieldOfView) -> np.ndarray:
    return _PROBABILITY_AT_STEP.take(_unframed_steps(framed, field), mode="clip")


def at_overlay_size(pixels: np.ndarray) -> np.ndarray:
    shrink = OVERLAY_SIDE / max(pixels.shape)
    if shrink >= 1:
        return pixels
    return cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


def draw_vessels(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    tinted = cv2.LUT(pixels, _TINTED)
    return cv2.copyTo(tinted, mask.astype("uint8"), pixels.copy())


class VesselAnswer(Protocol):
    """From a model here, or from a server."""

    def probability(self) -> np.ndarray: ...

    def mask(self) -> np.ndarray: ...

    def overlay(self, pixels: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Vessels:
    """Holds only the frame-sized probabilities, since a photograph's may take 50 MB."""

    framed: np.ndarray
    field: FieldOfView
    threshold: float

    def probability(self) -> np.ndarray:
        return unframed_probability(self.framed, self.field)

    def mask(self) -> np.ndarray:
        return _unframed_steps(self.framed, self.field) > int(evidence(self.threshold) * _STEPS)

    def overlay(self, pixels: np.ndarray) -> np.ndarray:
        """The vessels drawn on the photograph's `pixels`, at most `OVERLAY_SIDE` along a side."""
        pixels = at_overlay_size(pixels)
        shape = (pixels.shape[0], pixels.shape[1])
        return draw_vessels(pixels, replace(self, field=self.field.resized(shape)).mask())
