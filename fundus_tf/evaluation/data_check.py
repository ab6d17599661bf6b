"""`fundus-tf check`: what a data set holds, and what in it would spoil a training."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fundus_tf import runtime
from fundus_tf.datasets.audit import Audit, shortcuts
from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.catalogue import list_data, recognise, require_relabelled, wanted_for
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.own_labels import is_label_column, with_labels
from fundus_tf.datasets.own_sets import OWN_LAYOUT
from fundus_tf.datasets.sample import OWN, UNSPLIT, Sample, unused_pictures
from fundus_tf.datasets.targets import FOLDER_LABEL, VESSELS, LabelOptions
from fundus_tf.digests import file_digest, shuffled_place
from fundus_tf.errors import FundusError
from fundus_tf.evaluation.contact_sheet import Strip, write_contact_sheet
from fundus_tf.evaluation.tables import markdown_table
from fundus_tf.files import private_cache
from fundus_tf.outputs.base import Output
from fundus_tf.outputs.discovery import columns_as_read, find_outputs, label_check
from fundus_tf.outputs.masks import Masks

_FRAME_SIZE = 256
_SHOWN = 10
Findings = dict[str, Any]


def check(data: Path, out: Path | None, options: LabelOptions) -> Findings:
    sheet = _sheet_path(data, out)
    listing = list_data(data, (), wanted_for(options))
    samples = [sample for found in recognise(listing).values() for sample in found] or [
        Sample(OWN, str(path), path, str(path), UNSPLIT) for path in listing.pictures
    ]
    if not samples:
        raise FundusError(f"{data} holds no photographs.")
    problems: list[str] = []
    outputs, samples = _with_outputs(samples, options, problems)
    runtime.start()
    audit = Audit.of(samples, _FRAME_SIZE, read_frame, label_check(outputs))
    labelled = [sample for sample in samples if sample.labels or sample.mask_paths]
    usual = [x for x in outputs if samples[0].dataset == OWN and is_label_column(x.name)]
    is_one = len(usual) == 1 and usual[0].stand_ins
    named = {FOLDER_LABEL if is_one and x in usual else x.name: x for x in outputs}
    findings = {
        "datasets": list(dict.fromkeys(sample.dataset for sample in samples)),
        "n": len(samples),
        "labelled": len(labelled),
        "splits": dict(Counter(sample.split for sample in samples)),
        "outputs": {name: output.kind for name, output in named.items()},
        "counts": {name: _counts(samples, output) for name, output in named.items()},
        "label_problems": problems,
        "unreadable": list(audit.unreadable.values()),
        "missing": listing.missing,
        "unlabelled": [str(path) for path in unused_pictures(listing, samples if labelled else [])],
        "patients_in_several_splits": _straddling(samples),
        "duplicates": [_duplicate(samples[a], samples[b]) for a, b in audit.pairs],
        "shortcuts": [
            x for k, each in named.items() for x in shortcuts(samples, audit, k, each.groups)
        ],
        "contact_sheet": str(sheet),
    }
    write_contact_sheet(sheet, _strips(samples, audit, named))
    return findings


def _with_outputs(
    samples: list[Sample], options: LabelOptions, problems: list[str]
) -> tuple[list[Output], list[Sample]]:
    """What would stop a training goes to `problems`, so that the rest is still checked."""
    found = find_outputs(samples, options, on_problem=problems.append)
    if any(sample.masks for sample in samples) and VESSELS not in (x.target for x in found):
        found.append(Masks())  # A vessel recipe may still take what `segmenter` does not.
        options = replace(options, relabel={})
    if samples[0].dataset == OWN:
        columns = [name for output in found for name in output.label_columns]
        samples = with_labels(samples, (), columns, columns_as_read(found, options))
        require_relabelled(samples, options)
    outputs = []
    for each in found:
        try:
            output, samples = each.matched(samples, options)
        except FundusError as error:
            problems.append(str(error))
        else:
            outputs.append(output)
    return outputs, samples


def _sheet_path(data: Path, out: Path | None) -> Path:
    """Never inside the data, where it would become one of the photographs."""
    if out is None:
        return private_cache("checks") / f"{shuffled_place(str(data.resolve())).hex()[:16]}.jpg"
    if out.resolve().is_relative_to(data.resolve()):
        raise FundusError(f"{out} is inside {data}. Choose another --out.")
    return out / "contact_sheet.jpg"


def _counts(samples: Sequence[Sample], output: Output) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for sample in (sample for sample in samples if sample.has_label(output.target)):
        for name in output.counted(sample):
            counts[folded(name)][sample.split] += 1
    return {label: dict(counts[label]) for label in sorted(counts)}


def _straddling(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    splits = defaultdict(set)
    for sample in samples:
        splits[sample.dataset, sample.patient].add(sample.split)
    return [{"patient": k[1], "splits": sorted(v)} for k, v in splits.items() if len(v) > 1]


def _duplicate(one: Sample, other: Sample) -> dict[str, Any]:
    shared = one.labels.keys() & other.labels.keys()
    return {
        "images": [str(one.image), str(other.image)],
        "names": [one.name, other.name],
        "splits": [one.split, other.split],
        "labels": [one.labels, other.labels],
        "exact": file_digest(one.image) == file_digest(other.image),
        "same_patient": one.group == other.group,
        "conflicting_labels": any(folded(one.labels[t]) != folded(other.labels[t]) for t in shared),
    }


def _strips(samples: Sequence[Sample], audit: Audit, outputs: dict[str, Output]) -> list[Strip]:
    """A strip of each class, then the duplicates in pairs, those of two patients first."""
    classes: dict[Hashable, list[Sample]] = defaultdict(list)
    for sample in sorted((samples[i] for i in audit.shapes), key=lambda s: shuffled_place(s.name)):
        labels = [
            f"{k} {folded(x)}" for k, each in [*outputs.items()][:1] for x in each.groups(sample)
        ]
        for label in labels or ["photographs"]:
            classes[label].append(sample)
    pairs = sorted(audit.pairs, key=lambda pair: samples[pair[0]].group == samples[pair[1]].group)
    twins = [samples[index] for pair in pairs[:12] for index in pair]
    strips = [
        Strip(f"{name} ({len(found)})", found) for name, found in sorted(classes.items())[:20]
    ]
    dense = [output for output in outputs.values() if output.is_dense]
    shown = [sample for found in classes.values() for sample in found]
    if marked := [sample for sample in shown if any(sample.has_label(x.target) for x in dense)]:
        strips = [
            Strip("photographs", marked),
            Strip("their labels, as they are read", marked, dense),
            *(x for x in strips if not x.title.startswith("photographs")),
        ]
    return strips + [
        Strip("duplicates, in pairs", twins[i : i + 8]) for i in range(0, len(twins), 8)
    ]


def findings_text(findings: Findings) -> str:
    splits = findings["splits"]
    sizes = ", ".join(f"{count} {split}" for split, count in splits.items())
    parts = [f"{' + '.join(findings['datasets'])}: {findings['n']} photographs ({sizes})."]
    if not findings["labelled"] and not findings["label_problems"]:
        parts.append(f"NO LABEL WAS FOUND. Your own data may be:\n{OWN_LAYOUT.tree}")
    for target, counts in findings["counts"].items():
        rows = [[label, *(str(n.get(s, 0)) for s in splits)] for label, n in counts.items()]
        parts.append(
            markdown_table([[f"{target} ({findings['outputs'][target]})", *splits], *rows])
        )
    parts += findings["label_problems"]
    straddling = findings["patients_in_several_splits"]
    lists = {
        "Unreadable": findings["unreadable"],
        "Missing": findings["missing"],
        "Without a label": findings["unlabelled"],
        "Patients in several splits": [
            f"{x['patient']}: {', '.join(x['splits'])}" for x in straddling
        ],
        "Duplicates": [
            _duplicate_text(pair)
            for pair in sorted(findings["duplicates"], key=lambda x: x["same_patient"])
        ],
        "Shortcuts to the class": [shortcut["text"] for shortcut in findings["shortcuts"]],
    }
    lines = []
    for title, entries in lists.items():
        lines += [f"{title}: {len(entries) or 'none'}", *(f"  {x}" for x in entries[:_SHOWN])]
        lines += ["  ... (--json lists all)"] * (len(entries) > _SHOWN)
    return "\n\n".join([*parts, "\n".join(lines), f"Contact sheet: {findings['contact_sheet']}"])


def _duplicate_text(pair: dict[str, Any]) -> str:
    notes = ["exact" if pair["exact"] else "near"] + ["one patient"] * pair["same_patient"]
    if len(set(pair["splits"])) > 1:
        notes.append(f"ACROSS {' and '.join(pair['splits'])}")
    if pair["conflicting_labels"]:
        one, other = pair["labels"]
        target = next(t for t in one if t in other and folded(one[t]) != folded(other[t]))
        notes.append(f"CONFLICTING labels {one[target]} and {other[target]}")
    return f"{' = '.join(pair['names'])} ({', '.join(notes)})"
