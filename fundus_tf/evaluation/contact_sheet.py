"""One picture of many frames, as the models will see them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.sample import Sample
from fundus_tf.files import written_aside
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.mask_answers import mask_colour

_TILE, _ACROSS, _LINE = 160, 8, 20


class Strip(NamedTuple):
    title: str
    samples: Sequence[Sample]
    drawn: Sequence[Output] = ()


def write_contact_sheet(path: Path, strips: Sequence[Strip]) -> None:
    """Each strip has a title, and shows its first few samples above their names."""
    height = _TILE + 2 * _LINE
    sheet = Image.new("RGB", (_ACROSS * _TILE, max(len(strips), 1) * height))
    draw = ImageDraw.Draw(sheet)
    large, small = ImageFont.load_default(15), ImageFont.load_default(11)
    for row, (title, samples, drawn) in enumerate(strips):
        draw.text((4, row * height + 2), _printable(title), "white", large)
        for column, sample in enumerate(samples[:_ACROSS]):
            left, top = column * _TILE, row * height + _LINE
            sheet.paste(Image.fromarray(_tile(sample, drawn)), (left, top))
            draw.text((left + 4, top + _TILE), _printable(sample.name)[-25:], "silver", small)
    with written_aside(path) as draft:
        sheet.save(draft, quality=88)


def _tile(sample: Sample, drawn: Sequence[Output]) -> np.ndarray:
    frame = read_frame(sample.image, _TILE)
    labels = [
        output.encode(sample, frame)[0] for output in drawn if sample.has_label(output.target)
    ]
    if not labels:
        return frame.pixels
    picture, maps = frame.pixels * 0.4, np.moveaxis(np.dstack(labels), -1, 0)
    for place in np.argsort(-maps.sum(axis=(1, 2))):
        # The root keeps vessels visible that are thinner than a pixel here.
        cover = np.sqrt(maps[place])[..., None]
        picture = picture * (1 - cover) + mask_colour(place) * cover
    return picture.astype("uint8")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
