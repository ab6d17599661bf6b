"""What a trained model says about itself. It is stored inside the model's own file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import numpy as np

from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import VESSELS
from fundus_tf.errors import FundusError
from fundus_tf.images.field import FieldOfView
from fundus_tf.outputs.base import Answer, Output, as_fields
from fundus_tf.outputs.kinds import KINDS, distinct_names

# Of run folders, `.keras` files and SavedModels alike.
FORMAT_VERSION = 2
# What a model's one answer is called, where a format needs a name.
ONLY_TENSOR = "probability"
_RESERVED_COLUMNS = (
    "image",
    "status",
    "detail",
    "overlay",
    "heatmap",
    "saliency",
    "features",
    "boxes",
)
_RESERVED_TENSORS = ("status", "detail", "description", "priority")


def check_format(stored: Mapping[str, Any], what: str) -> None:
    if stored["format_version"] > FORMAT_VERSION:
        raise FundusError(
            f"{what} has format {stored['format_version']}, and this fundus-tf reads up to "
            f"{FORMAT_VERSION}. Upgrade fundus-tf."
        )


@dataclass(frozen=True)
class Description:
    """
    Attributes:
        outputs: What the model answers, by name.
        frame_size: Side of the frames that it takes.
        patch_size: Side of the patches that it was trained on, if it was.
        split: How its training data were split.
        needs_colour: It was trained on colour photographs, and relies on their colour.
    """

    outputs: Mapping[str, Output]
    frame_size: int
    patch_size: int | None = None
    split: SplitRule = field(default_factory=SplitRule)
    needs_colour: bool = False

    @property
    def output(self) -> Any:
        """The first, and for most models the only one."""
        return next(iter(self.outputs.values()))

    def of(self, *outputs: Output) -> Self:
        """The same, with these outputs, in the order in which tables show them."""
        ordered = sorted(outputs, key=lambda each: (list(KINDS).index(each.kind), each.name))
        return replace(self, outputs={each.name: each for each in ordered})

    def counterparts(self, others: Sequence[Output]) -> list[Output]:
        """Its own outputs that answer what `others` do, or none if any has no counterpart."""
        is_alone = len(others) == len(self.outputs) == 1
        own = [self.output if is_alone else self.outputs.get(other.name) for other in others]
        pairs = zip(own, others, strict=True)
        is_alike = all(mine and mine.is_like(theirs) for mine, theirs in pairs)
        return list(filter(None, own)) if is_alike else []

    def by_name(self, answered: Any) -> dict[str, Any]:
        """A model with one output answers a tensor, and any other a dictionary by `Output.key`."""
        if len(self.outputs) > 1:
            return {name: answered[output.key] for name, output in self.outputs.items()}
        only = answered[ONLY_TENSOR] if isinstance(answered, Mapping) else answered
        return {self.output.name: only}

    def answers(self, answered: Any, field: FieldOfView) -> dict[str, Answer]:
        """From what the model answered for a batch of one frame."""
        return {
            name: self.outputs[name].answer(np.asarray(values)[0], field)
            for name, values in self.by_name(answered).items()
        }

    def as_tensors(self, answered: Any) -> dict[str, Any]:
        return answered if len(self.outputs) > 1 else {ONLY_TENSOR: answered}

    def columns(self, with_probability: bool = True) -> dict[str, dict[str, str]]:
        """For each output, what `predictions.csv` calls its columns."""
        own = {name: output.columns(with_probability) for name, output in self.outputs.items()}
        return distinct_names(own, _RESERVED_COLUMNS)

    def tensors(self) -> dict[str, dict[str, str]]:
        """For each output, what a SavedModel calls its tensors."""
        own = {name: output.blank(True) for name, output in self.outputs.items()}
        return distinct_names(own, _RESERVED_TENSORS)

    def from_served(self, row: Mapping[str, Any]) -> dict[str, Answer]:
        """The answers in one `ok` row of a SavedModel's outputs."""
        return {
            name: self.outputs[name].from_served({k: row[x] for k, x in shown.items() if x in row})
            for name, shown in self.tensors().items()
        }

    def to_dict(self) -> dict[str, Any]:
        """A single output's entries stand beside the model's own."""
        outputs = [output.to_dict() for output in self.outputs.values()]
        return {
            "format_version": FORMAT_VERSION,
            **(outputs[0] if len(outputs) == 1 else {"outputs": outputs}),
            **{name: value for name, value in vars(self).items() if name != "outputs"},
            "split": asdict(self.split),
        }

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        check_format(stored, "The model")
        split = SplitRule(**as_fields(stored["split"], SplitRule))
        blank = cls(**as_fields({**stored, "outputs": {}, "split": split}, cls))
        return blank.of(*map(_output_from, stored.get("outputs", [stored])))

    @classmethod
    def joined(cls, heads: Sequence[Self]) -> Self:
        known = max(heads, key=lambda head: len(head.split.datasets))
        return known.of(*(head.output for head in heads))


def _output_from(stored: Mapping[str, Any]) -> Output:
    # Format 1 had two kinds, and did not name them.
    kind = stored.get("kind", "masks" if stored["task"] == VESSELS else "classes")
    if kind not in KINDS:
        raise FundusError(f"The model answers {kind}, which is new. Upgrade fundus-tf.")
    return KINDS[kind].from_dict(stored)
