"""Framing: find the field of view, crop to it and resize. All in TensorFlow ops, so it exports.

A frame is a square `uint8` RGB image in which the field of view is a centred circle. Its
surround is pure black, and no pixel inside it is.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
import tensorflow as tf

from fundus_tf.errors import ImageError
from fundus_tf.images import refusals
from fundus_tf.images.field import GREY_TOLERANCE, MARGIN, MARKED_SHARE, FieldOfView, Frame
from fundus_tf.images.fundus_check import check_fundus, has_several_fields
from fundus_tf.images.photographs import REDUCTIONS, Photograph
from fundus_tf.images.resampling import cubic, lanczos, resample_rows
from fundus_tf.images.rim import THUMBNAIL, find_rim
from fundus_tf.threads import first_call_alone

# A GPU would round these matrix products to TF32, and hundreds of small ops gain nothing there.
_ON_CPU = "/device:CPU:0"
_Inputs = ParamSpec("_Inputs")
_Output = TypeVar("_Output")


class Location(NamedTuple):
    """A `FieldOfView`'s `box` and `visible`. They hold only if `status` is `ok`."""

    status: tf.Tensor
    detail: tf.Tensor
    box: tf.Tensor
    visible: tf.Tensor


def _on_cpu(function: Callable[_Inputs, _Output]) -> Callable[_Inputs, _Output]:
    @wraps(function)
    def pinned(*inputs: _Inputs.args, **options: _Inputs.kwargs) -> _Output:
        with tf.device(_ON_CPU):
            return function(*inputs, **options)

    return pinned


@_on_cpu
def locate(pixels: tf.Tensor, shape: tf.Tensor) -> Location:
    """`pixels` may have been decoded at a reduced size; `shape` is the full height and width."""
    thumbnail = tf.image.resize(pixels[None], [2 * THUMBNAIL] * 2)
    thumbnail = tf.nn.avg_pool2d(thumbnail, 2, 2, "VALID")[0]
    extent = tf.cast(tf.shape(pixels)[:2], tf.float32) * _reduction(pixels, shape)
    rim = find_rim(thumbnail, extent[::-1] / tf.reduce_max(extent))
    found, has_rim = check_fundus(thumbnail, rim)

    start, stop = rim.bounds[1::-1] * extent, rim.bounds[:1:-1] * extent
    # Retina that fills the picture is taken to be the largest rectangle in its field of view.
    centre = tf.where(has_rim, rim.centre[::-1] * extent, (start + stop) / 2)
    radii = tf.where(has_rim, rim.radii[::-1] * extent, tf.norm(stop - start) / 2 + 1) * MARGIN
    box = tf.cast(tf.round(tf.concat([centre - radii, centre + radii], 0)), tf.int32)
    start = tf.maximum(tf.cast(tf.round(start), tf.int32), box[:2])
    stop = tf.minimum(tf.minimum(tf.cast(tf.round(stop), tf.int32), box[2:]), shape)
    found &= tf.reduce_all(stop > start)
    verdict = tf.where(found, ["ok", ""], ["not_fundus", refusals.NOT_FUNDUS])
    is_pair = has_several_fields(thumbnail, extent[0] / extent[1])
    verdict = tf.where(is_pair, ["unsupported", refusals.SEVERAL_EYES], verdict)
    return Location(verdict[0], verdict[1], box, tf.concat([start, stop], 0))


@_on_cpu
def crop(
    pixels: tf.Tensor, shape: tf.Tensor, box: tf.Tensor, visible: tf.Tensor, size: int
) -> tf.Tensor:
    """The frame: one antialiased Lanczos resampling of `box`, with the surround blacked out."""
    corner = tf.cast(box[:2], tf.float32)
    scale = size / tf.cast(box[2:] - box[:2], tf.float32)
    step = 1 / (scale * _reduction(pixels, shape))
    height, width, _ = tf.unstack(tf.shape(pixels))
    first, blur = corner * scale * step, tf.maximum(step, 1)
    rows = resample_rows(
        tf.reshape(pixels, [height, -1]), size, first[0], step[0], lanczos, blur[0]
    )
    columns = tf.reshape(tf.transpose(rows), [width, 3 * size])
    columns = resample_rows(columns, size, first[1], step[1], lanczos, blur[1])
    resampled = tf.reshape(tf.transpose(tf.reshape(columns, [3 * size, size])), [size, size, 3])
    frame = tf.cast(tf.clip_by_value(resampled + 0.5, 1, 255), tf.uint8)
    squared = np.square((np.arange(size, dtype="float32") + 0.5) * (2 / size) - 1)
    circle = (squared + squared[:, None] <= MARGIN**-2).astype("uint8")
    frame *= tf.stack([circle] * 3, -1)
    edges = (tf.cast(tf.reshape(visible, [2, 2]), tf.float32) - corner) * scale
    start, stop = tf.unstack(tf.cast(tf.round(edges), tf.int32))
    shown = frame[start[0] : stop[0], start[1] : stop[1]]
    return tf.image.pad_to_bounding_box(shown, start[0], start[1], size, size)


@_on_cpu
def uncrop(framed: tf.Tensor, shape: tf.Tensor, box: tf.Tensor, visible: tf.Tensor) -> tf.Tensor:
    """`FieldOfView.unframe` for a graph. `framed` is a (size, size) float map."""
    size = framed.shape[0]
    edged = np.arange(-2, size + 2).clip(0, size - 1)  # OpenCV repeats the edge.
    framed = tf.gather(tf.gather(framed, edged), edged, axis=1)

    def along(axis: int, rows: tf.Tensor) -> tf.Tensor:
        step = size / tf.cast(box[axis + 2] - box[axis], tf.float32)
        start = 2 + tf.cast(visible[axis] - box[axis], tf.float32) * step
        return resample_rows(rows, visible[axis + 2] - visible[axis], start, step, cubic, 1.0)

    shown = along(0, tf.transpose(along(1, tf.transpose(framed))))
    return tf.pad(shown, tf.stack([visible[:2], shape - visible[2:]], axis=1))


@_on_cpu
def is_grey(frame: tf.Tensor) -> tf.Tensor:
    """`Frame.is_grey` for a graph."""
    some = tf.cast(frame[::8, ::8], tf.float32)
    spread = tf.reduce_max(some, -1) - tf.reduce_min(some, -1)
    coloured = tf.reduce_sum(tf.cast(spread > GREY_TOLERANCE, tf.float32))
    return coloured <= MARKED_SHARE * tf.reduce_sum(tf.sign(some[..., 0]))


def decode_jpeg(contents: tf.Tensor, size: int) -> tuple[tf.Tensor, tf.Tensor]:
    """`read_photograph` for JPEG in a graph: the same pixels, and the full height and width."""
    shape = tf.image.extract_jpeg_shape(contents)[:2]
    decode = partial(tf.io.decode_jpeg, contents, 3, dct_method="INTEGER_ACCURATE")
    allowed = tf.reduce_min(shape) // tf.constant(REDUCTIONS[1:]) >= size
    branches = [partial(decode, ratio=ratio) for ratio in REDUCTIONS]
    return tf.switch_case(tf.reduce_sum(tf.cast(allowed, tf.int32)), branches), shape


def _reduction(pixels: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
    return tf.round(tf.cast(shape[0], tf.float32) / tf.cast(tf.shape(pixels)[0], tf.float32))


@cache
def _framing_graph(size: int) -> Callable[..., tuple[Location, tf.Tensor]]:
    @_on_cpu
    def locate_and_crop(pixels: tf.Tensor, shape: tf.Tensor) -> tuple[Location, tf.Tensor]:
        found = locate(pixels, shape)
        cropped = partial(crop, pixels, shape, found.box, found.visible, size)
        blank = partial(tf.zeros, [size, size, 3], tf.uint8)
        return found, tf.cond(found.status == "ok", cropped, blank)

    signature = [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([2], tf.int32)]
    return first_call_alone(tf.function(locate_and_crop, signature, autograph=False))


def frame_photograph(photograph: Photograph, size: int) -> Frame:
    """Raises `ImageError` unless the photograph shows one fundus."""
    found, pixels = _framing_graph(size)(photograph.pixels, np.array(photograph.shape, "int32"))
    status, detail, box, visible = (tensor.numpy() for tensor in found)
    if status != b"ok":
        raise ImageError(detail.decode(), status.decode())
    field = FieldOfView(photograph.shape, tuple(box.tolist()), tuple(visible.tolist()))
    return Frame(pixels.numpy(), field)
