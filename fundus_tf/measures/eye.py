"""What measures are taken from: one photograph's maps in its frame, and what follows from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import tensorflow as tf

from fundus_tf.datasets.targets import ARTERY, CUP, DISC, VEIN
from fundus_tf.measures.tracing import Tracing, shrunk, trace
from fundus_tf.outputs.mask_labels import VESSEL

# All is measured in a frame of this size, whatever the photograph's or the model's.
SIZE = 1024
KINDS = (ARTERY, VEIN, VESSEL)
MAPS = (*KINDS, DISC, CUP)
# From and to, in disc radii from the disc's centre. Vessels on the disc are too tangled to trace.
ZONES = {"": (1.0, math.inf), "b": (2.0, 3.0), "c": (2.0, 5.0)}
# Areas are summed over cells of this many pixels a side.
_CELL = 4
# This much of a circle a tenth wider than the disc must be in view, or the rim cuts the disc.
_WHOLE_DISC = 0.96
_PLACES = np.arange(SIZE, dtype="float32") + 0.5


def only_if(holds: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """NaN stands for what is undefined."""
    return tf.where(holds, values, math.nan)


def ratio(above: tf.Tensor, below: tf.Tensor) -> tf.Tensor:
    return only_if(below > 0, above / below)


@dataclass(frozen=True)
class Eye:
    """In a graph. Lengths are in the frame's pixels, and points are x and y from its corner.

    Attributes:
        maps: Those of `MAPS`: the share of each pixel that each covers. An unknown one is empty.
            If `vessel` is, arteries and veins together stand for it.
        inside: 1 for each cell in the field of view.
        fovea: NaN if it is unknown or not in view.
        box: That of the `FieldOfView`.
        frame: The pixels that vessels' widths are taken from, or None to take them from the maps.
    """

    maps: tf.Tensor
    inside: tf.Tensor
    fovea: tf.Tensor
    box: tf.Tensor
    frame: tf.Tensor | None

    @classmethod
    def of(
        cls,
        shares: Mapping[str, tf.Tensor],
        frame: tf.Tensor,
        fovea: tf.Tensor,
        box: tf.Tensor,
        by_model: bool = True,
    ) -> Self:
        """`shares` may be of any size, and `fovea` is in shares of the side.

        A model draws as wide as the graders of the most similar camera, so its widths are not used.
        """

        def sized(name: str) -> tf.Tensor:
            if name not in shares:
                return tf.zeros([SIZE, SIZE])
            if shares[name].shape[0] == SIZE:
                return shares[name]
            return tf.image.resize(shares[name][..., None], [SIZE, SIZE])[..., 0]

        inside = tf.cast(frame[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL, 0] > 0, tf.float32)
        maps, box = tf.stack([sized(name) for name in MAPS]), tf.cast(box, tf.float32)
        return cls(maps, inside, fovea * SIZE, box, frame if by_model else None)

    @cached_property
    def pixel(self) -> tf.Tensor:
        """The side of a frame's pixel, in the photograph's."""
        return tf.sqrt(tf.reduce_prod(self.box[2:] - self.box[:2])) / SIZE

    def in_photograph(self, point: tf.Tensor) -> tf.Tensor:
        """The centre of the photograph's top left pixel is (0, 0)."""
        corner, far = self.box[1::-1], self.box[:1:-1]
        return point * (far - corner) / SIZE + corner - 0.5

    @cached_property
    def _disc_profiles(self) -> tf.Tensor:
        """The disc's area in each column, and in each row."""
        return tf.stack([tf.reduce_sum(self.maps[MAPS.index(DISC)], axis) for axis in (0, 1)])

    @cached_property
    def disc_centre(self) -> tf.Tensor:
        """Of as much of the disc as there is."""
        return ratio(
            tf.reduce_sum(self._disc_profiles * _PLACES, 1), tf.reduce_sum(self._disc_profiles, 1)
        )

    @cached_property
    def _cell_distances(self) -> tf.Tensor:
        across, down = tf.unstack(
            tf.square((_PLACES[::_CELL] + (_CELL - 1) / 2) - self.disc_centre[:, None])
        )
        return tf.reshape(tf.sqrt(across + down[:, None]), [-1])

    def _within(self, radius: tf.Tensor) -> tf.Tensor:
        """The share of each cell that is in view, and that near the disc's centre."""
        near = tf.clip_by_value((radius - self._cell_distances) / _CELL + 0.5, 0, 1)
        return near * tf.reshape(self.inside, [-1])

    @cached_property
    def disc_radius(self) -> tf.Tensor:
        """Of a circle of the same area. It is undefined for a disc that the rim cuts."""
        radius = tf.sqrt(tf.reduce_sum(self._disc_profiles[0]) / math.pi)
        in_view = tf.reduce_sum(self._within(1.1 * radius)) * _CELL**2
        return only_if(
            (radius > 0) & (in_view >= _WHOLE_DISC * math.pi * (1.1 * radius) ** 2), radius
        )

    @cached_property
    def _zone_cells(self) -> tf.Tensor:
        """(zones, cells). The field's own includes the disc."""
        rings = [
            self._within(outer * self.disc_radius) - self._within(inner * self.disc_radius)
            for inner, outer in list(ZONES.values())[1:]
        ]
        rings = [tf.where(self.disc_radius > 0, ring, 0.0) for ring in rings]
        return tf.stack([tf.reshape(self.inside, [-1]), *rings])

    @cached_property
    def zones_in_view(self) -> tf.Tensor:
        """The share of each zone."""
        areas = [math.pi * (outer**2 - inner**2) for inner, outer in list(ZONES.values())[1:]]
        seen = tf.reduce_sum(self._zone_cells[1:], 1) * _CELL**2 / (areas * self.disc_radius**2)
        return tf.concat([[1.0], tf.minimum(seen, 1.0)], 0)

    @cached_property
    def _kind_cells(self) -> tf.Tensor:
        """(kinds, cells), and whether `vessel` is a map of its own."""
        artery, vein, own = tf.unstack(self.maps[: len(KINDS)])
        cells = shrunk(tf.stack([artery, vein, own, tf.maximum(artery, vein)]), _CELL)
        return tf.reshape(cells, [4, -1])

    @cached_property
    def _has_map(self) -> tf.Tensor:
        return tf.reduce_max(self._kind_cells[:3], 1) > 0

    @cached_property
    def density(self) -> tf.Tensor:
        """(zones, kinds)"""
        areas = tf.matmul(self._zone_cells, self._kind_cells, transpose_b=True)
        areas = tf.gather(areas, [0, 1, tf.where(self._has_map[2], 2, 3)], axis=1)
        return ratio(areas, tf.reduce_sum(self._zone_cells, 1, keepdims=True))

    @cached_property
    def is_measurable(self) -> tf.Tensor:
        """(zones, kinds): whether that kind is known, and most of that zone is in view."""
        artery, vein, own = tf.unstack(self._has_map)
        return (self.zones_in_view >= 0.5)[:, None] & tf.stack(
            [artery, vein, own | (artery & vein)]
        )

    @cached_property
    def tracing(self) -> Tracing:
        return trace(self.maps[: len(KINDS)], self.frame)

    def in_disc_radii(self, points: tf.Tensor) -> tf.Tensor:
        """How far they are from the disc's centre."""
        return tf.norm(points - self.disc_centre, axis=1) / self.disc_radius

    @cached_property
    def in_zone(self) -> tf.Tensor:
        """(steps, zones): 1 where a step of `tracing` starts in a zone."""
        away = self.in_disc_radii(self.tracing.start)
        (on_disc, _), *rings = ZONES.values()
        # TensorFlow's optimiser would rewrite `not less` as `at least`, which differs for NaN.
        off_disc = (away >= on_disc) | tf.math.is_nan(away)
        flags = [off_disc, *((away >= inner) & (away < outer) for inner, outer in rings)]
        return tf.cast(tf.stack(flags, axis=1), tf.float32)

    @cached_property
    def of_kind(self) -> tf.Tensor:
        """(steps, kinds): 1 where a step of `tracing` counts for a kind."""
        plane = self.tracing.plane
        flags = [plane == 0, plane == 1, (plane == 2) == self._has_map[2]]
        return tf.cast(tf.stack(flags, axis=1), tf.float32)

    def summed(self, values: tf.Tensor) -> tf.Tensor:
        """(zones, kinds), from a value for each step."""
        return tf.matmul(self.in_zone * values[:, None], self.of_kind, transpose_a=True)
