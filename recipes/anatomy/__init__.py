"""The bundled `anatomy`: arteries, veins, disc, cup and fovea.

    make recipe-anatomy PRESET=best DATA=DRIVE:HRF:IDRiD:Drishti-GS:REFUGE-crops:PaddleSeg-disc

It follows no paper, so `paper` is `best`. docs/anatomy.md explains it, and docs/results.md has its
time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fundus_tf.datasets.targets import ARTERY, CUP, DISC, FOVEA, VEIN, LabelOptions
from fundus_tf.training.presets import named
from fundus_tf.training.recipe import Recipe, Stage
from fundus_tf.training.settings import PretrainedSettings

if TYPE_CHECKING:
    from fundus_tf.datasets.sample import Sample
    from fundus_tf.outputs.base import Output
    from fundus_tf.training.task import Task

_UNUSED = (
    "classes",
    "enhancement",
    "balance",
    "balance_sets",
    "flip",
    "rotation",
    "zoom",
    "colour",
)


@dataclass(frozen=True)
class Settings(PretrainedSettings):
    """docs/training.md explains each."""

    patch_size: int = 448
    look_size: int = 256
    disc_size: int = 224
    looks: int = 3
    widths: tuple[int, ...] = (16, 32, 64, 96, 128)
    landmark_width: int = 16
    first_stage_steps: int = 0
    taught_per_set: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (*_UNUSED, "focal", "ordinal", "test_flips", "head_only"):
            is_default = getattr(self, name) == getattr(PretrainedSettings, name)
            self.require(name, is_default, "left alone in this recipe")
        for name in ("patch_size", "look_size", "disc_size"):
            size = getattr(self, name)
            fits = 0 < size <= self.frame_size and size % 32 == 0
            self.require(name, fits, "a multiple of 32, up to frame_size")
        self.require("look_size", self.frame_size % self.look_size == 0, "a divisor of frame_size")
        self.require(
            "widths", len(self.widths) == 5 and min(self.widths) > 0, "five numbers above 0"
        )
        for name in ("looks", "landmark_width"):
            self.require(name, getattr(self, name) > 0, "above 0")
        for name in ("first_stage_steps", "taught_per_set"):
            self.require(name, getattr(self, name) >= 0, "at least 0")

    def outputs(self, data: Sequence[Path], options: LabelOptions) -> "list[Output]":
        from fundus_tf.outputs.mask_labels import BACKGROUND
        from fundus_tf.outputs.masks import Masks
        from fundus_tf.outputs.point import Point

        return [Masks("masks", (BACKGROUND, ARTERY, VEIN, DISC, CUP), (0.5,) * 4), Point(FOVEA)]

    def admits(self, sample: "Sample") -> "Sample | None":
        """Framing is for whole photographs, and refuses or cuts a few crops round the disc."""
        from fundus_tf.recipes.anatomy.labels import is_usable

        return sample if is_usable(sample, self.frame_size) else None


def task(s: Settings) -> "Task":
    from fundus_tf.recipes.anatomy.mix import AnatomyMix

    return AnatomyMix(s)


def first_stage(s: Settings) -> Stage | None:
    """A model that learns from the graders' labels alone. It then fills in those that lack."""
    if s.init or not s.first_stage_steps:
        return None
    own = replace(s, steps=s.first_stage_steps, first_stage_steps=0, taught_per_set=0)
    return Stage("init", own, task)


QUICK = Settings(
    frame_size=1024,
    validation=0.1,
    steps=1000,
    validations=2,
    batch_size=4,
    optimizer="muon",
    learning_rate=0.002,
    backbone_rate=0.35,
    frozen_stages=2,
    weight_decay=0.03,
)
BEST = replace(QUICK, steps=7000, validations=4)
SMOKE = replace(
    QUICK,
    frame_size=128,
    patch_size=64,
    look_size=64,
    disc_size=32,
    widths=(8, 8, 8, 8, 8),
    landmark_width=4,
    backbone="tiny",
    backbone_rate=1.0,
    frozen_stages=0,
    batch_statistics=True,
    learning_rate=0.01,
    steps=100,
)

RECIPES = [
    Recipe(
        "anatomy",
        "Arteries, veins, disc, cup and fovea (the bundled one)",
        "two U-Nets (Ronneberger et al., 2015) in fundus-tf's own design. DRIVE's artery and vein "
        "labels are by Hu et al., 2013, and HRF's by Hemelings et al., 2019",
        ("DRIVE", "HRF", "IDRiD", "Drishti-GS", "REFUGE-crops", "PaddleSeg-disc"),
        named(SMOKE, QUICK, BEST, BEST),
        task,
        first_stage=first_stage,
    )
]
