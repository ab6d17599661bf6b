"""Finds out which outputs a data set can teach, and reads its labels for given outputs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import column_key
from fundus_tf.datasets.own_labels import columns_of, is_label_column
from fundus_tf.datasets.sample import CONFLICT, OWN, Sample
from fundus_tf.datasets.targets import CLASSES, FINDINGS, VESSELS, LabelOptions
from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.base import UNFIT, Column, Output, Samples
from fundus_tf.outputs.kinds import KINDS
from fundus_tf.progress import notice

# A published set's label, and the one that it follows from.
_IMPLIED_BY = {"referral": "dr", "any_dr": "dr"}
_IMPLIED_IN_TRAINING = _IMPLIED_BY | {"disease": FINDINGS}


def _refuse(problem: str) -> None:
    raise FundusError(problem)


def find_outputs(
    samples: Samples,
    options: LabelOptions,
    takes: Callable[[type[Output]], bool] | None = None,
    on_problem: Callable[[str], None] = _refuse,
) -> list[Output]:
    """
    Args:
        samples: With all their columns.
        takes: Whether the recipe can learn a kind. Without a recipe, all are listed.
        on_problem: Is told of a column whose kind the user has to settle.
    """
    taken = {name: kind for name, kind in KINDS.items() if not takes or takes(kind)}
    implied = _IMPLIED_IN_TRAINING if takes else _IMPLIED_BY
    by_kind: dict[str, list[Column]] = defaultdict(list)
    for column, asked in _columns(samples, options, implied):
        fits = {name: kind.fits(column) for name, kind in KINDS.items()}
        best = [asked] if asked else [k for k, x in fits.items() if x == max(fits.values()) > UNFIT]
        if CONFLICT in column.cells and not options.columns:
            on_problem(
                f"The column {column.name} has two values for one photograph: in two rows, or in "
                "two columns whose names differ at most in letter case and punctuation."
            )
        elif len(best) > 1 and taken.keys() & best:
            on_problem(
                f"The column {column.name} is ambiguous: it may hold {' or '.join(best)}. Say "
                f"which with {' or '.join(_option(column.name, kind) for kind in best)}, or name "
                "only other columns with --label."
            )
        elif best and best[0] in taken:
            by_kind[best[0]].append(column)
        elif options.columns:
            on_problem(
                f"The column {column.name} holds {best[0] if best else 'no plain kind of label'}, "
                f"and this takes {', '.join(taken)}. Give a kind as --label COLUMN:KIND."
            )
        elif not best:
            notice(f"The column {column.name} has only one value, or is no label. It is left out.")
    outputs = []
    for name, kind in taken.items():
        try:
            outputs += kind.found_in(by_kind[name], samples, options)
        except FundusError as error:
            on_problem(str(error))
    return outputs


def _option(column: str, kind: str) -> str:
    return f"--label {column}:{kind}" if column.isidentifier() else f'--label "{column}:{kind}"'


def _columns(
    samples: Samples, options: LabelOptions, implied: dict[str, str]
) -> list[tuple[Column, str]]:
    """Those that the user named, each with any kind that was given, or else all."""
    present = columns_of(samples)
    asked = dict.fromkeys(present, "")
    if options.columns:
        asked = {}
        for name, kind in options.columns.items():
            if kind and kind not in KINDS:
                raise FundusError(f"The kind of {name} must be one of {', '.join(KINDS)}.")
            keys = [key for key in map(column_key, _spellings(name)) if key in present]
            if not keys:
                raise FundusError(
                    f"There is no column {name!r} with labels. There are: "
                    f"{', '.join(present.values()) or 'none'}."
                )
            asked |= dict.fromkeys(keys, kind)
    elif all(sample.dataset != OWN for sample in samples):
        asked = {key: "" for key in asked if implied.get(present[key]) not in present}
    cells = defaultdict(list)
    for sample in samples:
        for name, text in sample.labels.items():
            meanings = options.relabel if options.columns or is_label_column(name) else {}
            cell = meanings.get(folded(text), text)
            if not columns.is_empty(cell):
                cells[column_key(name)].append(cell)
    names = list(present.values())
    return [
        (Column(present[key], cells[key], is_label_column(present[key]), names), kind)
        for key, kind in asked.items()
        if cells[key] or options.columns
    ]


def _spellings(name: str) -> tuple[str, ...]:
    """`--label fovea` names a point's two columns."""
    return (name, f"{name}_x", f"{name}_y")


def read_labelled(
    outputs: Sequence[Output],
    data: Sequence[Path],
    expected: Sequence[str],
    options: LabelOptions,
    for_training: bool = False,
) -> tuple[list[Output], list[Sample]]:
    """The outputs as they read these data, and the samples that label any.

    Unless it is `for_training`, outputs without labels are left out, and stand-ins will do.
    """
    # The data's one label may answer a published question, or the only one, whatever it is called.
    loose = [x for x in outputs if len(outputs) == 1 or x.name in CLASSES]
    stand_ins = [name for x in loose for name in x.stand_ins[: 1 if for_training else None]]
    exact = [name for output in outputs for name in output.label_columns if name not in stand_ins]
    options = columns_as_read(outputs, options)
    others = [x for x in options.columns if column_key(x) not in map(column_key, exact)]
    if others and not stand_ins and (len(outputs) > 1 or outputs[0].is_dense):
        raise FundusError(
            f"--label {others[0]} names none of the model's outputs. Call the column what its "
            f"output is called: {'; '.join(map(str, outputs))}."
        )
    samples = read_datasets(data, expected, *stand_ins, exact=exact, options=options)
    outputs, samples = matched(outputs, samples, options)
    labelled = [x for x in outputs if any(sample.has_label(x.target) for sample in samples)]
    if not (labelled or for_training):
        raise FundusError(f"The data have no labels for {'; '.join(map(str, outputs))}.")
    if not for_training and (skipped := [x.name for x in outputs if x not in labelled]):
        scored = ", ".join(output.name for output in labelled)
        notice(f"The data have no labels for {', '.join(skipped)}. The figures are of {scored}.")
    return (outputs if for_training else labelled), samples


def columns_as_read(outputs: Sequence[Output], options: LabelOptions) -> LabelOptions:
    read = {column_key(name) for output in outputs for name in output.label_columns}
    named = [
        column
        for name in options.columns
        for column in [x for x in _spellings(name) if column_key(x) in read] or [name]
    ]
    return replace(options, columns=dict.fromkeys(named, ""))


def matched(
    outputs: Sequence[Output], samples: Samples, options: LabelOptions
) -> tuple[list[Output], list[Sample]]:
    found = []
    for each in outputs:
        output, samples = each.matched(samples, options)
        found.append(output)

    def strata(sample: Sample) -> tuple[str, ...]:
        return tuple(folded(name) for output in found for name in output.groups(sample)) or ("",)

    def is_kept(sample: Sample) -> bool:
        # A vessel set's test photographs may come without their masks.
        is_bare = not sample.labels and any(output.target == VESSELS for output in found)
        return is_bare or any(sample.has_label(output.target) for output in found)

    return found, [replace(sample, strata=strata(sample)) for sample in samples if is_kept(sample)]


def label_check(outputs: Sequence[Output]) -> Callable[[Sample, FieldOfView], None]:
    """For an `Audit`."""

    def check(sample: Sample, field: FieldOfView) -> None:
        for output in outputs:
            if sample.has_label(output.target):
                output.check_label(sample, field)

    return check
