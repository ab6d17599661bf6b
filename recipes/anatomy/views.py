"""The three kinds of training example: a patch of vessels, a whole field, and a disc close up.

Each is what another camera might have seen of a labelled frame.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from fundus_tf.images.degradation import through_another_camera, worsened
from fundus_tf.models.anatomy import DISC_WINDOW
from fundus_tf.outputs.point import spot
from fundus_tf.recipes.anatomy.labels import Labels

Random = np.random.Generator
# Vessels cover an eighth of a patch, and only they have a kind.
_KIND_WEIGHT = 8.0


class Example(NamedTuple):
    image: np.ndarray
    target: np.ndarray
    known: np.ndarray


@dataclass(frozen=True)
class View:
    """A square in a frame. `axes` take offsets from its centre to the frame's, all in shares."""

    centre: np.ndarray
    axes: np.ndarray

    @classmethod
    def turned(cls, centre: np.ndarray, side: float, upright: float, random: Random) -> Self:
        """Perhaps mirrored. With a chance of `upright`, it is turned by 20 degrees at most."""
        angle = math.radians(random.uniform(-1, 1) * (20 if random.random() < upright else 180))
        cos, sin = math.cos(angle), math.sin(angle)
        stretch = math.exp(random.uniform(-0.05, 0.05))
        sides = side * np.array([random.choice([-1, 1]) * stretch, 1 / stretch])
        return cls(centre, np.array([[cos, -sin], [sin, cos]]) * sides)

    def of(self, maps: np.ndarray, size: int, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        while np.linalg.norm(self.axes[:, 0]) * len(maps) > 1.45 * size:
            maps = cv2.resize(maps, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        steps = self.axes * len(maps) / size
        first = self.centre * len(maps) - 0.5 - steps.sum(axis=1) * (size - 1) / 2
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return np.atleast_3d(cv2.warpAffine(maps, np.c_[steps, first], (size, size), flags=flags))

    def picture(self, frame: np.ndarray, size: int) -> np.ndarray:
        return self.of(frame, size, cv2.INTER_CUBIC)

    def place(self, point: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.axes, point - self.centre) + 0.5


def _between(low: float, high: float, random: Random) -> float:
    return low * (high / low) ** random.random()


def _offset(reach: float, random: Random) -> np.ndarray:
    """Evenly within a circle."""
    angle = random.uniform(0, 2 * math.pi)
    return reach * math.sqrt(random.random()) * np.array([math.cos(angle), math.sin(angle)])


def _photographed(
    image: np.ndarray, spared: np.ndarray, worse: float, random: Random
) -> np.ndarray:
    """With a chance of `worse`, it also gets bad light, and lesions beside what is `spared`."""
    if not image.any() or random.random() < 0.15:
        return image
    if random.random() < worse:
        image = worsened(image * np.float32(1 / 255), spared, random)
    else:
        image = through_another_camera(image, random)
    if random.random() < 0.08:  # Underexposed, so that few grey levels are left.
        levels = np.ceil(np.arange(256) * _between(0.15, 0.5, random))
        return cv2.LUT(image, levels.astype("uint8"))
    return image


def _with_reflection(image: np.ndarray, reach: float, random: Random) -> np.ndarray:
    """Of the lens, as a soft spot within `reach` of the centre; or of the iris, as an arc."""
    size = len(image)
    y, x = np.ogrid[-0.5:0.5:64j, -0.5:0.5:64j]
    if random.random() < 0.6:
        centre, radius, spread = _offset(reach, random), 0.0, _between(0.03, 0.2, random)
    else:
        centre, radius = _offset(0.3, random), random.uniform(0.55, 0.7)
        spread = _between(0.02, 0.1, random)
    away = np.abs(np.hypot(x - centre[0], y - centre[1]) - radius) / spread
    cover = np.exp(-(away ** random.uniform(1, 2))) * random.uniform(0.08, 0.45)
    light = cover[..., None] * random.uniform((170, 170, 150), 255)
    grown = cv2.resize(light.astype("uint8"), (size, size), interpolation=cv2.INTER_CUBIC)
    return cv2.add(image, grown * (image > 0))


def _coarser(maps: np.ndarray, share: float) -> np.ndarray:
    """As from a file with this share of the pixels along a side."""
    size, fewer = len(maps), max(round(len(maps) * share), 1)
    small = cv2.resize(maps, (fewer, fewer), interpolation=cv2.INTER_AREA)
    return cv2.resize(small, (size, size), interpolation=cv2.INTER_CUBIC)


def vessel_patch(labels: Labels, frame: np.ndarray, size: int, random: Random) -> Example:
    assert labels.vessels
    zoom = _between(*((0.9, 1.1) if random.random() < 0.5 else (0.75, 1.7)), random)
    offset = _offset(0.4, random)
    if labels.vessels.places.size and random.random() < 0.4:  # Towards the disc and the arcades.
        offset = (
            np.array(divmod(random.choice(labels.vessels.places), len(frame)))[::-1] / len(frame)
            - 0.5
        )
        offset *= 0.4 / max(float(np.linalg.norm(offset)), 0.4)
    centre = 0.5 + offset
    view = View.turned(centre, size / len(frame) / zoom, 0.3, random)
    image, maps = view.picture(frame, size), view.of(labels.vessels.levels(), size)
    vessels = maps[..., 0] * np.float32(1 / 255)
    if random.random() < 0.15:
        image = _with_reflection(image, 0.5, random)
    image = _photographed(image, vessels, 0.3, random)
    inside = image[..., :1] > 0
    if labels.is_sharp and random.random() < 0.2:
        image = np.maximum(_coarser(image, random.uniform(0.35, 0.8)), 1) * inside
    known = np.maximum(maps[..., 3], 1).astype("float32")
    target = cv2.merge([vessels * inside[..., 0], maps[..., 1] / known, maps[..., 2] / known])
    weights = (known - 1) * inside[..., 0] * np.float32(_KIND_WEIGHT / 255)
    return Example(
        image, np.minimum(target, 1), cv2.merge([np.ones_like(weights), weights, weights])
    )


def whole_field(labels: Labels, frame: np.ndarray, size: int, random: Random) -> Example:
    """Half are narrower fields that point elsewhere, and may miss the disc or the fovea."""
    if random.random() < 0.5:
        view = View.turned(0.5 + _offset(0.03, random), _between(0.85, 1.1, random), 0.8, random)
    else:
        side = _between(0.5, 0.95, random)
        view = View.turned(0.5 + _offset(0.62 - side / 2, random), side, 0.8, random)
    field = np.zeros((size, size, 1), "uint8")
    cv2.circle(field, (size // 2, size // 2), size // 2 - 1, 1, cv2.FILLED)
    image = view.picture(frame, size) * field
    target, known = _disc_maps(labels, view, size // 2)
    spared = cv2.resize(target[..., 0], (size, size))
    if random.random() < 0.35:
        image = _with_reflection(image, 0.1, random)
    image = _photographed(image, spared, 0.5, random)
    inside = image[::2, ::2, 0] > 0
    for channel, point in ((2, labels.disc_centre), (3, labels.fovea)):
        known[channel] = point is not None
        if point is not None:
            x, y = view.place(point)
            if 0 <= min(x, y) <= max(x, y) < 1 and inside[int(y * size / 2), int(x * size / 2)]:
                target[..., channel] = spot(np.array([x, y]), size // 2)
    return Example(image, target * inside[..., None], known)


def disc_close_up(labels: Labels, frame: np.ndarray, size: int, random: Random) -> Example:
    assert labels.disc_centre is not None
    centre = labels.disc_centre + _offset(0.13 * labels.disc_diameter, random)
    side = DISC_WINDOW * labels.disc_diameter * _between(0.82, 1.22, random)
    view = View.turned(centre, side, 0.85, random)
    image, (target, known) = view.picture(frame, size), _disc_maps(labels, view, size // 2)
    image = _photographed(image, cv2.resize(target[..., 0], (size, size)), 0.35, random)
    inside = image[..., :1] > 0
    if random.random() < 0.4:
        image = np.maximum(_coarser(image, _between(0.2, 0.7, random)), 1) * inside
    return Example(image, target * inside[::2, ::2], known)


def _disc_maps(labels: Labels, view: View, size: int) -> tuple[np.ndarray, np.ndarray]:
    target, known = np.zeros((size, size, 4), "float32"), np.zeros(4, "float32")
    if labels.disc:
        count = labels.disc.shape[-1]
        target[..., :count], known[:count] = view.of(labels.disc.levels(), size) / 255, 1
    return target, known
