"""What a trained model says about itself. It is stored inside the model's own file."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import CLASSES, REFERABLE_GRADE, VESSELS
from fundus_tf.errors import FundusError

# Of run folders, `.keras` files and SavedModels alike.
FORMAT_VERSION = 2


def check_format(stored: dict[str, Any], what: str) -> None:
    if stored["format_version"] > FORMAT_VERSION:
        raise FundusError(
            f"{what} has format {stored['format_version']}, and this fundus-tf reads up to "
            f"{FORMAT_VERSION}. Upgrade fundus-tf."
        )


@dataclass(frozen=True)
class Description:
    """
    Attributes:
        task: What the model answers.
        frame_size: Side of the frames that it takes.
        classes: Names of what it tells apart.
        threshold: A pixel whose probability is above this is a vessel.
        patch_size: Side of the patches that it was trained on.
        split: How its training data were split.
        needs_colour: It was trained on colour photographs, and relies on their colour.
        referral_threshold: A grader refers an eye whose `p_referable` is at least this.
        referral_sensitivity: The least share of referable validation eyes that this refers.
        positive: Of two classes, the finding, where its trainer predicted which that is.
    """

    task: str
    frame_size: int
    classes: tuple[str, ...]
    threshold: float | None = None
    patch_size: int | None = None
    split: SplitRule = field(default_factory=SplitRule)
    needs_colour: bool = False
    referral_threshold: float | None = None
    referral_sensitivity: float | None = None
    positive: str | None = None

    @property
    def is_vessels(self) -> bool:
        return self.task == VESSELS

    @property
    def is_grader(self) -> bool:
        return self.classes == CLASSES["dr"]

    @property
    def applied_threshold(self) -> float:
        """A grader that stores none refers what is more likely referable than not."""
        return 0.5 if self.referral_threshold is None else self.referral_threshold

    def refers(self, probabilities: np.ndarray) -> bool | None:
        """A grader's decision. An eye that it labels referable is referred at any threshold."""
        if not self.is_grader:
            return None
        is_likely = probabilities[REFERABLE_GRADE:].sum() >= self.applied_threshold
        return bool(is_likely or probabilities.argmax() >= REFERABLE_GRADE)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Description":
        check_format(stored, "The model")
        split = SplitRule(**_as_fields(stored["split"], SplitRule))
        return cls(**_as_fields({**stored, "split": split}, cls))


def _as_fields(stored: dict[str, Any], kind: Any) -> dict[str, Any]:
    """The entries that are fields of `kind`, with JSON's lists as tuples again."""
    entries = {each.name: stored[each.name] for each in fields(kind) if each.name in stored}
    return {name: tuple(x) if isinstance(x, list) else x for name, x in entries.items()}
