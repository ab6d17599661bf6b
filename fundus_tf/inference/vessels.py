"""A vessel model's answer, mapped back to the photograph."""

from dataclasses import dataclass

import cv2
import numpy as np

from fundus_tf.data.field import FieldOfView

OVERLAY_SIDE = 1600
_OVERLAY_COLOUR = (0, 255, 200)


@dataclass(frozen=True)
class Vessels:
    """Holds only the frame-sized probabilities, since a photograph's may take 50 MB."""

    framed: np.ndarray
    field: FieldOfView
    threshold: float

    def probability(self) -> np.ndarray:
        return self.field.unframe(self.framed).clip(0, 1)

    def mask(self) -> np.ndarray:
        return self.field.unframe(self.framed) > self.threshold

    def overlay(self, pixels: np.ndarray) -> np.ndarray:
        """The vessels drawn on the photograph's `pixels`, at most `OVERLAY_SIDE` along a side."""
        shrink = OVERLAY_SIDE / max(pixels.shape)
        if shrink < 1:
            pixels = cv2.resize(pixels, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        shape = (pixels.shape[0], pixels.shape[1])
        mask = self.field.resized(shape).unframe(self.framed) > self.threshold
        picture = pixels.copy()
        picture[mask] = pixels[mask] // 4 + np.array(_OVERLAY_COLOUR) * 3 // 4
        return picture
