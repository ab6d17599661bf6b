"""Recognises which data set a folder holds."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from fundus_tf.data.datasets import Sample
from fundus_tf.data.photographs import walk
from fundus_tf.data.vessel_sets import VESSEL_LAYOUTS
from fundus_tf.errors import FundusError

LAYOUTS = {layout.name: layout for layout in VESSEL_LAYOUTS}
MAX_FILES = 1_000_000


def instructions(expected: Sequence[str]) -> str:
    if not expected:
        return f"Known layouts: {', '.join(LAYOUTS)}."
    return "\n".join(LAYOUTS[name].instructions() for name in expected)


def read_datasets(folders: Sequence[Path], expected: Sequence[str] = ()) -> list[Sample]:
    """All samples of the sets in `folders`. Errors say how to get the `expected` sets."""
    if not folders:
        raise FundusError(
            "No data given: name its folder with --data DIR (make: DATA=DIR).\n"
            + instructions(expected)
        )
    sets: dict[str, list[Sample]] = {}
    for folder in folders:
        samples = _read_folder(folder, expected)
        if sets.setdefault(samples[0].dataset, samples) is not samples:
            raise FundusError(f"{samples[0].dataset} is given twice, the second time as {folder}.")
    return [sample for name in sorted(sets) for sample in sets[name]]


def _read_folder(folder: Path, expected: Sequence[str]) -> list[Sample]:
    if not folder.is_dir():
        raise FundusError(f"{folder} is not a folder.\n{instructions(expected)}")
    files = list(islice(walk(folder), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise FundusError(f"{folder} holds over {MAX_FILES:,} files. Name one data set's folder.")
    found = {name: samples for name, layout in LAYOUTS.items() if (samples := layout.read(files))}
    if not found:
        raise FundusError(f"{folder} holds no data set that is known.\n{instructions(expected)}")
    if len(found) > 1:
        raise FundusError(f"{folder} holds {' and '.join(found)}. Name one data set's own folder.")
    return found.popitem()[1]
