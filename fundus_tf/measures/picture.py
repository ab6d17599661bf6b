"""Draws what was measured on a photograph's frame."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import tensorflow as tf

from fundus_tf.datasets.targets import ARTERY, CUP, DISC, VEIN
from fundus_tf.measures.equivalents import widest
from fundus_tf.measures.eye import MAPS, SIZE, ZONES, Eye
from fundus_tf.outputs.mask_answers import draw_mask, mask_colour
from fundus_tf.outputs.mask_labels import VESSEL

_WHITE, _BLACK, _YELLOW, _GREEN = (255, 255, 255), (0, 0, 0), (255, 235, 60), (0, 230, 130)
# OpenCV takes points with this many binary places.
_PLACES = 4


class Layers(NamedTuple):
    """Tensors or arrays, in the frame's pixels.

    Attributes:
        masks: Those of `MAPS`.
        ticks: The two ends of each width that CRAE and CRVE rest on.
    """

    masks: Any
    disc_centre: Any
    disc_radius: Any
    fovea: Any
    ticks: Any


def blank_layers() -> Layers:
    masks, point = tf.zeros([len(MAPS), SIZE, SIZE], tf.bool), tf.zeros(2)
    return Layers(masks, point, tf.zeros([]), point, tf.zeros([0, 2, 2]))


def layers_of(eye: Eye) -> Layers:
    found = widest(eye)
    is_used = (found.widths > 0) & eye.is_measurable[list(ZONES).index("b"), :2, None, None]
    steps, widths = (tf.boolean_mask(each, is_used) for each in (found.steps, found.widths))
    start, stop = tf.gather(eye.tracing.start, steps), tf.gather(eye.tracing.stop, steps)
    across = tf.math.l2_normalize(stop - start, 1)[:, ::-1] * (1.0, -1.0) * widths[:, None] / 2
    ticks = tf.stack([start - across, start + across], axis=1)
    return Layers(eye.maps > 0.5, eye.disc_centre, eye.disc_radius, eye.fovea, ticks)


def _fixed(points: Any) -> Any:
    return np.rint((np.asarray(points) - 0.5) * 2**_PLACES).astype("int32")


def draw(frame: np.ndarray, layers: Layers) -> np.ndarray:
    """Arteries red, veins blue, the disc yellow, its cup green, and the zones and widths white."""
    picture, masks = frame.copy(), dict(zip(MAPS, layers.masks.view("uint8"), strict=True))
    for name in (VESSEL, VEIN, ARTERY):
        if masks[name].any():
            picture = draw_mask(picture, masks[name], mask_colour(0, name))
    for name, colour in ((DISC, _YELLOW), (CUP, _GREEN)):
        outlines, _ = cv2.findContours(masks[name], cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(picture, outlines, -1, colour, 2, cv2.LINE_AA)
    if layers.disc_radius > 0:
        _draw_zones(picture, layers.disc_centre, layers.disc_radius)
    cv2.polylines(picture, list(_fixed(layers.ticks)), False, _WHITE, 1, cv2.LINE_AA, _PLACES)
    if np.isfinite(layers.fovea).all():
        for colour, width in ((_BLACK, 4), (_WHITE, 2)):
            cv2.drawMarker(
                picture, layers.fovea.astype(int).tolist(), colour, cv2.MARKER_CROSS, 28, width
            )
    return picture


def _draw_zones(picture: np.ndarray, centre: np.ndarray, radius: float) -> None:
    rings = {name.upper(): ring for name, ring in ZONES.items() if name}
    for radii in {each for ring in rings.values() for each in ring}:
        size = round(radii * radius * 2**_PLACES)
        cv2.circle(picture, _fixed(centre).tolist(), size, _WHITE, 1, cv2.LINE_AA, _PLACES)
    inwards = 1 if centre[0] < SIZE / 2 else -1
    for name, (_, outer) in rings.items():
        place = (round(centre[0] + inwards * (outer * radius - 16) - 8), round(centre[1] - 30))
        cv2.putText(picture, name, place, cv2.FONT_HERSHEY_SIMPLEX, 0.8, _WHITE, 2, cv2.LINE_AA)
