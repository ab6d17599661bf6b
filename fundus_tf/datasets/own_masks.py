"""Finds the masks of a user's own photographs: one file, a file for each class, or nnU-Net's."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from fundus_tf.datasets.files.folders import IMAGE_FOLDER, telling
from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import NameIndex, folded, highest, stem_of
from fundus_tf.datasets.files.people import eye_in_name
from fundus_tf.datasets.sample import MASK_NAME, MaskFile
from fundus_tf.errors import FundusError

_MASK_WORD = (
    r"(?:(?:vessel|1st)?[ _-]?(?:mask|label|manual|annotation|segmentation|ground.?truth)"
    r"|gt|seg|vessel)s?1?"
)
_MASK_ENDING = f"[ _.-]{_MASK_WORD}$"
# The fields of a `Sample` that hold its masks, for each photograph that has any.
Found = dict[Path, dict[str, Any]]


def is_mask(listing: Listing, path: Path) -> bool:
    in_folder = any(re.fullmatch(_MASK_WORD, name.casefold()) for name in listing.folders_of(path))
    return in_folder or bool(re.search(_MASK_ENDING, stem_of(path)))


def find_masks(listing: Listing, by_ending: bool = False) -> tuple[Found, list[Path]]:
    """Also returns the photographs that have none.

    Args:
        by_ending: Take `12_artery.png` for a mask of `12.jpg`, though nothing else says so.
    """
    description = next((path for path in listing.files if path.name == "dataset.json"), None)
    if description and (found := _nnunet(listing, description)):
        return found, []
    masks = {path for path in listing.pictures if is_mask(listing, path)}
    masks |= _named_after_others(listing.pictures) if by_ending else _beside_images(listing)
    images = [path for path in listing.pictures if path not in masks]
    owners = NameIndex(images)
    named: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for mask in sorted(masks):
        for image, name in _owners(listing, mask, owners):
            named[image][name].append(mask)
    # Files that are all named alike are the one mask, whatever their folder is called.
    is_one = len({name for each in named.values() for name in each}) == 1
    found = {image: _fields(image, each, is_one) for image, each in named.items()}
    return found, [image for image in images if image not in found] if found else []


def _beside_images(listing: Listing) -> set[Path]:
    """Those of `artery/`, say, if the folder `images/` beside it holds the same names."""
    inside = {
        path
        for path in listing.pictures
        if any(re.fullmatch(IMAGE_FOLDER, folded(name)) for name in listing.folders_of(path))
    }
    stems = set(map(stem_of, inside))
    others = [path for path in listing.pictures if path not in inside and not _is_jpeg(path)]
    return {path for path in others if stems.intersection(_stems_within(path))}


def _named_after_others(pictures: Sequence[Path]) -> set[Path]:
    stems = set(map(stem_of, pictures))
    return {
        path
        for path in pictures
        if not _is_jpeg(path) and stems.intersection(_stems_within(path)[1:])
    }


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def _stems_within(mask: Path) -> list[str]:
    """What its photograph's stem may be: its own, or that less the words of a class's name."""
    stems = [re.sub(_MASK_ENDING, "", stem_of(mask))]
    while (word := re.search(r"[ _.-][^\W\d_]+$", stems[-1])) and not eye_in_name(word[0]):
        stems.append(stems[-1][: word.start()])
    return stems


def _owners(listing: Listing, mask: Path, images: NameIndex[Path]) -> list[tuple[Path, str]]:
    """The mask's photograph, and its class: what its folders and name add to the photograph's."""
    whole, *_ = stems = _stems_within(mask)
    # With no photograph of a right eye to own it, `12_OD` is an optic disc.
    stems += re.findall(r"^(.+)[ _.-]od$", stems[-1])
    for stem in stems:
        if found := images.like(mask, stem):
            shared = set(map(folded, listing.folders_of(found[0])))
            folders = [folded(name) for name in telling(listing.folders_of(mask))]
            words = [re.sub(_MASK_ENDING, "", name) for name in folders if name not in shared]
            words += re.findall(r"[^\W_]+", whole[len(stem) :])
            name = "_".join(dict.fromkeys(x for x in words if not re.fullmatch(_MASK_WORD, x)))
            return [(image, name) for image in found]
    return []


def _fields(image: Path, named: dict[str, list[Path]], is_one: bool) -> dict[str, Any]:
    files = {}
    for name, paths in named.items():
        first, *others = highest(paths, lambda path: len({*path.parts} & {*image.parts}))
        if others:
            raise FundusError(f"The mask of {image} may be {first} or {others[0]}.")
        files[name] = first
    if is_one:
        name, path = files.popitem()
        return {"masks": {1: path}, "notes": {MASK_NAME: name}}
    return {"class_masks": {name or "vessels": MaskFile(path) for name, path in files.items()}}


def _nnunet(listing: Listing, description: Path) -> Found:
    """`imagesTr/case_0000.png` has `labelsTr/case.png`, whose values `dataset.json` names."""
    masks = {
        (path.parent.name[6:], path.stem): path
        for path in listing.pictures
        if path.parent.name in ("labelsTr", "labelsTs")
    }
    if not masks:
        return {}
    classes, found = _nnunet_classes(description), {}
    for image in listing.pictures:
        if image.parent.name not in ("imagesTr", "imagesTs"):
            continue
        if re.search(r"_000[1-9]$", image.stem):
            raise FundusError(f"{image} is one channel of several. Save each case as one RGB file.")
        if mask := masks.get((image.parent.name[6:], image.stem.removesuffix("_0000"))):
            files = {name: MaskFile(mask, values) for name, values in classes.items()}
            found[image] = {"class_masks": files}
    return found


def _nnunet_classes(description: Path) -> dict[str, tuple[str, ...]]:
    """A class may be a region of several values, as a disc that includes its cup is."""
    try:
        labels = json.loads(description.read_bytes())["labels"]
        if all(name.isdecimal() for name in labels):  # Version 1 has them the other way round.
            labels = {name: value for value, name in labels.items()}
        classes = {name: tuple(map(str, _as_list(values))) for name, values in labels.items()}
    except (AttributeError, KeyError, TypeError, ValueError):
        raise FundusError(f"{description} has no `labels` as nnU-Net writes them.") from None
    if "ignore" in classes:
        raise FundusError(f"{description} has an `ignore` label, which is not supported.")
    return {name: values for name, values in classes.items() if values != ("0",)}


def _as_list(values: Any) -> Collection[Any]:
    return values if isinstance(values, list) else [values]
