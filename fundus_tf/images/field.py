"""Where a frame lies in its photograph, and the way back. It needs no TensorFlow."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

# The frame is this much wider than the field of view, so that the rim is never on its edge.
MARGIN = 1.01
# How far JPEG compression may part the channels of a grey pixel.
GREY_TOLERANCE = 2
# Captions and marks may colour this share of a grey field of view.
MARKED_SHARE = 0.1


@dataclass(frozen=True)
class FieldOfView:
    """An upright ellipse, perhaps cut off, in the pixels of the upright photograph.

    Attributes:
        shape: The photograph's height and width.
        box: Top, left, bottom and right of the rectangle that becomes the frame. The ellipse is
            centred in it. It reaches beyond the photograph where the field is cut off.
        visible: Top, left, bottom and right of the part of `box` that is not cut off.
    """

    shape: tuple[int, int]
    box: tuple[int, int, int, int]
    visible: tuple[int, int, int, int]

    def mask(self) -> np.ndarray:
        """True inside the field of view, at the photograph's size."""
        top, left, bottom, right = self.box
        rows, columns = self._window()
        y = (np.arange(rows.start, rows.stop) + 0.5 - top) / (bottom - top) * 2 - 1
        x = (np.arange(columns.start, columns.stop) + 0.5 - left) / (right - left) * 2 - 1
        mask = np.zeros(self.shape, bool)
        mask[rows, columns] = x**2 <= MARGIN**-2 - y[:, None] ** 2
        return mask

    def frame_mask(self, mask: np.ndarray, size: int) -> np.ndarray:
        """The share of each frame pixel that a photograph-sized boolean mask covers."""
        top, left, bottom, right = self.box
        cropped = Image.fromarray(mask).convert("L").crop((left, top, right, bottom))
        return np.asarray(cropped.resize((size, size), Image.Resampling.BICUBIC), "float32") / 255

    def in_frame(self, point: np.ndarray) -> np.ndarray:
        """From x and y in the photograph's pixels, to shares of the frame's side."""
        top, left, bottom, right = self.box
        return (point + 0.5 - (left, top)) / (right - left, bottom - top)

    def unframe(self, framed: np.ndarray) -> np.ndarray:
        """Maps a frame-sized map back to the photograph's own pixels, with 0 around it."""
        top, left, bottom, right = self.box
        rows, columns = self._window()
        resized = cv2.resize(framed, (right - left, bottom - top), interpolation=cv2.INTER_CUBIC)
        whole = np.zeros(self.shape + framed.shape[2:], framed.dtype)
        whole[rows, columns] = resized[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
        return whole

    def resized(self, shape: tuple[int, int]) -> "FieldOfView":
        """The same field in a copy of the photograph that has another size."""
        scale = np.tile(np.divide(shape, self.shape), 2)
        box, visible = np.rint(np.array([self.box, self.visible]) * scale).astype(int).tolist()
        return FieldOfView(shape, tuple(box), tuple(visible))

    def _window(self) -> tuple[slice, slice]:
        top, left, bottom, right = self.visible
        return slice(top, bottom), slice(left, right)


@dataclass(frozen=True)
class Frame:
    """A framed photograph: square `uint8` RGB pixels, and where they came from."""

    pixels: np.ndarray
    field: FieldOfView

    @property
    def is_grey(self) -> bool:
        some = self.pixels[::8, ::8]
        coloured = np.count_nonzero(np.ptp(some, axis=-1) > GREY_TOLERANCE)
        return bool(coloured <= MARKED_SHARE * np.count_nonzero(some[..., 0]))
