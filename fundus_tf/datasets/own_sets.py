"""A user's own data: a table of labels, photographs with masks, or a folder for each class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.folders import EYE_FOLDER, SPLIT_WORDS, split_named, telling
from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import folded, name_stem, shared_depth, stem_of
from fundus_tf.datasets.files.people import eye_in_name, patient_in, people_in_names
from fundus_tf.datasets.files.tables import Row, Table, cell_text, column_key
from fundus_tf.datasets.own_masks import find_masks, is_mask
from fundus_tf.datasets.sample import CONFLICT, OWN, UNSPLIT, Layout, MaskFile, Sample
from fundus_tf.datasets.targets import CLASSES, FOLDER_LABEL, VESSELS
from fundus_tf.errors import FundusError
from fundus_tf.images.formats import SUFFIXES
from fundus_tf.progress import notice

# Fewer folders than this are batches or cameras, not patients.
_FEWEST_PATIENT_FOLDERS = 10
_CLASS_MASK = r"(?:mask[\W_]+(.+?)|(.+?)[\W_]+mask)(?:[\W_]+(?:path|file))?"
_NO_LABELS = {"", *map(column_key, columns.ABOUT_PHOTOGRAPH)}
_USUAL_LABELS, _MASKS = ({*map(column_key, each)} for each in (columns.LABEL, columns.MASK))


def _read_own(listing: Listing) -> list[Sample]:
    samples = _with_one_heading(_merged(_from_tables(listing)), listing.wanted or ())
    if not (samples or listing.missing):
        samples = _with_masks(listing) or [*_by_class(listing)] or _with_masks(listing, True)
    elif (listing.wanted is None or VESSELS in listing.wanted) and not any(
        sample.mask_paths for sample in samples
    ):
        samples = _with_masks(listing, listed=samples) or samples
    return _with_patients(samples)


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
        if re.fullmatch(EYE_FOLDER, name) and not has_eye
    ]


def _own_folders(sample: Sample) -> list[str]:
    """Those that say something else than the photograph's split, class or eye."""
    names = [folded(name) for name in telling(PurePosixPath(sample.name).parent.parts)]
    labels = {folded(x) for name, x in sample.labels.items() if column_key(name) in _USUAL_LABELS}
    return [name for name in names if cell_text(name) not in labels]


def _split_of(listing: Listing, path: Path) -> str | None:
    return split_named(listing.name, *listing.folders_of(path))


def _label_tables(listing: Listing) -> list[list[Row]]:
    """Those with a usual or a wanted column. Failing that, any will do if all labels are wanted."""
    wanted = _USUAL_LABELS | _MASKS | {*map(column_key, listing.wanted or ())}
    takes_masks = listing.wanted is None or VESSELS in listing.wanted

    def is_wanted(row: Row) -> bool:
        is_point = any(name.lower().endswith("_x") for name in row.headings.values())
        has_masks = takes_masks and bool(_mask_columns(row))
        return has_masks or bool(wanted & row.cells.keys()) or (is_point and listing.wanted is None)

    def is_our_result(row: Row) -> bool:
        return "truth" in row or ("status" in row and "detail" in row)

    tables = [table.rows(columns.IMAGE) for table in listing.tables]
    tables = [rows for rows in tables if rows and not is_our_result(rows[0])]
    # Each sheet has a header of its own.
    chosen = [kept for rows in tables if (kept := [row for row in rows if is_wanted(row)])]
    if chosen or listing.wanted is not None:
        return chosen
    return [rows for rows in tables if rows[0].cells.keys() - _NO_LABELS]


def _mask_columns(row: Row) -> dict[str, str]:
    """By class: the columns such as `mask_artery`. The one called `mask` has no class."""
    found = dict(zip([""], (key for key in row.cells if key in _MASKS), strict=False))
    for key, heading in row.headings.items():
        named = re.fullmatch(_CLASS_MASK, heading, re.IGNORECASE)
        names_file = Path(row.cells.get(key, "")).suffix.lower() in SUFFIXES
        if named and key not in _MASKS and (names_file or not row.cells.get(key)):
            found[named[1] or named[2]] = key
    return found


def _from_tables(listing: Listing) -> Iterator[Sample]:
    for row in (row for rows in _label_tables(listing) for row in rows):
        patient = folded(patient_in(row)) if row.has_any(columns.PATIENT) else ""
        split, masks = _row_split(row), _mask_columns(row)
        fits = partial(_fits, listing, split)
        image = listing.picture(row, row.first_of(columns.IMAGE), prefer=partial(fits, False))
        takes_masks = listing.wanted is None or VESSELS in listing.wanted
        files = {
            name: listing.picture(row, row[key], prefer=partial(fits, True), other_than=image)
            for name, key in masks.items()
            if takes_masks and not columns.is_empty(row[key])
        }
        if not image or None in files.values():
            continue
        asked = set(map(column_key, listing.wanted or ()))
        labels = {
            row.headings.get(key, key): CONFLICT if key in row.doubled else cell
            for key, cell in row.cells.items()
            if (key not in _NO_LABELS or key in asked) and key not in masks.values()
        }
        yield _sample(
            *(listing, image, patient, split),
            labels=labels,
            masks={1: files[""]} if "" in files else {},
            class_masks={name: MaskFile(path) for name, path in files.items() if name and path},
            source=row.first_of(columns.SOURCE),
            origin=row.place,
        )


def _merged(samples: Iterator[Sample]) -> list[Sample]:
    """A photograph may stand in several rows or tables, each with some of its labels."""
    named: dict[str, Sample] = {}
    for sample in samples:
        first = named.setdefault(sample.name, sample)
        sides = {first.split, sample.split} - {UNSPLIT}
        if len(sides) > 1 or len({first.patient, sample.patient} - {""}) > 1:
            raise FundusError(f"{sample.image} is listed twice, with different patients or splits.")
        if first.masks and sample.masks and first.masks != sample.masks:
            raise FundusError(f"{sample.image} is listed twice, with different masks.")
        labels = dict(first.labels)
        for name, cell in sample.labels.items():
            labels[name] = (
                CONFLICT
                if len({labels.get(name, ""), cell} - {""}) > 1
                else cell or labels.get(name, "")
            )
        named[sample.name] = replace(
            first,
            patient=first.patient or sample.patient,
            split=sides.pop() if sides else UNSPLIT,
            labels=labels,
            masks=first.masks | sample.masks,
            class_masks=first.class_masks | sample.class_masks,
        )
    return list(named.values())


def _with_one_heading(samples: list[Sample], wanted: Sequence[str]) -> list[Sample]:
    """One table may call its label `grade`, and the table of other photographs `level`."""
    plain = _USUAL_LABELS - {*map(column_key, (*CLASSES, *wanted))}
    headings = [[name for name in s.labels if column_key(name) in plain] for s in samples]
    if any(len(own) > 1 for own in headings):
        return samples
    first = next((own[0] for own in headings if own), "")
    return [
        replace(s, labels={first if name in own else name: x for name, x in s.labels.items()})
        for s, own in zip(samples, headings, strict=True)
    ]


def _fits(listing: Listing, split: str | None, as_mask: bool, path: Path) -> int:
    is_in_split = bool(split) and _split_of(listing, path) == split
    return 2 * (is_mask(listing, path) == as_mask) + is_in_split


def _row_split(row: Row) -> str | None:
    if not row.has_any(columns.SPLIT):
        words = re.split(r"[\W_]+", f"{row.table.stem} {row.sheet}".casefold())
        named = {SPLIT_WORDS.get(word) for word in words}
        return next(iter(splits)) if len(splits := named - {None}) == 1 else None
    if not (split := split_named(text := row.first_of(columns.SPLIT))):
        raise row.error(f"the split must be train, validation or test, not {text!r}")
    return split


def _with_masks(
    listing: Listing, by_ending: bool = False, listed: Sequence[Sample] = ()
) -> list[Sample]:
    """The photographs that have masks, and if any do, also those that a table has `listed`."""
    found, bare = find_masks(listing, by_ending)
    if not found and listed:
        found, bare = find_masks(listing, by_ending=True)
    if not found:
        return []
    samples = {sample.image: sample for sample in listed}
    listing.missing += [f"the mask of {image}" for image in bare if image not in samples]
    for image, masks in found.items():
        samples[image] = replace(samples.get(image) or _sample(listing, image, "", None), **masks)
    return list(samples.values())


def _by_class(listing: Listing) -> Iterator[Sample]:
    # Beside a table of photographs, folders may as well be patients or visits.
    stems = set(map(stem_of, listing.pictures))
    if table := next((each for each in listing.tables if _lists_any(each, stems)), None):
        raise FundusError(
            f"{table.path} has no header with an image column ({', '.join(columns.IMAGE[2:7])}) "
            f"and a label column ({', '.join(columns.LABEL)}). Name them so, choose a column with "
            "--label, or move it elsewhere if the folders are the classes."
        )
    folders = {path: telling(listing.folders_of(path)) for path in listing.pictures}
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
            yield _sample(listing, path, "", None, labels={FOLDER_LABEL: cell_text(names[shared])})


def _lists_any(table: Table, stems: set[str]) -> bool:
    if table.rows("image", ("truth", "detail")):
        return False
    return any(folded(name_stem(cell.replace("\0", ""))) in stems for cell in table.first_cells())


OWN_LAYOUT = Layout(
    OWN,
    _read_own,
    "your own files",
    "  a table with the columns image and label, mask or others, and perhaps patient and split;\n"
    "  or images/ and masks/, with files of the same names;\n"
    "  or a folder for each class",
    "your own",
    "your own",
)
