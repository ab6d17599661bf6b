"""AMMF: retinopathy grading by multi-scale boosting and graph fusion (Liang et al. 2023).

    make recipe-ammf-idrid DATA=path/to/IDRiD

docs/results.md has each preset's time and figures.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from fundus_tf.training.presets import GRADING, named, smoke, steps_for
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.settings import BackboneSettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class Settings(BackboneSettings):
    # M1: the backbone alone. M2: no focal or centre loss. M3: no MSFB. M4: no GFFM.
    ablation: Literal["m1", "m2", "m3", "m4"] | None = None
    width: int = 256
    focal: float = 2.0
    centre: float = 0.001

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("width", 2 <= self.width <= 1024, "from 2 to 1024")


def task(s: Settings) -> "Task":
    from fundus_tf.models.ammf import ammf
    from fundus_tf.models.backbones import backbone
    from fundus_tf.training.class_task import ClassTask

    if s.ablation in ("m1", "m2"):
        s = replace(s, focal=0.0, centre=0.0)
    return ClassTask(
        s,
        lambda classes: ammf(
            backbone(s.backbone, s.frozen_stages, s.batch_statistics),
            s.frame_size,
            classes,
            width=s.width,
            msfb=s.ablation not in ("m1", "m3"),
            gffm=s.ablation not in ("m1", "m4"),
            centre=s.centre,
        ),
    )


QUICK = Settings(**GRADING, width=32)
BEST = replace(QUICK, frame_size=448, steps=1300, validation=0.12, test_flips=True)
SMOKE = smoke(QUICK, width=4)
PAPER = Settings(
    backbone="timm/resnest50d.in1k",
    batch_statistics=True,
    frame_size=512,
    enhancement="gaussian",
    validations=30,
    batch_size=4,
    optimizer="momentum",
    learning_rate=0.002,
    backbone_rate=0.1,
    # Keras decays weights outside the momentum, which would multiply 5e-4 by 1 / (1 - 0.9).
    weight_decay=5e-3,
)


def recipe(name: str, summary: str, dataset: str, *presets: Settings) -> Recipe:
    return Recipe(name, summary, "AMMF (Liang et al., 2023)", (dataset,), named(*presets), task)


RECIPES = [
    recipe(
        "ammf-idrid",
        "Retinopathy grade: AMMF on IDRiD",
        "IDRiD",
        *(SMOKE, QUICK, BEST, replace(PAPER, steps=steps_for(200, 413, 4))),
    ),
    recipe(
        "ammf-eyepacs",
        "Retinopathy grade: AMMF on EyePACS",
        "EyePACS",
        SMOKE,
        replace(QUICK, steps=1500, validation=0.03),
        replace(BEST, steps=40_000, validations=10, validation=0.05),
        replace(PAPER, steps=steps_for(30, 35_126, 4)),
    ),
]
