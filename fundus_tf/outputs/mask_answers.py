"""Masks as answers: mapped back to the photograph from a frame, here or in a served graph."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.base import Answer, Difference, Place, Tensor

OVERLAY_SIDE = 1600
# They stand out on a red retina, and from each other.
_COLOURS = np.array([(0, 255, 200), (255, 255, 0), (60, 110, 255), (255, 0, 255), (255, 255, 255)])
_NAMED_COLOURS = {"artery": (255, 0, 0), "red": (255, 0, 0), "green": (0, 255, 0)}
_NAMED_COLOURS |= {"vein": (0, 90, 255), "blue": (0, 90, 255)}
_PNG_COMPRESSION = 1  # The default level takes several times as long on a large photograph.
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


def mask_colour(place: int, name: str = "") -> np.ndarray:
    return np.array(_NAMED_COLOURS.get(name.lower(), _COLOURS[place % len(_COLOURS)]))


def draw_mask(pixels: np.ndarray, mask: np.ndarray, colour: np.ndarray = _COLOURS[0]) -> np.ndarray:
    tinted = cv2.LUT(pixels, (np.arange(256)[:, None, None] // 4 + colour * 3 // 4).astype("uint8"))
    return cv2.copyTo(tinted, mask.astype("uint8"), pixels.copy())


def column_of(sort: str, name: str, names: Sequence[str]) -> str:
    return f"{sort}_{name}" if len(names) > 1 else sort


@dataclass(frozen=True)
class MaskAnswer(Answer):
    """Masks and maps of the photograph's size are made when asked for, since each may be 50 MB."""

    names: tuple[str, ...]
    thresholds: tuple[float, ...]

    @abstractmethod
    def mask_of(self, name: str, shape: tuple[int, int] | None = None) -> np.ndarray: ...

    @abstractmethod
    def probability_of(self, name: str) -> np.ndarray: ...

    @property
    def masks(self) -> dict[str, np.ndarray]:
        return {name: self.mask_of(name) for name in self.names}

    @property
    def probability_maps(self) -> dict[str, np.ndarray]:
        return {name: self.probability_of(name) for name in self.names}

    @property
    def mask(self) -> np.ndarray | None:
        return self.mask_of(self.names[0]) if len(self.names) == 1 else None

    @property
    def probability(self) -> np.ndarray | None:
        return self.probability_of(self.names[0]) if len(self.names) == 1 else None

    def pictures(self, with_probability: bool) -> dict[str, np.ndarray]:
        pictures = {column_of("mask", name, self.names): x for name, x in self.masks.items()}
        for name in self.names if with_probability else ():
            levels = cv2.convertScaleAbs(self.probability_of(name), alpha=255)
            pictures[column_of("probability", name, self.names)] = levels
        return pictures

    def drawn_on(self, picture: np.ndarray) -> np.ndarray:
        masks = [self.mask_of(name, (picture.shape[0], picture.shape[1])) for name in self.names]
        # The largest first, so that a cup shows inside its disc.
        for place in np.argsort([-np.count_nonzero(mask) for mask in masks], kind="stable"):
            picture = draw_mask(picture, masks[place], mask_colour(place, self.names[place]))
        return picture

    def difference(self, other: Self) -> Difference:
        gaps, overlaps = [], []
        for name, threshold in zip(self.names, self.thresholds, strict=True):
            expected, mask = self.probability_of(name), self.mask_of(name)
            gaps.append(np.abs(expected - other.probability_of(name)).max())
            # Rounding decides a pixel at the threshold, and a barely trained model has many.
            found = np.where(np.abs(expected - threshold) < 0.001, mask, other.mask_of(name))
            # The constant keeps a few stray pixels from failing a nearly empty mask.
            overlaps.append((2 * np.sum(mask & found) + 1000) / (mask.sum() + found.sum() + 1000))
        return Difference(float(np.max(gaps)), float(min(overlaps)))


@dataclass(frozen=True)
class FramedMasks(MaskAnswer):
    framed: np.ndarray
    field: FieldOfView

    def probability_of(self, name: str) -> np.ndarray:
        return unframed_probability(self.framed[..., self.names.index(name)], self.field)

    def mask_of(self, name: str, shape: tuple[int, int] | None = None) -> np.ndarray:
        if shape:
            return replace(self, field=self.field.resized(shape)).mask_of(name)
        place = self.names.index(name)
        steps = _unframed_steps(self.framed[..., place], self.field)
        return steps > int(evidence(self.thresholds[place]) * _STEPS)


@dataclass(frozen=True)
class ServedMasks(MaskAnswer):
    """As the server sent them: PNG files of the photograph's size."""

    mask_files: dict[str, bytes]
    probability_files: dict[str, bytes]

    def mask_of(self, name: str, shape: tuple[int, int] | None = None) -> np.ndarray:
        levels = _decoded(self.mask_files[name])
        if shape:
            levels = cv2.resize(levels, shape[::-1], interpolation=cv2.INTER_AREA)
        return levels > 127

    def probability_of(self, name: str) -> np.ndarray:
        if not self.probability_files[name]:
            raise FundusError("Connect with probability=True to get probability maps.")
        return _decoded(self.probability_files[name]) / np.float32(255)


def _decoded(png: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(png, "uint8"), cv2.IMREAD_GRAYSCALE) if png else None
    if pixels is None:
        raise FundusError("The server sent a mask that is no PNG file.")
    return pixels


def mask_files(
    framed: Tensor, threshold: float, place: Place, with_probability: bool = False
) -> dict[str, Tensor]:
    """In a graph, a frame's probabilities as PNG files of the photograph's size."""
    import tensorflow as tf

    from fundus_tf.images import framing

    bounded = tf.clip_by_value(framed, 1e-6, 1 - 1e-6)
    framed = tf.nn.relu(tf.math.log(bounded / (1 - bounded)) + EVIDENCE_AT_HALF)
    resized = framing.uncrop(framed, *place)
    levels = {"mask": tf.cast(resized > float(evidence(threshold)), tf.uint8) * 255}
    if with_probability:
        probability = tf.sigmoid(resized - EVIDENCE_AT_HALF)
        levels["probability"] = tf.cast(probability * 255 + 0.5, tf.uint8)
    return {name: tf.io.encode_png(x[..., None], _PNG_COMPRESSION) for name, x in levels.items()}
