"""How far a vessel reaches from its centre line, by its profile in a map or in the photograph.

Each function takes an origin and a unit normal for each step, as x and y, and looks one way.
"""

import numpy as np
import tensorflow as tf

from fundus_tf.measures.centre_lines import Steps

_WIDEST = 64
# A centre line may miss a thin vessel by this many pixels.
_SLACK = 2
# JPEG keeps this mix of red, green and blue sharp, and blurs the rest.
_LUMA = np.array([[0.299], [0.587], [0.114]], "float32")
_SAMPLES = 12
# The background lies this many guessed extents out, and this many pixels more.
_REACH, _MARGIN = 1.4, 3.0
# Against the background. A shallower dip is grain.
_FAINTEST = 0.008


def extent_in_map(
    maps: tf.Tensor, plane: tf.Tensor, origin: tf.Tensor, normal: tf.Tensor
) -> tf.Tensor:
    """The integral of a map outwards, until it is empty or rises again."""
    size, flat = maps.shape[1], tf.reshape(maps, [-1])
    # A column for each ray: where its next sample is, its direction, and its last value.
    rays = tf.transpose(tf.concat([origin + normal / 2, normal, tf.ones_like(origin[:, :1])], 1))

    def advance(
        taken: tf.Tensor, going: tf.Tensor, rays: tf.Tensor, sums: tf.Tensor
    ) -> tuple[tf.Tensor, ...]:
        x, y, dx, dy, before = tf.unstack(rays, 5)
        value = _bilinear(flat, size, x, y, tf.gather(plane, going))
        counts = (taken < _SLACK) | (before > 0.5) | (value < before)
        sums += tf.math.unsorted_segment_sum(tf.where(counts, value, 0.0), going, tf.size(plane))
        kept = tf.where(counts & ((value > 0.01) | (taken < _SLACK - 1)))[:, 0]
        rays = tf.stack([tf.gather(each, kept) for each in (x + dx, y + dy, dx, dy, value)])
        return taken + 1, tf.gather(going, kept), rays, sums

    return tf.while_loop(
        lambda taken, going, rays, sums: tf.size(going) > 0,
        advance,
        (0, tf.range(tf.size(plane)), rays, tf.zeros_like(origin[:, 0])),
        maximum_iterations=_WIDEST // 2,
    )[3]


def extent_in_photograph(
    frame: tf.Tensor, origin: tf.Tensor, normal: tf.Tensor, guess: tf.Tensor, steps: Steps
) -> tf.Tensor:
    """Where the brightness has risen halfway to the background, or 0 if it shows no wall."""
    reach = _REACH * guess + _MARGIN
    offsets = np.linspace(0, 1, _SAMPLES, dtype="float32")[:, None] * reach
    x, y = (origin[:, axis] + offsets * normal[:, axis] for axis in (0, 1))
    profile = tf.transpose(_bilinear(_brightness(frame), frame.shape[0], x, y))
    # A mean along the vessel evens out the grain.
    for ahead in map(steps.ahead, range(3)):
        profile, reach = ((each + tf.gather(each, ahead)) / 2 for each in (profile, reach))
    samples = tf.unstack(tf.transpose(profile), _SAMPLES)
    darkest, background = (
        tf.reduce_min(samples[: _SAMPLES // 2], 0),
        (samples[-2] + samples[-1]) / 2,
    )
    half = (darkest + background) / 2
    # From the outside in, so that a light reflex along the vessel's middle does not count.
    lowest = [samples[-1]]
    for sample in samples[-2::-1]:
        lowest.insert(0, tf.minimum(sample, lowest[0]))
    inner, outer = tf.stack(lowest[:-1]), tf.stack(lowest[1:])
    within = tf.reduce_sum(tf.clip_by_value((half - inner) / (outer - inner + 1e-4), 0, 1), 0)
    has_wall = (background - darkest > _FAINTEST * background) & (samples[-1] > half)
    return tf.where(has_wall, within * reach / (_SAMPLES - 1), 0.0)


def _brightness(frame: tf.Tensor) -> tf.Tensor:
    """Flat, and a little blurred, so that a sharp file and a smaller copy of it read alike."""
    flat = tf.reshape(tf.matmul(tf.cast(tf.reshape(frame, [-1, 3]), tf.float32), _LUMA), [-1])
    for apart in (1, frame.shape[1]):
        padded = tf.pad(flat, [[apart, apart]])
        flat = 0.5 * flat + 0.25 * (padded[: -2 * apart] + padded[2 * apart :])
    return flat


def _bilinear(
    flat: tf.Tensor, size: int, x: tf.Tensor, y: tf.Tensor, plane: tf.Tensor | int = 0
) -> tf.Tensor:
    x, y = (tf.clip_by_value(place - 0.5, 0, size - 1.001) for place in (x, y))
    corner = (plane * size + tf.cast(y, tf.int32)) * size + tf.cast(x, tf.int32)
    a, b, c, d = (tf.gather(flat, corner + offset) for offset in (0, 1, size, size + 1))
    across, down = x - tf.floor(x), y - tf.floor(y)
    upper, lower = a + (b - a) * across, c + (d - c) * across
    return upper + (lower - upper) * down
