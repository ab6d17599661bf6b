"""Carves validation patients out of the training split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fundus_tf.data.datasets import Sample
from fundus_tf.data.digests import shuffled_place
from fundus_tf.data.targets import VESSELS
from fundus_tf.errors import FundusError


@dataclass(frozen=True)
class SplitRule:
    """How a model's data were split. It travels with the model, so that `evaluate` agrees.

    Attributes:
        datasets: The sets that were trained on. Others keep their published splits.
        validation: Share of each set's training patients that is held out.
        seed: Picks those patients.
        fold: The tested fold of a cross-validated set. Its other folds are training data.
    """

    datasets: tuple[str, ...] = ()
    validation: float = 0.2
    seed: int = 0
    fold: int | None = None

    def apply(self, samples: Sequence[Sample]) -> list[Sample]:
        samples = [
            replace(sample, split="train")
            if sample.dataset in self.datasets and sample.fold not in (None, self.fold)
            else sample
            for sample in samples
        ]
        held_out: set[str] = set()
        for dataset in self.datasets:
            groups = {s.group for s in samples if s.dataset == dataset and s.split == "train"}
            count = min(max(round(len(groups) * self.validation), 1), len(groups) - 1)
            held_out.update(sorted(groups, key=self._rank)[:count])
        return [replace(s, split="validation") if s.group in held_out else s for s in samples]

    def _rank(self, group: str) -> bytes:
        return shuffled_place(f"{self.seed}/{group}")


def labelled(
    samples: Sequence[Sample], split: str, observer: int = 1, target: str = VESSELS
) -> list[Sample]:
    """The samples of a split (or of `all`); none if it has no labels, an error if it has some."""
    chosen = [sample for sample in samples if split in (sample.split, "all")]
    with_labels = {(s.dataset, s.split) for s in chosen if s.has_label(target, observer)}
    chosen = [sample for sample in chosen if (sample.dataset, sample.split) in with_labels]
    if missing := [str(s.image) for s in chosen if not s.has_label(target, observer)]:
        raise FundusError(f"Observer {observer}'s label is missing for {', '.join(missing)}.")
    return chosen
