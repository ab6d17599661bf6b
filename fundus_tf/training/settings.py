"""The settings of a run, and how `--set KEY=VALUE` changes them."""

import difflib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_args, get_origin, get_type_hints

from fundus_tf.datasets.targets import CLASSES, LabelOptions
from fundus_tf.errors import FundusError

if TYPE_CHECKING:  # These are slow to import, and `list` does not need them.
    from fundus_tf.datasets.sample import Sample
    from fundus_tf.outputs.base import Fitting, Output


@dataclass(frozen=True)
class Settings:
    """What the trainer itself needs. Each task and paper adds its own in a subclass."""

    seed: int = 0
    frame_size: int = 576
    validation: float = 0.2
    split_seed: int = 0
    steps: int = 1000
    # The model is validated, and the best one kept, this many times in a run.
    validations: int = 5
    batch_size: int = 32
    optimizer: Literal["sgd", "momentum", "adamw", "muon"] = "adamw"
    learning_rate: float = 1e-3
    schedule: Literal["constant", "cosine"] = "cosine"
    weight_decay: float = 0.0
    precision: Literal["auto", "float32", "mixed"] = "auto"

    def __post_init__(self) -> None:
        self.require("steps", self.steps > 0 or (self.steps == 0 and self.may_skip_fit), "above 0")
        for name in ("validations", "batch_size", "learning_rate"):
            self.require(name, getattr(self, name) > 0, "above 0")
        for name in ("seed", "split_seed"):
            self.require(name, 0 <= getattr(self, name) < 10**9, "from 0 to 999999999")
        self.require("weight_decay", self.weight_decay >= 0, "at least 0")
        self.require("validation", 0 < self.validation < 1, "between 0 and 1")
        self.require("frame_size", 32 <= self.frame_size <= 2048, "from 32 to 2048")
        self.require("dropout", 0 <= getattr(self, "dropout", 0) < 1, "at least 0 and below 1")
        threshold = getattr(self, "threshold", None)
        self.require("threshold", threshold is None or 0 < threshold < 1, "between 0 and 1")

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        """What the model is to answer. One without classes gets them from its labels."""
        raise NotImplementedError

    def settled(self, outputs: "Sequence[Output]", begun: Mapping[str, Any]) -> Self:
        """With what the labels decide. `begun` are the settings of a run that is resumed."""
        return self

    def admits(self, sample: "Sample") -> "Sample | None":
        """The sample with the labels that this run may learn from, if it has any."""
        return sample

    @property
    def fitting(self) -> "Fitting":
        from fundus_tf.outputs.base import Fitting

        return Fitting(
            **{name: getattr(self, name) for name in Fitting._fields if hasattr(self, name)}
        )

    @property
    def may_skip_fit(self) -> bool:
        """Whether `steps=0`, which runs only the stages after the fit, gives a useful model."""
        return False

    @property
    def earlier_weights(self) -> tuple[str, ...]:
        """The trained models that this run learns from. What they met is not held out."""
        return ()

    def require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise FundusError(f"Setting {name} must be {expected}, not {getattr(self, name)!r}.")

    def changed(self, changes: Mapping[str, object]) -> Self:
        """A copy with `changes`, whose values may be of the right type or text."""
        kinds = get_type_hints(type(self))
        parsed = {}
        for name, value in changes.items():
            if name not in kinds:
                close = difflib.get_close_matches(name, kinds, 1)
                hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(kinds)}."
                raise FundusError(f"There is no setting {name!r}. {hint}")
            parsed[name] = _parse(name, value, kinds[name])
        return replace(self, **parsed)


def _parse(name: str, given: object, kind: Any) -> Any:
    import pydantic  # Slow to import.

    value = str(given).strip() if isinstance(given, str | Path) else given
    if isinstance(value, str):
        value = _from_text(value, {get_origin(each) or each for each in (kind, *get_args(kind))})
    rules = pydantic.ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    try:
        return pydantic.TypeAdapter(kind, config=rules).validate_python(value)
    except pydantic.ValidationError as error:
        raise FundusError(f"Setting {name}={given}: {error.errors()[0]['msg']}.") from None


def _from_text(text: str, kinds: set[Any]) -> object:
    """How a command line spells no value, a choice and a list."""
    if type(None) in kinds and text.lower() in ("none", "null"):
        return None
    if Literal in kinds:
        return text.lower()
    if tuple not in kinds:
        return text
    with suppress(ValueError):  # As a model card gives names, which may hold commas themselves.
        if isinstance(parts := json.loads(text), list):
            return parts
    inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    return [part.strip() for part in inner.strip(",").split(",")]


@dataclass(frozen=True)
class VesselSettings(Settings):
    """Settings of any vessel network. docs/training.md explains each."""

    enhancement: Literal["clahe", "contrast"] = "clahe"
    patch_size: int = 48
    patches_per_image: int = 4
    flip: bool = True
    warp: float = 0.0
    zoom: float = 1.0
    intensity: float = 0.0
    degraded_copies: int = 0
    widen: float = 0.0
    dice: float = 0.0
    stride: int | None = None
    test_flips: bool = False
    threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("frame_size", self.frame_size % 8 == 0, "a multiple of 8")
        self.require("patch_size", 8 <= self.patch_size <= self.frame_size, "from 8 to frame_size")
        self.require("patches_per_image", self.patches_per_image > 0, "above 0")
        whole = self.batch_size % self.patches_per_image == 0
        self.require(
            "batch_size", whole, f"a multiple of patches_per_image ({self.patches_per_image})"
        )
        self.require("degraded_copies", 0 <= self.degraded_copies <= 100, "from 0 to 100")
        self.require("widen", 0 <= self.widen <= 1, "from 0 to 1")

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        from fundus_tf.outputs.masks import Masks

        return [Masks()]


@dataclass(frozen=True)
class FrameSettings(Settings):
    """Settings of any network that is trained on whole frames. docs/training.md explains each."""

    # In the order of the outputs. Unless given, it is filled in from the labels.
    classes: tuple[str, ...] | None = None
    # Of two classes, the finding. By default their names tell, or their order in `classes`.
    positive: str | None = None
    frame_size: int = 448
    enhancement: Literal["none", "gaussian", "masked", "sharpened"] = "none"
    balance: float = 0.0
    balance_sets: float = 0.0
    flip: bool = True
    rotation: float = 180.0
    zoom: float = 1.0
    colour: float = 0.0
    focal: float = 0.0
    ordinal: float = 0.0
    test_flips: bool = False
    init: str | None = None
    head_only: bool = False
    # Of a retinopathy grader's referral threshold, on the validation data.
    sensitivity: float = 0.95

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.classes is not None:
            distinct = len({name.casefold() for name in self.classes if name}) == len(self.classes)
            self.require(
                "classes", distinct and len(self.classes) > 1, "two or more distinct names"
            )
            is_one = len(self.classes) == 2 and self.positive in self.classes
            self.require("positive", self.positive is None or is_one, "one of exactly two classes")
        self.require("frame_size", self.frame_size % 32 == 0, "a multiple of 32")
        self.require("batch_size", self.batch_size > 1, "at least 2")
        for name in ("balance", "balance_sets", "sensitivity"):
            self.require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")

    @property
    def may_skip_fit(self) -> bool:
        return self.init is not None

    @property
    def earlier_weights(self) -> tuple[str, ...]:
        return (self.init,) if self.init else ()

    @property
    def given_positive(self) -> str | None:
        classes = self.classes or ()
        return self.positive or (classes[1] if len(classes) == 2 else None)


@dataclass(frozen=True)
class ClassSettings(FrameSettings):
    """Settings of a network that tells one set of classes apart."""

    target: str = "dr"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("target", self.target in CLASSES, f"one of {', '.join(CLASSES)}")

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        from fundus_tf.outputs.classes import Classes

        return [Classes(self.target, self.classes or ())]

    def settled(self, outputs: "Sequence[Any]", begun: Mapping[str, Any]) -> Self:
        if self.classes:
            return replace(self, positive=self.given_positive)
        (output,), before = outputs, tuple(begun.get("classes") or ())
        # A run may have begun under a version that ordered them otherwise.
        classes = before if set(before) == set(output.classes) else output.classes
        return replace(self, classes=classes, ordinal=self.ordinal * output.is_ordered)


@dataclass(frozen=True)
class PretrainedSettings(FrameSettings):
    """Settings of a network on a pretrained backbone."""

    backbone: str = "timm/efficientnet_b0.ra_in1k"
    backbone_rate: float = 1.0
    frozen_stages: int = 0
    batch_statistics: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("backbone_rate", self.backbone_rate > 0, "above 0")
        self.require("frozen_stages", 0 <= self.frozen_stages <= 5, "from 0 to 5")


@dataclass(frozen=True)
class BackboneSettings(PretrainedSettings, ClassSettings):
    """Settings of a classifier on a pretrained backbone."""


@dataclass(frozen=True)
class AnyLabelSettings(PretrainedSettings):
    """Settings of a network whose outputs are whatever the data have labels for."""

    # Whether it learns maps, or what is said of a whole photograph.
    is_dense = False

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        from fundus_tf.datasets.catalogue import read_all_labels
        from fundus_tf.outputs.discovery import find_outputs

        samples = read_all_labels(data, options)
        found = find_outputs(samples, options, lambda kind: kind.is_dense == self.is_dense)
        if self.classes:
            only = [output for output in found if output.stand_ins]
            self.require("classes", len(only) == 1, "for exactly one column of classes")
            given: dict[str, Any] = {"classes": self.classes, "positive": self.given_positive}
            return [replace(output, **given) if output in only else output for output in found]
        if found:
            return found
        raise FundusError(
            "The data have no labels that this recipe learns. `segmenter` takes masks and points, "
            "and `classifier` classes, findings and numbers. `fundus-tf check` shows what there is."
        )


@dataclass(frozen=True)
class QualitySettings(BackboneSettings):
    """Settings of a network whose features go to an SVM."""

    target: str = "quality"
    features: Literal["fused", "cnn", "saliency"] = "fused"
    saliency: Literal["whole", "inside"] = "whole"
    dropout: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features == "saliency":  # There is no network to fit.
            object.__setattr__(self, "steps", 0)

    @property
    def may_skip_fit(self) -> bool:
        return self.features == "saliency" or super().may_skip_fit
