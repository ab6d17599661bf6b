"""Settles which photographs a run trains, validates and tests on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from fundus_tf.datasets.audit import Audit
from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.datasets.provenance import Use, uses
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.errors import FundusError
from fundus_tf.files import read_csv
from fundus_tf.inference.weights import load, locate
from fundus_tf.progress import notice


@dataclass(frozen=True)
class Earlier:
    """A model that a run learns from, and the use that it made of each of the run's photographs."""

    weights: str
    rule: SplitRule
    uses: Sequence[Use]

    @classmethod
    def of(cls, weights: str, samples: Sequence[Sample]) -> Self:
        rule = load(weights).description.split
        return cls(weights, rule, uses(rule, samples, locate(weights)))


def new_split(
    samples: Sequence[Sample], rule: SplitRule, audit: Audit, earlier: Sequence[Earlier]
) -> list[Sample]:
    samples = audit.joined(samples)
    met = [(s.group, use) for each in earlier for s, use in zip(samples, each.uses, strict=True)]
    trained = {group for group, use in met if use == "train"}
    samples = rule.apply(samples, trained, {group for group, use in met if use})
    names = " or ".join(each.weights for each in earlier)
    if moved := sum(s.split != "train" and s.group in trained for s in samples):
        notice(f"{names} was trained on {moved} of the held-out photographs, so they train too.")
    samples = [replace(s, split="train") if s.group in trained else s for s in samples]
    if trained and not any(sample.split == "validation" for sample in samples):
        raise FundusError(f"{names} was trained on all of these patients, so none can validate.")
    return audit.admitted(samples)


def stored_split(samples: Sequence[Sample], table: Path) -> list[Sample]:
    """A run goes on with the split that it began with, whichever version made that."""
    rows = read_csv(table)
    if [cell_text(row.get("name", "")) for row in rows] != [cell_text(s.name) for s in samples]:
        raise FundusError(f"{table} was edited. Undo that, or choose another --out.")
    return [
        replace(sample, patient=row["patient"], split=row["split"])
        for sample, row in zip(samples, rows, strict=True)
    ]
