"""The disc and its cup, and where they and the fovea lie."""

import math

import tensorflow as tf

from fundus_tf.datasets.targets import CUP, DISC
from fundus_tf.images.field import MARGIN
from fundus_tf.measures.base import PIXELS, SQUARE_PIXELS, TEXT, Column, Measure
from fundus_tf.measures.eye import MAPS, SIZE, ZONES, Eye, only_if

_POSITION = "the photograph's x or y"
# What a photograph is centred on lies within this share of the field's radius from its centre.
_CENTRAL = 0.5


def _sizes(eye: Eye) -> dict[str, tf.Tensor]:
    sizes = {"disc_diameter": 2 * eye.disc_radius}
    for name in (DISC, CUP):
        shares = eye.maps[MAPS.index(name)]
        area = tf.reduce_sum(shares)
        width, height = (tf.reduce_sum(tf.reduce_max(shares, axis)) for axis in (0, 1))
        own = {"height": height, "width": width, "area": area}
        is_known = (eye.disc_radius > 0) & (area > 0)
        sizes |= {f"{name}_{side}": only_if(is_known, size) for side, size in own.items()}
    return sizes | {
        "cup_to_disc": sizes["cup_height"] / sizes["disc_height"],
        "cup_to_disc_horizontal": sizes["cup_width"] / sizes["disc_width"],
        "cup_to_disc_area": sizes["cup_area"] / sizes["disc_area"],
        "rim_area": sizes["disc_area"] - sizes["cup_area"],
    }


def _layout(eye: Eye) -> dict[str, tf.Tensor]:
    centre = only_if(eye.disc_radius > 0, eye.disc_centre)
    across, down = tf.unstack(eye.fovea - centre)
    # Even a disc that the rim cuts tells the side. Above or below the fovea, it tells none.
    sideways, upright = tf.unstack(eye.fovea - eye.disc_centre)
    side = tf.where(sideways < 0, "right", "left")
    to_disc, to_fovea = (
        tf.norm(x - SIZE / 2) / (SIZE / 2 / MARGIN) for x in (eye.disc_centre, eye.fovea)
    )
    on_disc = (to_disc < _CENTRAL) & ((to_disc <= to_fovea) | tf.math.is_nan(to_fovea))
    neither = tf.where(to_fovea >= _CENTRAL, "other", "")
    values = {
        "eye": tf.where(tf.abs(sideways) > tf.abs(upright), side, ""),
        "centred_on": tf.where(on_disc, DISC, tf.where(to_fovea < _CENTRAL, "macula", neither)),
        "disc_to_fovea": tf.norm([across, down]),
        "disc_fovea_angle": tf.atan2(down, tf.abs(across)) * (180 / math.pi),
    }
    for name, point in ((DISC, centre), ("fovea", eye.fovea)):
        values[f"{name}_x"], values[f"{name}_y"] = tf.unstack(eye.in_photograph(point))
    return values | {
        f"zone_{zone}_in_view": eye.zones_in_view[n] for n, zone in enumerate(ZONES) if zone
    }


DISC_SIZES = Measure(
    [
        Column("cup_to_disc", "ratio", "The cup's height over the disc's"),
        Column("cup_to_disc_horizontal", "ratio", "The cup's width over the disc's"),
        Column("cup_to_disc_area", "ratio", "The cup's area over the disc's"),
        Column("disc_diameter", PIXELS, "Diameter of a circle of the disc's area"),
        *(
            Column(f"{name}_{size}", unit, f"The {name}'s {size}")
            for name in (DISC, CUP)
            for size, unit in (("height", PIXELS), ("width", PIXELS), ("area", SQUARE_PIXELS))
        ),
        Column("rim_area", SQUARE_PIXELS, "The disc's area less the cup's"),
    ],
    _sizes,
)
LAYOUT = Measure(
    [
        Column(
            "eye",
            TEXT,
            "right if the disc is to the right of the fovea, or left. It needs both in view",
        ),
        Column(
            "centred_on",
            TEXT,
            "disc or macula, whichever is nearer the field's centre and within half its radius; "
            "or other",
        ),
        *(
            Column(
                f"zone_{zone}_in_view",
                "share",
                f"Of zone {zone.upper()}: the ring from {inner:g} to {outer:g} disc radii from "
                "the disc's centre",
            )
            for zone, (inner, outer) in ZONES.items()
            if zone
        ),
        Column("disc_to_fovea", PIXELS, "Distance from the disc's centre to the fovea"),
        Column(
            "disc_fovea_angle",
            "degrees",
            "Of that line to the horizontal; positive if the fovea is the lower",
        ),
        *(
            Column(
                f"{name}_{axis}",
                _POSITION,
                f"The {name}'s centre, in pixels from that of the top left one",
            )
            for name in (DISC, "fovea")
            for axis in "xy"
        ),
    ],
    _layout,
)
