"""Parts the data into training, validation and test patients, and knows them again later."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.sample import OWN, UNSPLIT, Sample
from fundus_tf.datasets.targets import VESSELS
from fundus_tf.digests import file_digest, shuffled_place
from fundus_tf.errors import FundusError

TEST_SHARE = 0.2
_DIGEST_LETTERS = 12


def short_digest(sample: Sample) -> str:
    return file_digest(sample.image)[:_DIGEST_LETTERS]


@dataclass(frozen=True)
class SplitRule:
    """How a model's data were split. It travels with the model, so that `evaluate` agrees.

    Attributes:
        datasets: The sets that were trained on. Others keep their published splits.
        validation: Share of each set's training patients that is held out.
        seed: Picks those patients.
        fold: The tested fold of a cross-validated set. Its other folds are training data.
        trained: The `short_digest` of each photograph that it, or a model that it learnt from,
            was trained on. They are joined by spaces, which keeps the model's file small.
        validated: The same for the validation photographs.
        sketch: In place of those two, 0.3.0 stored digests of some own photographs, of any split.
    """

    datasets: tuple[str, ...] = ()
    validation: float = 0.2
    seed: int = 0
    fold: int | None = None
    trained: str = ""
    validated: str = ""
    sketch: tuple[str, ...] = ()

    def recording(self, samples: Sequence[Sample], earlier: Sequence["SplitRule"]) -> "SplitRule":
        """This rule, for a model that was fitted to split `samples`, from `earlier` models."""
        trained = {digest for rule in earlier for digest in rule.trained.split()}
        trained.update(short_digest(s) for s in samples if s.split == "train")
        validated = {short_digest(s) for s in samples if s.split == "validation"} - trained
        return replace(
            self, trained=" ".join(sorted(trained)), validated=" ".join(sorted(validated))
        )

    def apply(
        self, samples: Sequence[Sample], trained: Collection[str] = (), met: Collection[str] = ()
    ) -> list[Sample]:
        """Splits the sets in `datasets`. In any other, what comes without a split is test data.

        Args:
            trained: Groups that an earlier model was trained on, which cannot validate.
            met: Those that it was trained or validated on, which cannot test.
        """
        samples = [
            replace(sample, split="train")
            if sample.dataset in self.datasets and sample.fold not in (None, self.fold)
            else sample
            for sample in samples
        ]
        own = [sample for sample in samples if sample.dataset == OWN]
        unsplit = [sample for sample in own if sample.split == UNSPLIT]
        if OWN not in self.datasets:
            tested = {sample.group for sample in unsplit}
        elif any(sample.split == "test" for sample in own):
            tested = set()
        else:
            tested = _stratified(unsplit, TEST_SHARE, "test", met)
        samples = [
            replace(s, split="test" if s.group in tested else "train") if s.split == UNSPLIT else s
            for s in samples
        ]
        held_out: set[str] = set()
        given = {sample.dataset for sample in samples if sample.split == "validation"}
        for dataset in set(self.datasets) - given:
            training = [s for s in samples if s.dataset == dataset and s.split == "train"]
            held_out |= self._validation_groups(training, trained)
        return [
            replace(s, split="validation") if s.split == "train" and s.group in held_out else s
            for s in samples
        ]

    def _validation_groups(self, samples: Sequence[Sample], barred: Collection[str]) -> set[str]:
        if samples and samples[0].dataset == OWN:
            return _stratified(samples, self.validation, str(self.seed), barred)
        # A published set is large, and its names are fixed.
        groups = {sample.group for sample in samples}
        ranked = sorted(groups - set(barred), key=lambda x: shuffled_place(f"{self.seed}/{x}"))
        return set(ranked[: _count(len(groups), self.validation)])


def _count(patients: int, share: float) -> int:
    """At least one on each side, if there are two."""
    return min(max(round(patients * share), 1), patients - 1)


def _stratified(
    samples: Sequence[Sample], share: float, salt: str, barred: Collection[str]
) -> set[str]:
    """That share of each class's groups. Their photographs' content picks them, not names."""

    def classes_of(sample: Sample) -> tuple[str, ...]:
        return sample.strata or tuple(map(folded, sample.labels.values())) or ("",)

    sizes = Counter(each for sample in samples for each in classes_of(sample))
    by_group = defaultdict(list)
    for sample in samples:
        by_group[sample.group].append(sample)
    ranks = {
        group: shuffled_place(f"{salt}/{min(map(short_digest, found))}")
        for group, found in by_group.items()
    }
    strata = defaultdict(list)
    for group in sorted(ranks, key=ranks.__getitem__):
        classes = (each for sample in by_group[group] for each in classes_of(sample))
        rarest = min(classes, key=lambda each: (sizes[each], each))
        strata[rarest].append(group)
    if all(len(groups) == 1 for groups in strata.values()):
        strata = defaultdict(list, {"": [groups[0] for groups in strata.values()]})
    return {
        group
        for groups in strata.values()
        for group in [x for x in groups if x not in barred][: _count(len(groups), share)]
    }


def labelled(
    samples: Sequence[Sample], split: str, observer: int = 1, *targets: str
) -> list[Sample]:
    """The samples of a split (or of `all`) with any of these labels, by default with masks.

    A split may have no labels at all, but one that lacks only some is an error.
    """

    def has_label(sample: Sample) -> bool:
        return any(sample.has_label(target, observer) for target in targets or (VESSELS,))

    chosen = [sample for sample in samples if split in (sample.split, "all")]
    with_labels = {(sample.dataset, sample.split) for sample in chosen if has_label(sample)}
    chosen = [sample for sample in chosen if (sample.dataset, sample.split) in with_labels]
    if missing := [str(sample.image) for sample in chosen if not has_label(sample)]:
        raise FundusError(f"Observer {observer}'s label is missing for {', '.join(missing)}.")
    return chosen
