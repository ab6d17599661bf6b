"""Masks as labels: which classes their files hold, and where an answer departs from them."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from fundus_tf.datasets.sample import MASK_NAME, OWN, Sample
from fundus_tf.errors import FundusError, ImageError
from fundus_tf.files import written_aside
from fundus_tf.images.masks import MOST_CLASSES, SoftClasses, is_value_name, mask_values
from fundus_tf.images.photographs import read_photograph
from fundus_tf.threads import map_ahead

BACKGROUND, VESSEL = "background", "vessel"
# In place of a class's values: whatever is marked.
ANY_VALUE = ("any",)
# Okabe and Ito's sky blue and vermilion stay apart for colour-blind readers.
_FALSE, _MISSED, _FOUND = (86, 180, 233), (213, 94, 0), (255, 255, 255)


@dataclass(frozen=True)
class Truth:
    """An observer's mask, and the pixels that count. All are photograph-sized and boolean.

    Attributes:
        unknown: Those that do not count, because the observer left them open.
    """

    mask: np.ndarray
    inside: np.ndarray
    unknown: np.ndarray | None = None


def classes_by_value(
    samples: Sequence[Sample], meanings: Mapping[str, str]
) -> dict[str, tuple[str, ...]]:
    """The classes in the samples' one mask file with their values, and perhaps the background.

    `meanings` name the values. One may belong to several classes, as in `green=artery+vein`.
    """
    masked = [sample for sample in samples if 1 in sample.masks]
    if not masked or (not meanings and any(sample.dataset != OWN for sample in masked)):
        return {VESSEL: ANY_VALUE} if masked else {}
    by_index = bool(meanings) and all(map(str.isdecimal, meanings))
    found = [*filter(None, map_ahead(partial(_values_in, by_index), masked))]
    values = {value for each in found for value in each}
    commonest = statistics.mode([each[0] for each in found] or ["0"])
    if commonest not in {"0", *meanings}:
        raise FundusError(
            f"Most of each mask is {commonest}, and not 0. Say what the values are, as in "
            f"--relabel {commonest}={BACKGROUND},0=NAME."
        )
    marked = values - {"0"}
    is_plain = len(marked) < 2 or (marked == {"1", "255"} and max(map(len, found)) == 2)
    if is_plain and not values & meanings.keys():
        return {masked[0].notes.get(MASK_NAME) or "foreground": ANY_VALUE}
    unnamed, unused = sorted(marked - meanings.keys()), sorted(meanings.keys() - values)
    if is_plain and len(meanings) == 1 and "0" not in meanings:
        return dict.fromkeys(_names_in(*meanings.values()), ANY_VALUE)
    if unnamed and unused and values & meanings.keys():
        raise FundusError(
            f"The masks hold {', '.join(unnamed)}, but no {', '.join(unused)}. Say what their "
            "values are, as in --relabel 1=disc."
        )
    if len(values) > MOST_CLASSES:
        raise FundusError(f"The masks hold {len(values)} values. Save them as PNG, unsmoothed.")
    named = marked | (set(filter(is_value_name, meanings)) if not unnamed else values & {*meanings})
    classes: dict[str, tuple[str, ...]] = {}
    for value in sorted(named, key=lambda value: (len(value), value)):
        for name in _names_in(meanings.get(value, value)):
            classes[name] = (*classes.get(name, ()), value)
    return classes


def _names_in(meaning: str) -> list[str]:
    return [name.strip() for name in meaning.split("+")]


def _values_in(by_index: bool, sample: Sample) -> list[str]:
    try:
        return mask_values(sample.masks[1], by_index)
    except SoftClasses as error:
        raise FundusError(f"{sample.masks[1]}: {error}.") from None
    except ImageError:  # The audit reports it.
        return []


def write_errors(
    path: Path, image: Path, masks: Sequence[np.ndarray], truths: Sequence[Truth | None]
) -> None:
    """A panel for each mask: found pixels in white, false ones in blue, missed ones in orange."""
    green, panels = read_photograph(image).pixels[..., 1:2] // 2, []
    for mask, truth in zip(masks, truths, strict=True):
        panels.append(panel := green.repeat(3, axis=-1))
        if truth:
            panel[mask & truth.inside] = _FALSE
            panel[truth.mask] = _MISSED
            panel[truth.mask & mask] = _FOUND
    with written_aside(path) as draft:
        Image.fromarray(np.hstack(panels)).save(draft, compress_level=1)


def widened(label: np.ndarray, pixels: float) -> np.ndarray:
    """Moves the walls of vessels that are 3 or more pixels wide outwards, by part of a pixel.

    Graders of large photographs draw closer to a wide vessel than graders of small ones do.
    """
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    grown = cv2.dilate(cv2.erode(label, cross), cross, iterations=2)
    return label + np.maximum(grown - label, 0) * pixels
