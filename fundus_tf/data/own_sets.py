"""A user's own data: a table of labels, photographs with masks, or a folder for each class."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fundus_tf.data.datasets import OWN, UNSPLIT, Layout, Sample
from fundus_tf.data.listing import Listing, folded, most_alike, name_stem
from fundus_tf.data.photographs import bare_stem
from fundus_tf.data.tables import Row, Table, cell_text
from fundus_tf.data.targets import ANY_TARGET
from fundus_tf.errors import FundusError
from fundus_tf.progress import notice

# Where a table has several, the first counts. Paths come first, since they tell namesakes apart.
IMAGE_COLUMNS = (
    *("image path", "filepath", "path", "image", "image name", "image file", "filename", "file"),
    *("photograph", "photo", "img", "image id"),
)
LABEL_COLUMNS = ("label", "class", "grade", "dr grade", "level", "diagnosis", "disease", "quality")
_MASK_COLUMNS = ("mask", "mask path", "mask file")
_PATIENT_COLUMNS = ("patient", "patient id", "patient number", "subject", "subject id", "mrn")
_SPLIT_COLUMNS = ("split", "set", "subset", "partition")
_SOURCE_COLUMNS = ("source", "site", "clinic", "camera")
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MASK_WORD = (
    r"(?:(?:vessel|1st)?[ _-]?(?:mask|label|manual|annotation|segmentation|ground.?truth)"
    r"|gt|seg|vessel)s?1?"
)
_EYE = r"[ _-](?:left|right|od|os|le|re|l|r)(?:[ _-]?eye)?[ _-]?\d?$|(?<=\d)[lr]$"
# Fewer subfolders than this in a set's classes are batches or cameras, not patients.
_FEWEST_PATIENT_FOLDERS = 10


def _read_own(listing: Listing) -> list[Sample]:
    samples = list(_from_tables(listing))
    if samples or listing.missing:
        return samples
    if paired := list(_with_masks(listing)):
        return paired
    # Beside a table of photographs, folders may as well be patients or visits.
    if table := next((t for t in listing.tables if _is_unread_list(t, listing)), None):
        raise FundusError(
            f"{table.path} has no header with an image column ({', '.join(IMAGE_COLUMNS[2:7])}) "
            f"and a label column ({', '.join(LABEL_COLUMNS)}). Name them so and save it as UTF-8, "
            "or move it elsewhere if the folders are the classes."
        )
    return list(_by_class(listing))


def _is_unread_list(table: Table, listing: Listing) -> bool:
    if table.rows("image", ("truth", "detail")):
        return False
    stems = {folded(bare_stem(path)) for path in listing.pictures}
    return any(folded(name_stem(cell.replace("\0", ""))) in stems for cell in table.first_cells())


def _sample(listing: Listing, image: Path, patient: str, split: str | None, **more: Any) -> Sample:
    """Without a `patient`, the two eyes of `12_left.jpg` and `12_right.jpg` are one's."""
    patient = folded(patient) or re.sub(_EYE, "", folded(bare_stem(image)))
    name = Path(os.path.relpath(image, listing.root)).as_posix()
    split = split or _split_named(listing.root.resolve().name, *Path(name).parent.parts)
    return Sample(OWN, name, image, patient, split or UNSPLIT, **more)


def _split_named(*names: str) -> str | None:
    """The split that the last such name stands for, as `test` and `Test Set` do."""
    words = (re.sub(r"[\W_]*(set|data|images)?$", "", name.casefold()) for name in reversed(names))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def _from_tables(listing: Listing) -> Iterator[Sample]:
    is_mask = _is_mask_path(listing)
    for row in listing.rows(IMAGE_COLUMNS, LABEL_COLUMNS + _MASK_COLUMNS):
        if "truth" in row or ("status" in row and "detail" in row):  # Our own results.
            continue
        name, patient = row.first_of(IMAGE_COLUMNS), row.first_of(_PATIENT_COLUMNS)
        if not patient and any(column in row for column in _PATIENT_COLUMNS):
            raise row.error("the patient is empty")
        split, source = _row_split(row), row.first_of(_SOURCE_COLUMNS)
        if not any(column in row for column in LABEL_COLUMNS):
            mask = listing.picture(row, row.first_of(_MASK_COLUMNS), prefer=is_mask)
            image = listing.picture(row, name, prefer=lambda path: not is_mask(path))
            if image and mask:
                yield _sample(listing, image, patient, split, masks={1: mask}, source=source)
            continue
        if not (label := row.one_of(LABEL_COLUMNS)):
            raise row.error("the label is empty")
        if image := listing.picture(row, name):
            yield _sample(listing, image, patient, split, labels={ANY_TARGET: label}, source=source)


def _row_split(row: Row) -> str | None:
    if not any(column in row for column in _SPLIT_COLUMNS):
        named = {_SPLIT_WORDS.get(word) for word in re.split(r"[\W_]+", row.table.stem.casefold())}
        return next(iter(splits)) if len(splits := named - {None}) == 1 else None
    if not (split := _split_named(text := row.first_of(_SPLIT_COLUMNS))):
        raise row.error(f"the split must be train, validation or test, not {text!r}")
    return split


def _is_mask_path(listing: Listing) -> Callable[[Path], bool]:
    def is_mask(path: Path) -> bool:
        folders = Path(os.path.relpath(path, listing.root)).parent.parts
        in_folder = any(re.fullmatch(_MASK_WORD, name.casefold()) for name in folders)
        return in_folder or bool(re.search(f"[ _.-]{_MASK_WORD}$", bare_stem(path).casefold()))

    return is_mask


def _with_masks(listing: Listing) -> Iterator[Sample]:
    is_mask, masks = _is_mask_path(listing), defaultdict(list)
    for path in filter(is_mask, listing.pictures):
        masks[re.sub(f"[ _.-]{_MASK_WORD}$", "", folded(bare_stem(path)))].append(path)
    images = [path for path in listing.pictures if not is_mask(path)]
    if not any(folded(bare_stem(image)) in masks for image in images):
        return
    for image in images:
        if not (found := masks.get(folded(bare_stem(image)))):
            listing.missing.append(f"the mask of {image}")
            continue
        nearest = most_alike(found, image)
        if len(nearest) > 1:
            raise FundusError(f"The mask of {image} may be {nearest[0]} or {nearest[1]}.")
        yield _sample(listing, image, "", None, masks={1: nearest[0]})


def _by_class(listing: Listing) -> Iterator[Sample]:
    if not listing.pictures:
        return
    # An archive often wraps everything in one more folder.
    top = os.path.commonpath([path.parent for path in listing.pictures])
    folders = {
        path: [name for name in path.parent.relative_to(top).parts if not _split_named(name)]
        for path in listing.pictures
    }
    if len({folded(names[0]) for names in folders.values() if names}) < 2:
        return
    by_patient = len({n[1] for n in folders.values() if n[1:]}) >= _FEWEST_PATIENT_FOLDERS
    if loose := [path for path, names in folders.items() if not names]:
        notice(f"{len(loose)} photograph(s) are in no class's folder, such as {loose[0]}.")
    for path, names in folders.items():
        if names:
            patient = names[1] if by_patient and names[1:] else ""
            yield _sample(listing, path, patient, None, labels={ANY_TARGET: cell_text(names[0])})


OWN_LAYOUT = Layout(
    OWN,
    _read_own,
    "your own files",
    "  a table with the columns image and label (or mask), and optionally patient and split;\n"
    "  or images/ and masks/, with files of the same names;\n"
    "  or a folder for each class",
    "your own",
    "your own",
)
