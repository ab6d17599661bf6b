"""All measures, and what follows from that list: the table's columns and their values."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf

from fundus_tf.measures.base import COUNT, PER_PIXEL, PIXELS, POWERS, SQUARE_PIXELS, TEXT, Column
from fundus_tf.measures.disc import DISC_SIZES, LAYOUT
from fundus_tf.measures.equivalents import EQUIVALENTS
from fundus_tf.measures.eye import Eye
from fundus_tf.measures.vessels import VESSEL_MEASURES

MEASURES = [EQUIVALENTS, DISC_SIZES, LAYOUT, *VESSEL_MEASURES]
_OWN = [column for measure in MEASURES for column in measure.columns]
_UNITS = {PIXELS: "{}s", SQUARE_PIXELS: "square {}s", PER_PIXEL: "1/{}"}
_SCALES = {"dd": "disc diameter", "um": "micrometre"}
_YARDSTICK = "disc_diameter"


def _in_other_units(column: Column) -> Iterator[tuple[str, Column]]:
    """By their scales. The disc's diameter and area in disc diameters would be constants."""
    for scale, unit in _SCALES.items() if column.unit in POWERS else ():
        if scale != "dd" or column.name not in (_YARDSTICK, "disc_area"):
            yield (
                scale,
                Column(
                    f"{column.name}_{scale}", _UNITS[column.unit].format(unit), column.definition
                ),
            )


COLUMNS = [*_OWN, *(other for column in _OWN for _, other in _in_other_units(column))]


def measured(eye: Eye, names: Collection[str] = ()) -> dict[str, tf.Tensor]:
    """In a graph: these columns, or all. Lengths are in the frame's pixels."""
    values: dict[str, tf.Tensor] = {}
    for measure in MEASURES:
        if not names or any(column.name in names for column in measure.columns):
            values |= measure.function(eye)
    return {name: values[name] for name in names or values}


def cells(values: Mapping[str, Any], pixel: float, micrometres: float | None) -> dict[str, Any]:
    """From all of `measured`, with None for what is undefined.

    Args:
        pixel: The side of a frame's pixel, in the photograph's.
        micrometres: The side of a photograph's pixel.
    """
    scales = {"dd": 1 / values[_YARDSTICK], "um": pixel * (micrometres or math.nan)}
    row = {}
    for column in _OWN:
        value, power = values[column.name], POWERS.get(column.unit, 0)
        if column.unit == TEXT:
            row[column.name] = value.decode() or None
            continue
        row[column.name] = _rounded(value * pixel**power, column)
        for scale, other in _in_other_units(column):
            row[other.name] = _rounded(value * scales[scale] ** power, other)
    return row


def _rounded(value: float, column: Column) -> float | None:
    if not math.isfinite(value):
        return None
    return round(value) if column.unit == COUNT else float(f"{value:.6g}")
