"""Picks, from all the columns of a user's own data, the labels that a model or recipe asks for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.files.tables import column_key
from fundus_tf.datasets.sample import CONFLICT, Sample
from fundus_tf.datasets.targets import CLASSES, LabelOptions
from fundus_tf.errors import FundusError

_USUAL_KEYS = set(map(column_key, columns.LABEL))


def is_label_column(name: str) -> bool:
    return column_key(name) in _USUAL_KEYS


def columns_of(samples: Sequence[Sample]) -> dict[str, str]:
    """Each column as it is first spelt, by its `column_key`."""
    spelt: dict[str, str] = {}
    for sample in samples:
        for name in sample.labels:
            spelt.setdefault(column_key(name), name)
    return spelt


def usual_columns(samples: Sequence[Sample], options: LabelOptions) -> list[str]:
    """Those that the user named, or else those that are called what labels usually are."""
    present = columns_of(samples)
    if absent := [name for name in options.columns if column_key(name) not in present]:
        raise FundusError(
            f"There is no column {absent[0]!r} with labels. "
            f"There are: {', '.join(present.values())}."
        )
    keys = map(column_key, options.columns or columns.LABEL)
    return [present[key] for key in keys if key in present]


def with_labels(
    samples: Sequence[Sample],
    targets: Sequence[str],
    exact: Sequence[str],
    options: LabelOptions,
) -> list[Sample]:
    """The samples, with only the wanted labels, named as they are wanted.

    Args:
        targets: A column of one of these names is taken, or else the data's one label is.
        exact: Only a column of this very name will do, unless the user names another.
    """
    present, usual = columns_of(samples), usual_columns(samples, options)
    if options.columns:
        present = {column_key(name): name for name in usual}
    sources = {
        key: present[column_key(key)] for key in (*targets, *exact) if column_key(key) in present
    }
    # A column called `DR` beside `label` is more likely a finding than the grade.
    spare = [name for name in usual if name not in sources.values()]
    candidates = [*targets] or [*exact][:1] * bool(options.columns)
    open_targets = [key for key in candidates if key not in sources or key in CLASSES]
    if spare and open_targets and not (len(targets) == 1 and set(sources.values()) & set(usual)):
        plain = _one_of(spare, samples)
        given = {folded(_cell(sample, plain, options.relabel)) for sample in samples}
        best = max(open_targets, key=lambda key: len(given.intersection(CLASSES.get(key, ()))))
        sources = {
            key: name for key, name in sources.items() if key not in CLASSES or name in usual
        }
        sources[best] = plain
    meanings = {name: options.relabel if name in usual else {} for name in sources.values()}
    for name in meanings:  # Beside a plus, a minus is no dash.
        if any(sample.labels.get(name) == "+" for sample in samples):
            meanings[name] = {"-": "-", **meanings[name]}
    return [_picked(sample, sources, meanings) for sample in samples]


def _one_of(names: Sequence[str], samples: Sequence[Sample]) -> str:
    """The column called `label`, or any if they all agree."""
    for sample in samples if column_key(names[0]) != "label" else ():
        cells = {name: cell for name in names if (cell := _cell(sample, name, {}))}
        if len(set(cells.values())) > 1:
            one, other, *_ = cells
            raise sample.error(f"{one} and {other} differ. Choose one with --label")
    return names[0]


def _cell(sample: Sample, column: str, meanings: Mapping[str, str]) -> str:
    if (text := sample.labels.get(column)) is None:  # Its table may spell the column otherwise.
        key = column_key(column)
        text = next((cell for name, cell in sample.labels.items() if column_key(name) == key), "")
    return meanings.get(folded(text), text)


def _picked(
    sample: Sample, sources: Mapping[str, str], meanings: Mapping[str, Mapping[str, str]]
) -> Sample:
    labels, relabelled = {}, set()
    for key, column in sources.items():
        text = _cell(sample, column, {})
        if text == CONFLICT:
            raise FundusError(
                f"{sample.image} is listed twice, with different labels, or two columns are "
                f"called {column} but for letter case and punctuation."
            )
        if "\N{REPLACEMENT CHARACTER}" in text:
            raise sample.error(f"{column} is not UTF-8 text. Save the table as CSV UTF-8")
        if folded(text) in meanings[column]:
            labels[key] = meanings[column][folded(text)]
            relabelled.add(key)
        elif columns.is_error(text):
            raise sample.error(f"{column} is {text}, a spreadsheet's error. Mend it, or empty it")
        elif not columns.is_empty(text):
            labels[key] = text
    return replace(sample, labels=labels, relabelled=frozenset(relabelled))
