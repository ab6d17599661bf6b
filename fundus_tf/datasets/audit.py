"""What is checked before training: that photographs can be read, and that none leaks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fundus_tf.datasets.cache import FrameReader, cached_frame
from fundus_tf.datasets.files.names import folded
from fundus_tf.datasets.sample import OWN, Sample
from fundus_tf.errors import FundusError
from fundus_tf.images.duplicates import (
    Candidate,
    Pair,
    Signature,
    find_candidates,
    is_same_photograph,
    signature,
)
from fundus_tf.images.field import FieldOfView
from fundus_tf.progress import notice, progress_bar
from fundus_tf.threads import map_ahead

_TELLING_AREA, _FEWEST_TO_JUDGE, _MOST_CLASSES = 0.8, 5, 100


@dataclass(frozen=True)
class Audit:
    """Photographs are named by their place among the audited samples.

    Attributes:
        unreadable: Why each such photograph, or its mask, cannot be used.
        pairs: The same photograph twice.
        shapes: Each readable photograph's height and width.
    """

    unreadable: dict[int, str]
    pairs: list[Pair]
    shapes: dict[int, tuple[int, int]]

    @classmethod
    def of(
        cls,
        samples: Sequence[Sample],
        size: int,
        frame_of: FrameReader = cached_frame,
        check_labels: Callable[[Sample, FieldOfView], None] = lambda sample, field: None,
    ) -> Self:
        """`check_labels` raises `FundusError` for labels that do not fit their photograph."""

        def inspect(sample: Sample) -> tuple[Signature, tuple[int, int]] | str:
            try:
                frame = frame_of(sample.image, size)
                check_labels(sample, frame.field)
            except FundusError as error:
                return str(error)
            return signature(frame.pixels), frame.field.shape

        unreadable, signatures, shapes = {}, [], {}
        with progress_bar("Reading", len(samples)) as advance:
            for index, found in enumerate(map_ahead(inspect, samples)):
                if isinstance(found, str):
                    unreadable[index] = found
                else:
                    signatures.append(found[0])
                    shapes[index] = found[1]
                advance()
        read = list(shapes)

        def confirm(candidate: Candidate) -> bool:
            one, other = (frame_of(samples[read[i]].image, size).pixels for i in candidate.pair)
            return is_same_photograph(one, other, candidate)

        likely = find_candidates(signatures)
        confirmed = zip(likely, map_ahead(confirm, likely), strict=True)
        pairs = {each.pair for each, same in confirmed if same}
        ordered = sorted(pairs, key=lambda pair: pair[::-1])
        return cls(unreadable, [(read[a], read[b]) for a, b in ordered], shapes)

    def joined(self, samples: Sequence[Sample]) -> list[Sample]:
        """Own patients who share a photograph become one, before a split can part them."""
        people = _people(samples, self.pairs)
        first: dict[int, str] = {}
        for person, sample in zip(people, samples, strict=True):
            if sample.dataset == OWN:
                first.setdefault(person, sample.patient)
        return [
            replace(sample, patient=first[person]) if sample.dataset == OWN else sample
            for person, sample in zip(people, samples, strict=True)
        ]

    def admitted(self, samples: Sequence[Sample]) -> list[Sample]:
        """The samples, once split, with those that must not be trained on marked as such."""
        marked = [
            replace(s, split="unreadable") if index in self.unreadable and s.split != "test" else s
            for index, s in enumerate(samples)
        ]
        parted = keep_apart(marked, self.pairs)
        if failed := [i for i, sample in enumerate(parted) if sample.split == "unreadable"]:
            example = self.unreadable[failed[0]]
            notice(f"{len(failed)} photograph(s) cannot be used and are left out. First: {example}")
        if leaked := [sample.image for sample in parted if sample.split == "leaked"]:
            notice(
                f"{len(leaked)} photograph(s) are kept out of training, because they or their "
                f"patient are in the test split too. First: {leaked[0]}"
            )
        return parted


def _people(samples: Sequence[Sample], pairs: Iterable[Pair]) -> np.ndarray:
    """A number for each photograph, the same for all patients who are linked by a shared one."""
    _, patient = np.unique([sample.group for sample in samples], return_inverse=True)
    links = patient[np.array(list(pairs), int).reshape(-1, 2)].T
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(samples),) * 2)
    return connected_components(graph, directed=False)[1][patient]


def keep_apart(samples: Sequence[Sample], pairs: Iterable[Pair]) -> list[Sample]:
    """Puts patients who share a photograph on one side, without changing any test split.

    If one of them is tested, the others become `leaked`. Otherwise all go to training.
    """
    people, splits = _people(samples, pairs), defaultdict(set)
    for person, sample in zip(people, samples, strict=True):
        splits[person].add(sample.split)

    def moved(sample: Sample, sides: set[str]) -> Sample:
        if sample.split not in ("train", "validation"):
            return sample
        if "test" in sides:
            return replace(sample, split="leaked")
        return replace(sample, split="train") if "train" in sides else sample

    return [moved(sample, splits[person]) for person, sample in zip(people, samples, strict=True)]


def shortcuts(
    samples: Sequence[Sample], audit: Audit, target: str, classes_of: Callable[[Sample], list[str]]
) -> list[dict[str, Any]]:
    """The ways to guess a class without looking at the retina: by size, or by source."""
    read = [(samples[i], shape) for i, shape in audit.shapes.items() if classes_of(samples[i])]
    labels = [set(map(folded, classes_of(sample))) for sample, _ in read]
    clues: dict[str, list[Hashable]] = {
        "image size": [shape for _, shape in read],
        "source": [(s.dataset, s.source, s.image.suffix.lower()) for s, _ in read],
    }
    found = []
    for clue, values in clues.items():
        for label, area in _guessable(labels, values).items():
            text = (
                f"{target} {label} can be told from the others by {clue} alone (ROC AUC {area:.2f})"
            )
            found.append(
                {"target": target, "class": label, "by": clue, "roc_auc": area, "text": text}
            )
    return found


def _guessable(labels: Sequence[set[str]], clues: Sequence[Hashable]) -> dict[str, float]:
    """Guesses each photograph by the classes of the others that share its clue."""
    from sklearn.metrics import roc_auc_score  # Slow to import.

    pairs = [(clue, label) for clue, own in zip(clues, labels, strict=True) for label in own]
    sharing, together = Counter(clues), Counter(pairs)
    others = np.array([sharing[clue] - 1 for clue in clues])
    areas = {}
    for label, count in Counter(label for _, label in pairs).most_common(_MOST_CLASSES):
        if min(count, len(labels) - count) >= _FEWEST_TO_JUDGE:
            is_label = np.array([label in own for own in labels])
            alike = np.array([together[clue, label] for clue in clues]) - is_label
            guesses = (alike + count / len(labels)) / (others + 1)
            areas[label] = float(roc_auc_score(is_label, guesses))
    return {label: area for label, area in sorted(areas.items()) if area >= _TELLING_AREA}
