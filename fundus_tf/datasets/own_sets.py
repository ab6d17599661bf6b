"""A user's own data: a table of labels, photographs with masks, or a folder for each class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import NameIndex, folded, name_stem, shared_depth, stem_of
from fundus_tf.datasets.files.people import eye_in_name, patient_in, people_in_names
from fundus_tf.datasets.files.tables import Row, Table, cell_text
from fundus_tf.datasets.sample import OWN, RELABELLED, UNSPLIT, Layout, Sample
from fundus_tf.datasets.targets import ANY_TARGET
from fundus_tf.errors import FundusError
from fundus_tf.progress import notice

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MASK_WORD = (
    r"(?:(?:vessel|1st)?[ _-]?(?:mask|label|manual|annotation|segmentation|ground.?truth)"
    r"|gt|seg|vessel)s?1?"
)
_MASK_ENDING = f"[ _.-]{_MASK_WORD}$"
_EYE_FOLDER = r"(?:left|right|od|os)(?:[ _-]?eyes?)?"
_PLAIN_FOLDER = rf"(?:image|img|photo|photograph)s?|{_EYE_FOLDER}"
# Fewer folders than this are batches or cameras, not patients.
_FEWEST_PATIENT_FOLDERS = 10


def _read_own(listing: Listing) -> list[Sample]:
    samples = list(_from_tables(listing))
    if not (samples or listing.missing):
        samples = list(_with_masks(listing)) or list(_by_class(listing))
    samples = [_relabelled(sample, listing.relabel) for sample in _with_patients(samples)]
    if listing.relabel and samples and not any(RELABELLED in sample.notes for sample in samples):
        given = sorted({label for sample in samples for label in sample.labels.values()})
        raise FundusError(
            f"--relabel names none of the labels in {listing.root} ({', '.join(given[:10])}). "
            "Write each as LABEL=CLASS, with your label first."
        )
    return samples


def _relabelled(sample: Sample, meanings: Mapping[str, str]) -> Sample:
    label = sample.labels.get(ANY_TARGET, "")
    if meaning := meanings.get(folded(label)):
        return replace(sample, labels={ANY_TARGET: meaning}, notes={RELABELLED: label})
    return sample


def _sample(listing: Listing, image: Path, patient: str, split: str | None, **more: Any) -> Sample:
    name = Path(os.path.relpath(image, listing.root)).as_posix()
    return Sample(OWN, name, image, patient, split or _split_of(listing, image) or UNSPLIT, **more)


def _with_patients(samples: Sequence[Sample]) -> list[Sample]:
    """Where no table names them: a photograph's folder, or else its name less the eye."""
    if all(sample.patient for sample in samples):
        return list(samples)
    folders = [_own_folders(sample) for sample in samples]
    shared = shared_depth(folders)
    by_folder = (
        len({names[shared] for names in folders if names[shared:]}) >= _FEWEST_PATIENT_FOLDERS
    )
    # A folder for each eye says what a word in the name would.
    stems = ["_".join([stem_of(sample.image), *_eye_folders(sample)[-1:]]) for sample in samples]
    repeats = Counter(stems)

    def patient(sample: Sample, names: list[str], stem: str, person: str | None) -> str:
        if names[shared:] and (by_folder or person == ""):
            return names[shared if by_folder else -1]
        # Numbering often starts again in each folder, so a bare number is not one person's.
        return person or (stem if person is None and repeats[stem] == 1 else folded(sample.name))

    named = [
        replace(sample, patient=sample.patient or patient(sample, names, stem, person))
        for sample, names, stem, person in zip(
            samples, folders, stems, people_in_names(stems), strict=True
        )
    ]
    notice(
        f"With no patient column, the {len(named)} photographs are taken to be of "
        f"{len({sample.group for sample in named})} patients, by their names and folders."
    )
    return named


def _eye_folders(sample: Sample) -> list[str]:
    folders = map(folded, PurePosixPath(sample.name).parent.parts)
    has_eye = eye_in_name(stem_of(sample.image))
    return [
        name.removesuffix("s") if "eye" in name else name
        for name in folders
        if re.fullmatch(_EYE_FOLDER, name) and not has_eye
    ]


def _own_folders(sample: Sample) -> list[str]:
    """Those that say something else than the photograph's split, class or eye."""
    names = [folded(name) for name in _telling(PurePosixPath(sample.name).parent.parts)]
    label = folded(sample.labels.get(ANY_TARGET, ""))
    return [name for name in names if cell_text(name) != label]


def _telling(folders: Sequence[str]) -> list[str]:
    return [n for n in folders if not (_split_named(n) or re.fullmatch(_PLAIN_FOLDER, n, re.I))]


def _split_named(*names: str) -> str | None:
    """The split that the last such name stands for, as `test` and `Test Set` do."""
    words = (re.sub(r"[\W_]*(set|data|images)?$", "", name.casefold()) for name in reversed(names))
    return next((_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS), None)


def _split_of(listing: Listing, path: Path) -> str | None:
    return _split_named(listing.name, *listing.folders_of(path))


def _is_mask(listing: Listing, path: Path) -> bool:
    in_folder = any(re.fullmatch(_MASK_WORD, name.casefold()) for name in listing.folders_of(path))
    return in_folder or bool(re.search(_MASK_ENDING, stem_of(path)))


def _from_tables(listing: Listing) -> Iterator[Sample]:
    for row in listing.rows(columns.IMAGE, columns.LABEL + columns.MASK):
        if "truth" in row or ("status" in row and "detail" in row):  # Our own results.
            continue
        patient = folded(patient_in(row)) if row.has_any(columns.PATIENT) else ""
        split = _row_split(row)
        fits = partial(_fits, listing, split)
        image = listing.picture(row, row.first_of(columns.IMAGE), prefer=partial(fits, False))
        found: dict[str, Any] = {"source": row.first_of(columns.SOURCE)}
        if row.has_any(columns.LABEL):
            label = row.one_of(columns.LABEL)
            if columns.is_empty(label) and folded(label) not in listing.relabel:
                hint = f", or name its class with --relabel '{label}=CLASS'" if label else ""
                raise row.error(
                    f"the label is {label or 'empty'}. Fill it in or delete the row{hint}"
                )
            found["labels"] = {ANY_TARGET: label}
        else:
            name = row.first_of(columns.MASK)
            if not (
                mask := listing.picture(row, name, prefer=partial(fits, True), other_than=image)
            ):
                continue
            found["masks"] = {1: mask}
        if image:
            yield _sample(listing, image, patient, split, **found)


def _fits(listing: Listing, split: str | None, as_mask: bool, path: Path) -> int:
    return 2 * (_is_mask(listing, path) == as_mask) + (
        bool(split) and _split_of(listing, path) == split
    )


def _row_split(row: Row) -> str | None:
    if not row.has_any(columns.SPLIT):
        words = re.split(r"[\W_]+", f"{row.table.stem} {row.sheet}".casefold())
        named = {_SPLIT_WORDS.get(word) for word in words}
        return next(iter(splits)) if len(splits := named - {None}) == 1 else None
    if not (split := _split_named(text := row.first_of(columns.SPLIT))):
        raise row.error(f"the split must be train, validation or test, not {text!r}")
    return split


def _with_masks(listing: Listing) -> Iterator[Sample]:
    images = [path for path in listing.pictures if not _is_mask(listing, path)]
    masks = NameIndex(
        (path for path in listing.pictures if _is_mask(listing, path)),
        lambda path: re.sub(_MASK_ENDING, "", stem_of(path)),
    )
    if not any(map(masks.like, images)):
        return
    owners = NameIndex(images)
    for image in images:
        found = [mask for mask in masks.like(image) if image in owners.like(mask, stem_of(image))]
        if len(found) > 1:
            raise FundusError(f"The mask of {image} may be {found[0]} or {found[1]}.")
        if found:
            yield _sample(listing, image, "", None, masks={1: found[0]})
        else:
            listing.missing.append(f"the mask of {image}")


def _by_class(listing: Listing) -> Iterator[Sample]:
    # Beside a table of photographs, folders may as well be patients or visits.
    stems = set(map(stem_of, listing.pictures))
    if table := next((each for each in listing.tables if _lists_any(each, stems)), None):
        raise FundusError(
            f"{table.path} has no header with an image column ({', '.join(columns.IMAGE[2:7])}) "
            f"and a label column ({', '.join(columns.LABEL)}). Name them so and save it as UTF-8, "
            "or move it elsewhere if the folders are the classes."
        )
    folders = {path: _telling(listing.folders_of(path)) for path in listing.pictures}
    shared = shared_depth(folders.values())
    inside: dict[str, set[str]] = defaultdict(set)
    for names in folders.values():
        if names[shared:]:
            inside[folded(names[shared])].update(map(folded, names[shared + 1 : shared + 2]))
    if len(inside) < 2:
        return
    below = set().union(*inside.values())
    alike = 1 < len(below) < _FEWEST_PATIENT_FOLDERS and all(n == below for n in inside.values())
    if alike or len(below & set(inside)) > 1:
        raise FundusError(
            f"The classes in {listing.root} may be {', '.join(sorted(inside)[:5])}, or else "
            f"{', '.join(sorted(below)[:5])}. Name splits train, val and test, or add a table."
        )
    for path, names in folders.items():
        if names[shared:]:
            yield _sample(listing, path, "", None, labels={ANY_TARGET: cell_text(names[shared])})


def _lists_any(table: Table, stems: set[str]) -> bool:
    if table.rows("image", ("truth", "detail")):
        return False
    return any(folded(name_stem(cell.replace("\0", ""))) in stems for cell in table.first_cells())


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
