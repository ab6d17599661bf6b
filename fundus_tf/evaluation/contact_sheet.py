"""One picture of many frames, as the models will see them."""

from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from fundus_tf.data.cache import read_frame
from fundus_tf.data.datasets import Sample
from fundus_tf.files import written_aside

_TILE, _ACROSS, _LINE = 160, 8, 20


def write_contact_sheet(path: Path, strips: Sequence[tuple[str, Sequence[Sample]]]) -> None:
    """Each strip has a title, and shows its first few samples above their names."""
    height = _TILE + 2 * _LINE
    sheet = Image.new("RGB", (_ACROSS * _TILE, max(len(strips), 1) * height))
    draw = ImageDraw.Draw(sheet)
    large, small = ImageFont.load_default(15), ImageFont.load_default(11)
    for row, (title, samples) in enumerate(strips):
        draw.text((4, row * height + 2), _printable(title), "white", large)
        for column, sample in enumerate(samples[:_ACROSS]):
            left, top = column * _TILE, row * height + _LINE
            sheet.paste(Image.fromarray(read_frame(sample.image, _TILE).pixels), (left, top))
            draw.text((left + 4, top + _TILE), _printable(sample.name)[-25:], "silver", small)
    with written_aside(path) as draft:
        sheet.save(draft, quality=88)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)
