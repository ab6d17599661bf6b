"""Recognises which data set a folder, a zip archive or a table holds."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from fundus_tf.datasets.files.archives import MAX_FILES, first_parts, unpacked
from fundus_tf.datasets.files.columns import is_empty
from fundus_tf.datasets.files.listing import Listing, is_table
from fundus_tf.datasets.own_labels import with_labels
from fundus_tf.datasets.own_sets import OWN_LAYOUT
from fundus_tf.datasets.published.disc_sets import DISC_LAYOUTS
from fundus_tf.datasets.published.disease_sets import DISEASE_LAYOUTS
from fundus_tf.datasets.published.grade_sets import EYEPACS_WITH_EYEQ, GRADE_LAYOUTS, with_quality
from fundus_tf.datasets.published.idrid import IDRID
from fundus_tf.datasets.published.vessel_sets import VESSEL_LAYOUTS
from fundus_tf.datasets.sample import OWN, Sample, unused_pictures
from fundus_tf.datasets.targets import AS_THEY_ARE, VESSELS, LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.images.finding import walk
from fundus_tf.progress import muted, notice

_PUBLISHED = (*VESSEL_LAYOUTS, IDRID, *GRADE_LAYOUTS, *DISEASE_LAYOUTS, *DISC_LAYOUTS)
LAYOUTS = {layout.name: layout for layout in (*_PUBLISHED, EYEPACS_WITH_EYEQ, OWN_LAYOUT)}


def instructions(expected: Sequence[str]) -> str:
    layouts = [LAYOUTS[name].instructions() for name in expected if name in LAYOUTS and name != OWN]
    layouts = layouts or [f"Known layouts: {', '.join(layout.name for layout in _PUBLISHED)}."]
    return "\n".join([*layouts, f"Your own data may be:\n{OWN_LAYOUT.tree}"])


def read_datasets(
    paths: Sequence[Path],
    expected: Sequence[str] = (),
    *targets: str,
    exact: Sequence[str] = (),
    options: LabelOptions = AS_THEY_ARE,
) -> list[Sample]:
    """The samples that have any of these labels, or by default those of a vessel set.

    Args:
        expected: The sets that an error should say how to get.
        targets: Labels that the one label of a user's own data may stand for.
        exact: Labels that only a column of their own name gives.
    """
    exact = exact if targets or exact else (VESSELS,)
    keep = partial(_with_labels, targets=targets, exact=exact, options=options)
    wanted = [*targets, *exact]
    samples = _read(paths, expected, [*wanted, *options.columns], keep, " or ".join(wanted[:4]))
    require_relabelled(samples, options)
    return samples


def require_relabelled(samples: Sequence[Sample], options: LabelOptions) -> None:
    own = [sample for sample in samples if sample.dataset == OWN]
    if options.relabel and not any(sample.relabelled or sample.masks for sample in own):
        raise FundusError(
            "--relabel names none of the labels of your own data. Write each as LABEL=CLASS, with "
            "your label first. If its column has a name of its own, also give that with --label."
        )


def wanted_for(options: LabelOptions) -> list[str] | None:
    """The labels that a table is read for. None stands for all."""
    points = [f"{name}_x" for name in options.columns]
    return [*options.columns, *points, VESSELS] if options.columns else None


def read_all_labels(paths: Sequence[Path], options: LabelOptions = AS_THEY_ARE) -> list[Sample]:
    """With every column as it stands, to find out which outputs the data can teach."""
    return _read(paths, (), wanted_for(options), list, "anything", is_quiet=True)


def _read(
    paths: Sequence[Path],
    expected: Sequence[str],
    wanted: Sequence[str] | None,
    keep: Callable[[list[Sample]], list[Sample]],
    purpose: str,
    is_quiet: bool = False,
) -> list[Sample]:
    if not paths:
        raise FundusError(
            "No data given: name its folder with --data DIR (make: DATA=DIR).\n"
            + instructions(expected)
        )
    sets: dict[str, list[Sample]] = {}
    for number, path in enumerate(paths, 1):
        listing = list_data(path, expected, wanted)
        with muted() if is_quiet else nullcontext():
            samples = _one_set(listing, recognise(listing), keep, purpose)
            listing.report_missing()
            name = samples[0].dataset
            if name == OWN and (unused := unused_pictures(listing, samples)):
                notice(f"{path}: {len(unused)} picture(s) have no label, such as {unused[0]}.")
        if name in sets and (name != OWN or any(map(path.samefile, paths[: number - 1]))):
            raise FundusError(f"{name} is given twice, the second time as {path}.")
        if name in sets:  # Several folders of one's own are one set.
            samples = [replace(sample, name=f"{number}/{sample.name}") for sample in samples]
        sets.setdefault(name, []).extend(samples)
    return [sample for name in sorted(sets) for sample in sets[name]]


def list_data(
    path: Path, expected: Sequence[str] = (), wanted: Sequence[str] | None = None
) -> Listing:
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
    return Listing(folder, files, expected, wanted, table)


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


def _one_set(
    listing: Listing,
    found: dict[str, list[Sample]],
    keep: Callable[[list[Sample]], list[Sample]],
    purpose: str,
) -> list[Sample]:
    folder, help_text = listing.root, instructions(listing.expected)
    if not found:
        raise FundusError(f"{folder} holds no data set that is known.\n{help_text}")
    fitting = {name: kept for name, samples in found.items() if (kept := keep(samples))}
    if not fitting:
        offered = {
            t: 0
            for samples in found.values()
            for s in samples
            for t, cell in s.labels.items()
            if not is_empty(cell)
        }
        bare = VESSELS if any(s.mask_paths for x in found.values() for s in x) else "nothing"
        raise FundusError(
            f"{folder} holds {' and '.join(found).replace(OWN, 'your own data')}, which has labels "
            f"for {', '.join(offered) or bare}, but none for {purpose}.\n{help_text}"
        )
    if set(fitting) == {"EyePACS", "EyeQ"}:
        return with_quality(fitting["EyePACS"], fitting["EyeQ"])
    if len(fitting) > 1:
        raise FundusError(
            f"{folder} holds {' and '.join(fitting)}. Name one data set's own folder."
        )
    return fitting.popitem()[1]


def _with_labels(
    samples: list[Sample], targets: Sequence[str], exact: Sequence[str], options: LabelOptions
) -> list[Sample]:
    wanted, layout = {*targets, *exact}, LAYOUTS[samples[0].dataset]
    if layout in VESSEL_LAYOUTS:  # Their test photographs may come without their masks.
        return samples if VESSELS in wanted else []
    if layout is OWN_LAYOUT:
        samples = with_labels(samples, targets, [x for x in exact if x != VESSELS], options)
    elif unasked := set(layout.optional) - wanted:
        samples = [
            replace(s, labels={k: text for k, text in s.labels.items() if k not in unasked})
            for s in samples
        ]
    if VESSELS not in wanted and layout is not OWN_LAYOUT:
        samples = [replace(sample, class_masks={}) for sample in samples]
    return [sample for sample in samples if any(map(sample.has_label, wanted))]


def _once_each(samples: list[Sample]) -> list[Sample]:
    """In name order, so that neither a repeated row nor a re-sorted table changes a run."""
    named: dict[str, Sample] = {}
    for sample in samples:
        if named.setdefault(sample.name, sample) != sample:
            raise FundusError(f"{sample.image} is listed twice, with different labels or splits.")
    is_vessel_set = samples[0].dataset in (layout.name for layout in VESSEL_LAYOUTS)
    return samples if is_vessel_set else sorted(named.values(), key=lambda sample: sample.name)
