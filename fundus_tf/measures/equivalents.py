"""The central retinal artery and vein equivalents, by the formulas of Knudtson et al. (2003).

A circle round the disc meets each vessel once, however it forks, so each of several circles in
zone B picks its own six widest.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from fundus_tf.measures.base import COUNT, PIXELS, Column, Measure
from fundus_tf.measures.eye import ZONES, Eye, only_if

_BRANCHING = np.array([0.88, 0.95], "float32")[:, None, None]
_VESSELS, _FEWEST, _CIRCLES = 6, 3, 15
_ZONE = list(ZONES).index("b")


class Widest(NamedTuple):
    """Each is (artery or vein, circle, vessel). A width of 0 stands for no vessel."""

    widths: tf.Tensor
    steps: tf.Tensor


def widest(eye: Eye) -> Widest:
    tracing, (inner, outer) = eye.tracing, ZONES["b"]
    in_zone = tracing.mean_width(eye.in_zone[:, _ZONE])
    widths = tf.where(in_zone > 0, in_zone, tracing.mean_width())
    radii = np.linspace(inner, outer, 2 * _CIRCLES + 1, dtype="float32")[1::2, None]
    leaves = (eye.in_disc_radii(tracing.start) < radii) & (eye.in_disc_radii(tracing.stop) >= radii)
    crossing = tf.cast(tf.where(tf.reduce_any(leaves, 0))[:, 0], tf.int32)
    kinds = tf.transpose(tf.gather(eye.of_kind, crossing))[:2, None]
    found = (
        kinds
        * tf.cast(tf.gather(leaves, crossing, axis=1), tf.float32)
        * tf.gather(widths, crossing)
    )
    widths, places = tf.math.top_k(tf.pad(found, [[0, 0], [0, 0], [0, _VESSELS]]), _VESSELS)
    return Widest(widths, tf.gather(tf.pad(crossing, [[0, _VESSELS]]), places))


def joined(widths: tf.Tensor) -> tf.Tensor:
    """Joins the widest with the narrowest, and so on, until one is left of each `Widest` row."""
    places = tf.range(_VESSELS)
    for _ in range(3):
        widths = tf.sort(widths, direction="DESCENDING")
        partners = tf.math.count_nonzero(widths, -1, keepdims=True, dtype=tf.int32) - 1 - places
        others = tf.gather(widths, tf.maximum(partners, 0), batch_dims=2)
        pairs = _BRANCHING * tf.sqrt(widths**2 + others**2)
        widths = tf.where(places < partners, pairs, tf.where(places == partners, widths, 0.0))
    return tf.reduce_max(widths, -1)


def _equivalents(eye: Eye) -> dict[str, tf.Tensor]:
    widths = widest(eye).widths
    counts = tf.sort(tf.math.count_nonzero(widths, -1, dtype=tf.float32))[:, _CIRCLES // 2]
    counts = only_if(eye.is_measurable[_ZONE, :2], counts)
    middle = tf.sort(joined(widths))[:, _CIRCLES // 4 + 1 : -(_CIRCLES // 4 + 1)]
    crae, crve = tf.unstack(only_if(counts >= _FEWEST, tf.reduce_mean(middle, 1)))
    return {
        "crae": crae,
        "crve": crve,
        "avr": crae / crve,
        "crae_vessels": counts[0],
        "crve_vessels": counts[1],
    }


_HOW = (
    "the six widest {} in zone B, joined by Knudtson's formula with k = {}. It is the mean of the "
    f"middle half of {_CIRCLES} circles' values, and needs {_FEWEST} vessels"
)
EQUIVALENTS = Measure(
    [
        Column(
            "crae", PIXELS, "Central retinal artery equivalent: " + _HOW.format("arteries", 0.88)
        ),
        Column("crve", PIXELS, "Central retinal vein equivalent: " + _HOW.format("veins", 0.95)),
        Column("avr", "ratio", "crae over crve"),
        Column(
            "crae_vessels", COUNT, "How many arteries crae rests on. With fewer than 6 it reads low"
        ),
        Column(
            "crve_vessels", COUNT, "How many veins crve rests on. With fewer than 6 it reads low"
        ),
    ],
    _equivalents,
)
