"""Recognises which data set a folder, a zip archive or a table holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fundus_tf.datasets.files.archives import MAX_FILES, first_parts, unpacked
from fundus_tf.datasets.files.listing import Listing, is_table
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.datasets.own_sets import OWN_LAYOUT
from fundus_tf.datasets.published.disease_sets import DISEASE_LAYOUTS
from fundus_tf.datasets.published.grade_sets import EYEPACS_WITH_EYEQ, GRADE_LAYOUTS, with_quality
from fundus_tf.datasets.published.vessel_sets import VESSEL_LAYOUTS
from fundus_tf.datasets.sample import OWN, Sample, unused_pictures
from fundus_tf.datasets.targets import ANY_TARGET, CLASSES, VESSELS
from fundus_tf.errors import FundusError
from fundus_tf.images.finding import walk
from fundus_tf.progress import notice

_PUBLISHED = (*VESSEL_LAYOUTS, *GRADE_LAYOUTS, *DISEASE_LAYOUTS)
LAYOUTS = {layout.name: layout for layout in (*_PUBLISHED, EYEPACS_WITH_EYEQ, OWN_LAYOUT)}
# What the user's own labels stand for.
Relabel = Mapping[Any, Any] | None


def instructions(expected: Sequence[str]) -> str:
    layouts = [LAYOUTS[name].instructions() for name in expected if name in LAYOUTS and name != OWN]
    layouts = layouts or [f"Known layouts: {', '.join(layout.name for layout in _PUBLISHED)}."]
    return "\n".join([*layouts, f"Your own data may be:\n{OWN_LAYOUT.tree}"])


def read_datasets(
    paths: Sequence[Path], expected: Sequence[str] = (), *targets: str, relabel: Relabel = None
) -> list[Sample]:
    """The samples for any of `targets`, else vessels. Errors say how to get `expected` sets."""
    if not paths:
        raise FundusError(
            "No data given: name its folder with --data DIR (make: DATA=DIR).\n"
            + instructions(expected)
        )
    sets: dict[str, list[Sample]] = {}
    for number, path in enumerate(paths, 1):
        listing = list_data(path, expected, relabel)
        samples = _for_targets(listing, recognise(listing), targets or (VESSELS,))
        listing.report_missing()
        name = samples[0].dataset
        if name == OWN and (unused := unused_pictures(listing, samples)):
            notice(f"{path}: {len(unused)} picture(s) have no label, such as {unused[0]}.")
        if name in sets and (name != OWN or any(map(path.samefile, paths[: number - 1]))):
            raise FundusError(f"{name} is given twice, the second time as {path}.")
        if name in sets:  # Several folders of one's own are one set.
            samples = [replace(sample, name=f"{number}/{sample.name}") for sample in samples]
        sets.setdefault(name, []).extend(samples)
    if relabel and OWN not in sets:
        raise FundusError(f"--relabel is for your own labels, not for those of {', '.join(sets)}.")
    return [sample for name in sorted(sets) for sample in sets[name]]


def list_data(path: Path, expected: Sequence[str] = (), relabel: Relabel = None) -> Listing:
    """Given a table, the files beside and below it, less the other tables."""
    table = path if path.is_file() and is_table(path) else None
    is_archive = path.is_file() and path.suffix.lower() == ".zip"
    folder = unpacked(path) if is_archive else path.parent if table else path
    if not folder.is_dir():
        raise FundusError(f"{path} is no folder, zip archive or table.\n{instructions(expected)}")
    files = list(islice(walk(folder), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise FundusError(f"{folder} holds over {MAX_FILES:,} files. Name one data set's folder.")
    if table:
        files = [table, *(file for file in files if not is_table(file))]
    return Listing(folder, files, expected, meanings_of(relabel), table)


def meanings_of(relabel: Relabel) -> dict[str, str]:
    return {folded(cell_text(label)): cell_text(name) for label, name in (relabel or {}).items()}


def recognise(listing: Listing) -> dict[str, list[Sample]]:
    """The published sets in a folder, or failing that the user's own."""
    for layouts in (_PUBLISHED, [OWN_LAYOUT]):
        found = {each.name: samples for each in layouts if (samples := [*each.read(listing)])}
        if listing.unreadable_tables and set(found) <= {OWN}:
            raise listing.unreadable_tables[0]
        if listing.missing and (parts := first_parts(listing.files)):
            raise FundusError(
                f"{parts[0]} is the first part of an archive that is still packed. Join and unpack "
                "the parts, or name the whole download's zip archive with --data."
            )
        if found:
            return {name: _once_each(samples) for name, samples in found.items()}
        if listing.missing:
            raise FundusError(
                f"{listing.root} has labels, but none of their photographs, such as "
                f"{listing.missing[0]}.\n{instructions(listing.expected)}"
            )
    return {}


def _for_targets(
    listing: Listing, found: dict[str, list[Sample]], targets: Sequence[str]
) -> list[Sample]:
    folder, help_text = listing.root, instructions(listing.expected)
    if not found:
        raise FundusError(f"{folder} holds no data set that is known.\n{help_text}")
    fitting = {name: kept for name, samples in found.items() if (kept := _for(targets, samples))}
    if not fitting:
        offered = {t: 0 for samples in found.values() for s in samples for t in s.labels}
        raise FundusError(
            f"{folder} holds {' and '.join(found).replace(OWN, 'your own data')}, which has labels "
            f"for {', '.join(offered) or VESSELS}, but none for {' or '.join(targets)}.\n"
            + help_text
        )
    if set(fitting) == {"EyePACS", "EyeQ"}:
        return with_quality(fitting["EyePACS"], fitting["EyeQ"])
    if len(fitting) > 1:
        raise FundusError(
            f"{folder} holds {' and '.join(fitting)}. Name one data set's own folder."
        )
    return fitting.popitem()[1]


def _for(targets: Sequence[str], samples: list[Sample]) -> list[Sample]:
    if VESSELS in targets:  # A vessel set's test photographs may come without their masks.
        return [sample for sample in samples if not sample.labels]
    if ANY_TARGET in samples[0].labels:
        given = {folded(sample.labels[ANY_TARGET]) for sample in samples}
        target = max(targets, key=lambda each: len(given.intersection(CLASSES[each])))
        return [replace(sample, labels={target: sample.labels[ANY_TARGET]}) for sample in samples]
    return [sample for sample in samples if any(map(sample.has_label, targets))]


def _once_each(samples: list[Sample]) -> list[Sample]:
    """In name order, so that neither a repeated row nor a re-sorted table changes a run."""
    named: dict[str, Sample] = {}
    for sample in samples:
        if named.setdefault(sample.name, sample) != sample:
            raise FundusError(f"{sample.image} is listed twice, with different labels or splits.")
    is_vessel_set = samples[0].dataset in (layout.name for layout in VESSEL_LAYOUTS)
    return samples if is_vessel_set else sorted(named.values(), key=lambda sample: sample.name)
