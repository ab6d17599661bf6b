"""Which photographs a trained model has met, so that none of them is called held out."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from fundus_tf.datasets.files.names import NameIndex
from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.datasets.sample import OWN, UNSPLIT, Sample
from fundus_tf.datasets.splits import SplitRule, short_digest
from fundus_tf.errors import FundusError
from fundus_tf.files import read_csv

# Of the `sketch` that 0.3.0 stored.
_SKETCH_SIZE, _SKETCH_LETTERS = 1024, 10
Use = str | None


def uses(rule: SplitRule, samples: Sequence[Sample], weights: Path) -> list[Use]:
    """For each photograph, `train` or `validation` if the model met it there, or else None.

    Content decides. A published set is also known by its names, as it may be another copy.
    """
    published = replace(rule, datasets=tuple(name for name in rule.datasets if name != OWN))
    by_name = [
        sample.split if sample.dataset in published.datasets and sample.split != "test" else None
        for sample in published.apply(samples)
    ]
    recorded = dict.fromkeys(rule.validated.split(), "validation")
    recorded |= dict.fromkeys(rule.trained.split(), "train")
    by_content = (
        [recorded.get(short_digest(sample)) for sample in samples]
        if recorded
        else _uses_in_format_1(rule, samples, weights)
    )
    return [one or other for one, other in zip(by_content, by_name, strict=True)]


def _uses_in_format_1(rule: SplitRule, samples: Sequence[Sample], weights: Path) -> list[Use]:
    """Such a model knows its own set again, but only its run's `splits.csv` has the splits."""
    sketch = set(rule.sketch)
    is_known = [
        bool(sketch) and s.dataset == OWN and short_digest(s)[:_SKETCH_LETTERS] in sketch
        for s in samples
    ]
    if not any(is_known):
        return [None] * len(samples)
    # The run folder holds `model.keras` and `saved_model/1`.
    table = weights.parent if weights.is_file() else weights.parent.parent
    if not (table := table / "splits.csv").exists():
        if any(s.split == UNSPLIT for s, known in zip(samples, is_known, strict=True) if known):
            raise FundusError(
                f"{weights} was trained on some of these photographs by version 0.3.0 or earlier, "
                "and does not record on which. Name its run folder, whose splits.csv does."
            )
        return [s.split if s.dataset == OWN and s.split != "test" else None for s in samples]
    rows = [row for row in read_csv(table) if row["dataset"] == OWN]
    splits = {PurePosixPath(cell_text(row["name"])): row["split"] for row in rows}
    names = NameIndex(splits)

    def use(sample: Sample, known: bool) -> Use:
        if sample.dataset != OWN or not (known or len(sketch) == _SKETCH_SIZE):
            return None
        found = {splits[name] for name in names.like(PurePosixPath(sample.name))}
        if "train" in found or not found:  # A renamed file may have been in any split.
            return "train"
        return "validation" if "validation" in found else None

    return list(map(use, samples, is_known))
