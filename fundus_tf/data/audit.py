"""What is checked before training: that photographs can be read, and that none leaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fundus_tf.data.cache import FrameReader, cached_frame
from fundus_tf.data.datasets import Sample
from fundus_tf.data.duplicates import Pair, find_pairs, is_same_photograph, keep_apart, signature
from fundus_tf.data.vessel_labels import read_truth
from fundus_tf.errors import FundusError
from fundus_tf.progress import notice, progress_bar
from fundus_tf.threads import map_ahead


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
    def of(cls, samples: Sequence[Sample], size: int, frame_of: FrameReader = cached_frame) -> Self:
        def inspect(sample: Sample) -> tuple[np.ndarray, tuple[int, int]] | str:
            try:
                frame = frame_of(sample.image, size)
                if 1 in sample.masks:
                    read_truth(sample, frame.field)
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

        def confirm(pair: Pair) -> bool:
            return is_same_photograph(
                *(frame_of(samples[read[i]].image, size).pixels for i in pair)
            )

        likely = find_pairs(signatures)
        confirmed = zip(likely, map_ahead(confirm, likely), strict=True)
        return cls(unreadable, [(read[a], read[b]) for (a, b), same in confirmed if same], shapes)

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
        if leaked := [sample.image for sample in parted if sample.split == "duplicate"]:
            notice(
                f"{len(leaked)} photograph(s) are kept out of training, because they or their "
                f"patient are in the test split too. First: {leaked[0]}"
            )
        return parted
