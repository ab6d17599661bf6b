"""What a measure is: its columns, with their units and definitions, and its function."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from fundus_tf.measures.eye import Eye

# Units that depend on the scale, and the power of a length that each is.
PIXELS, SQUARE_PIXELS, PER_PIXEL = "pixels", "square pixels", "1/pixel"
POWERS = {PIXELS: 1, SQUARE_PIXELS: 2, PER_PIXEL: -1}
COUNT, TEXT = "count", "text"


class Column(NamedTuple):
    name: str
    unit: str
    definition: str


@dataclass(frozen=True)
class Measure:
    """
    Attributes:
        function: In a graph, gives each column's value: NaN or empty text where it is undefined.
            Lengths are in the frame's pixels. Only what it asks of the `Eye` is computed.
    """

    columns: Sequence[Column]
    function: Callable[["Eye"], Mapping[str, Any]]
