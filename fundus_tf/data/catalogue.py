"""Recognises which data set a folder holds."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from fundus_tf.data.datasets import Sample
from fundus_tf.data.disease_sets import DISEASE_LAYOUTS
from fundus_tf.data.grade_sets import GRADE_LAYOUTS
from fundus_tf.data.listing import Listing
from fundus_tf.data.photographs import walk
from fundus_tf.data.targets import VESSELS
from fundus_tf.data.vessel_sets import VESSEL_LAYOUTS
from fundus_tf.errors import FundusError

LAYOUTS = {layout.name: layout for layout in (*VESSEL_LAYOUTS, *GRADE_LAYOUTS, *DISEASE_LAYOUTS)}
MAX_FILES = 1_000_000


def instructions(expected: Sequence[str]) -> str:
    if not expected:
        return f"Known layouts: {', '.join(LAYOUTS)}."
    return "\n".join(LAYOUTS[name].instructions() for name in expected)


def read_datasets(
    folders: Sequence[Path], expected: Sequence[str] = (), target: str = VESSELS
) -> list[Sample]:
    """The samples for `target` in `folders`. Errors say how to get the `expected` sets."""
    if not folders:
        raise FundusError(
            "No data given: name its folder with --data DIR (make: DATA=DIR).\n"
            + instructions(expected)
        )
    sets: dict[str, list[Sample]] = {}
    for folder in folders:
        samples = read_folder(list_folder(folder, expected), target)
        if sets.setdefault(samples[0].dataset, samples) is not samples:
            raise FundusError(f"{samples[0].dataset} is given twice, the second time as {folder}.")
    return [sample for name in sorted(sets) for sample in sets[name]]


def list_folder(folder: Path, expected: Sequence[str] = ()) -> Listing:
    if not folder.is_dir():
        raise FundusError(f"{folder} is not a folder.\n{instructions(expected)}")
    files = list(islice(walk(folder), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise FundusError(f"{folder} holds over {MAX_FILES:,} files. Name one data set's folder.")
    return Listing(folder, files, expected)


def read_folder(listing: Listing, target: str) -> list[Sample]:
    folder, help_text = listing.root, instructions(listing.expected)
    found = {name: samples for name, each in LAYOUTS.items() if (samples := [*each.read(listing)])}
    if not found and listing.missing:
        row, name = listing.missing[0]
        raise FundusError(
            f"{folder} has labels, but none of their photographs, such as {name} "
            f"({row.table.name}).\n{help_text}"
        )
    if not found:
        raise FundusError(f"{folder} holds no data set that is known.\n{help_text}")
    fitting = {name: kept for name, samples in found.items() if (kept := _for(target, samples))}
    if not fitting:
        offered = {t: 0 for samples in found.values() for s in samples for t in s.labels}
        raise FundusError(
            f"{folder} holds {' and '.join(found)}, which has labels for "
            f"{', '.join(offered) or VESSELS}, but none for {target}.\n{help_text}"
        )
    if len(fitting) > 1:
        raise FundusError(
            f"{folder} holds {' and '.join(fitting)}. Name one data set's own folder."
        )
    listing.report_missing()
    return _once_each(fitting.popitem()[1])


def _for(target: str, samples: list[Sample]) -> list[Sample]:
    # A vessel set's test photographs may come without their masks.
    return [s for s in samples if (not s.labels if target == VESSELS else s.has_label(target))]


def _once_each(samples: list[Sample]) -> list[Sample]:
    """In name order, so that neither a repeated row nor a re-sorted table changes a run."""
    named: dict[str, Sample] = {}
    for sample in samples:
        if named.setdefault(sample.name, sample) != sample:
            raise FundusError(f"{sample.image} is listed twice, with different labels or splits.")
    return sorted(named.values(), key=lambda s: s.name) if samples[0].labels else samples
