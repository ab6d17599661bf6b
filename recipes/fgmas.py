"""FGMAS: retinopathy grading from the whole image and K attended regions (Gu et al. 2021).

    make recipe-fgmas-idrid DATA=path/to/IDRiD

docs/results.md has each preset's time and figures.
"""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

from fundus_tf.errors import FundusError
from fundus_tf.recipes import ammf
from fundus_tf.training.presets import GRADING, named, smoke, steps_for
from fundus_tf.training.recipe import Recipe, Stage
from fundus_tf.training.settings import BackboneSettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class Settings(BackboneSettings):
    regions: int = 3
    maps: int = 32
    crop_size: int = 448
    attention_width: int = 256
    channel_dropout: float = 0.2
    crop_weight: float = 1.0
    random_crops: bool = False
    guided: bool = False
    top_pooling: bool = False
    warm_up_steps: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("maps", 1 <= self.maps <= 1024, "from 1 to 1024")
        self.require("regions", 0 <= self.regions <= self.maps, "from 0 to maps")
        self.require("warm_up_steps", self.warm_up_steps >= 0, "at least 0")
        self.require("crop_size", 32 <= self.crop_size <= 2048, "from 32 to 2048")


def task(s: Settings) -> "Task":
    from fundus_tf.models.backbones import backbone
    from fundus_tf.models.fgmas import fgmas
    from fundus_tf.training.class_task import ClassTask

    if s.head_only and not s.init:
        raise FundusError(
            "This trains only a new head, so it needs a trained model: add --set init=RUN, where "
            "RUN is a run of fgmas-eyepacs or fgmas-idrid with the same preset."
        )
    return ClassTask(
        s,
        lambda classes: fgmas(
            backbone(s.backbone, s.frozen_stages, s.batch_statistics),
            s.frame_size,
            classes,
            regions=s.regions,
            maps=s.maps,
            crop_size=s.crop_size,
            attention_width=s.attention_width,
            channel_dropout=s.channel_dropout,
            crop_weight=s.crop_weight,
            random_crops=s.random_crops,
            guided=s.guided,
            top_pooling=s.top_pooling,
        ),
    )


def warm_up(s: Settings) -> Stage | None:
    """AMMF's head sees three stages, and so teaches a backbone lesions far sooner than ours."""
    if not s.warm_up_steps or s.init:
        return None
    shared = {each.name: getattr(s, each.name) for each in fields(BackboneSettings)}
    for own in ("learning_rate", "focal"):
        del shared[own]
    return Stage("init", replace(replace(ammf.BEST, **shared), steps=s.warm_up_steps), ammf.task)


QUICK = Settings(
    **GRADING,
    crop_size=128,
    attention_width=64,
    crop_weight=0.2,
    guided=True,
    top_pooling=True,
)
BEST = replace(
    QUICK,
    frame_size=448,
    warm_up_steps=1300,
    steps=350,
    learning_rate=4e-4,
    validation=0.12,
    test_flips=True,
)
SMOKE = smoke(QUICK, crop_size=32, attention_width=8, maps=8)
PAPER = Settings(
    backbone="timm/densenet121.ra_in1k",
    batch_statistics=True,
    enhancement="gaussian",
    validations=30,
    batch_size=4,
    learning_rate=1e-4,
    schedule="constant",
    balance=1.0,
    zoom=1.3,
)


def recipe(name: str, summary: str, dataset: str, *presets: Settings) -> Recipe:
    return Recipe(
        name,
        summary,
        "FGMAS (Gu et al., 2021)",
        (dataset,),
        named(*presets),
        task,
        first_stage=warm_up,
    )


def new_head(settings: Settings) -> Settings:
    """Two epochs on Messidor for the two-class layers alone."""
    steps = steps_for(2, 1000, settings.batch_size)
    return replace(
        settings, target="referral", head_only=True, warm_up_steps=0, steps=steps, validations=2
    )


RECIPES = [
    recipe(
        "fgmas-idrid",
        "Retinopathy grade: FGMAS on IDRiD",
        "IDRiD",
        *(SMOKE, QUICK, BEST, replace(PAPER, steps=steps_for(30, 413, 4))),
    ),
    recipe(
        "fgmas-eyepacs",
        "Retinopathy grade: FGMAS on EyePACS",
        "EyePACS",
        SMOKE,
        replace(QUICK, steps=1500, validation=0.03),
        replace(BEST, warm_up_steps=0, steps=40_000, validations=10, validation=0.05),
        replace(PAPER, steps=steps_for(30, 35_126, 4)),
    ),
    recipe(
        "fgmas-messidor",
        "Referral: a new head on a trained FGMAS (--set init=RUN), on Messidor",
        "Messidor",
        replace(SMOKE, target="referral"),
        *map(new_head, (QUICK, BEST, PAPER)),
    ),
]
