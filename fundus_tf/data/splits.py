"""Carves validation patients out of the training split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fundus_tf.data.datasets import OWN, UNSPLIT, Sample
from fundus_tf.data.digests import file_digest, shuffled_place, split_by_name
from fundus_tf.data.targets import VESSELS
from fundus_tf.errors import FundusError

_SKETCH_SIZE, _DIGEST_LETTERS = 1024, 10


@dataclass(frozen=True)
class SplitRule:
    """How a model's data were split. It travels with the model, so that `evaluate` agrees.

    Attributes:
        datasets: The sets that were trained on. Others keep their published splits.
        validation: Share of each set's training patients that is held out.
        seed: Picks those patients.
        fold: The tested fold of a cross-validated set. Its other folds are training data.
        sketch: Digests of some of the user's own photographs, by which that set is known again.
        carves_test: That set came with no test split, so one was taken from it.
    """

    datasets: tuple[str, ...] = ()
    validation: float = 0.2
    seed: int = 0
    fold: int | None = None
    sketch: tuple[str, ...] = ()
    carves_test: bool = True

    def trained_on(self, samples: Sequence[Sample]) -> "SplitRule":
        """This rule, for a run on `samples`."""
        digests = {file_digest(s.image)[:_DIGEST_LETTERS] for s in samples if s.dataset == OWN}
        datasets = tuple(dict.fromkeys(sample.dataset for sample in samples))
        sketch = tuple(sorted(digests)[:_SKETCH_SIZE])
        tested = any(sample.dataset == OWN and sample.split == "test" for sample in samples)
        return replace(self, datasets=datasets, sketch=sketch, carves_test=not tested)

    def as_given(self, samples: Sequence[Sample]) -> "SplitRule":
        """Without a user's own set, if these are not the photographs that it had."""
        own = (file_digest(s.image)[:_DIGEST_LETTERS] for s in samples if s.dataset == OWN)
        if self.sketch and not set(self.sketch).isdisjoint(own):
            return self
        return replace(self, datasets=tuple(name for name in self.datasets if name != OWN))

    def apply(self, samples: Sequence[Sample]) -> list[Sample]:
        """Own data that come without a split are all test data, unless they were trained on."""

        def own_split(sample: Sample) -> str:
            if OWN not in self.datasets:
                return "test"
            return split_by_name(sample.patient) if self.carves_test else "train"

        samples = [replace(s, split=own_split(s)) if s.split == UNSPLIT else s for s in samples]
        samples = [
            replace(sample, split="train")
            if sample.dataset in self.datasets and sample.fold not in (None, self.fold)
            else sample
            for sample in samples
        ]
        held_out: set[str] = set()
        given = {sample.dataset for sample in samples if sample.split == "validation"}
        for dataset in set(self.datasets) - given:
            groups = {s.group for s in samples if s.dataset == dataset and s.split == "train"}
            count = min(max(round(len(groups) * self.validation), 1), len(groups) - 1)
            held_out.update(sorted(groups, key=self._rank)[:count])
        return [
            replace(s, split="validation") if s.split == "train" and s.group in held_out else s
            for s in samples
        ]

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
