"""The bundled `quality`, `dr` and `disease`: three heads on one EfficientNet-B0.

    make recipe-screening PRESET=best DATA=path/to/IDRiD:path/to/DeepDRiD:path/to/ODIR-5K

It follows no paper, so `paper` is `best`. docs/bundled.md explains it, and docs/results.md has its
time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fundus_tf.datasets.targets import CLASSES, LabelOptions
from fundus_tf.training.presets import GRADING, named, smoke
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.settings import BackboneSettings

if TYPE_CHECKING:
    from fundus_tf.datasets.sample import Sample
    from fundus_tf.outputs.base import Output
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class Settings(BackboneSettings):
    """docs/training.md explains each."""

    deduce: float = 0.3
    other_cameras: float = 0.5
    spoil: float = 1 / 12
    pass_rate: float = 0.95
    width: int = 128
    dropout: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("target", self.target == "dr", "left alone in this recipe")
        for name in ("classes", "focal", "test_flips", "head_only"):
            self.require(name, not getattr(self, name), "left alone in this recipe")
        for name in ("deduce", "other_cameras", "spoil", "pass_rate"):
            self.require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        self.require("width", 2 <= self.width <= 1024, "from 2 to 1024")

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        from fundus_tf.outputs.classes import Classes

        return [Classes(x, CLASSES[x], is_ordered=x == "dr") for x in ("quality", "dr", "disease")]

    def settled(self, outputs: "Sequence[Any]", begun: Mapping[str, Any]) -> Self:
        return self

    def admits(self, sample: "Sample") -> "Sample | None":
        """The bundled file was made without the grades in ODIR-5K's keywords."""
        if sample.dataset != "ODIR-5K":
            return sample
        disease = sample.labels.get("disease")
        return replace(sample, labels={"disease": disease}) if disease else None


def task(s: Settings) -> "Task":
    from fundus_tf.recipes.screening.mix import ScreeningMix

    return ScreeningMix(s)


QUICK = replace(
    Settings(**GRADING),
    enhancement="sharpened",
    optimizer="muon",
    backbone_rate=0.25,
    batch_size=12,
    steps=400,
)
BEST = replace(QUICK, frame_size=448, steps=3400, validations=6, validation=0.12)

RECIPES = [
    Recipe(
        "screening",
        "Quality, retinopathy grade and diseases in one network (the bundled ones)",
        "three heads on EfficientNet-B0 (Tan and Le, 2019), which is fundus-tf's own design",
        ("IDRiD", "DeepDRiD", "ODIR-5K"),
        named(smoke(QUICK, width=8), QUICK, BEST, BEST),
        task,
        runs_apart=True,
    )
]
