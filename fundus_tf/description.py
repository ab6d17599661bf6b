"""What a trained model says about itself. It is stored inside the model's own file."""

from dataclasses import asdict, dataclass, field
from typing import Any

from fundus_tf.data.splits import SplitRule
from fundus_tf.errors import FundusError

# Of run folders, `.keras` files and SavedModels alike.
FORMAT_VERSION = 1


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
    """

    task: str
    frame_size: int
    classes: tuple[str, ...]
    threshold: float | None = None
    patch_size: int | None = None
    split: SplitRule = field(default_factory=SplitRule)

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Description":
        check_format(stored, "The model")
        split = SplitRule(**{**stored["split"], "datasets": tuple(stored["split"]["datasets"])})
        plain = {name: stored[name] for name in ("task", "frame_size", "threshold", "patch_size")}
        return cls(**plain, classes=tuple(stored["classes"]), split=split)
