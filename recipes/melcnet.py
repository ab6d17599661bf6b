"""MELCNet: a light network for five classes of eye disease (Li et al. 2022).

    make recipe-melcnet-odir DATA=path/to/ODIR-5K

docs/results.md has each preset's time and figures.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from fundus_tf.training.presets import named, smoke, steps_for
from fundus_tf.training.recipe import Recipe, Stage
from fundus_tf.training.settings import BackboneSettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task

OWN_TEACHER = "own"


@dataclass(frozen=True)
class Settings(BackboneSettings):
    target: str = "disease"
    network: Literal[
        "melcnet", "resnet50", "mobilenet-v3", "efficientnet-b0", "efficientnet-v2", "pretrained"
    ] = "melcnet"
    scale: float = 2.5
    second_stem: bool = True
    inception: bool = True
    two_path: bool = True
    dropout: float = 0.2
    teacher: str | None = None
    teacher_steps: int = 600
    hints: float = 4.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("scale", 0 < self.scale <= 8, "above 0 and at most 8")
        self.require("teacher_steps", self.teacher_steps > 0, "above 0")

    @property
    def earlier_weights(self) -> tuple[str, ...]:
        teachers = (self.teacher,) if self.teacher and self.teacher != OWN_TEACHER else ()
        return super().earlier_weights + teachers


def task(s: Settings) -> "Task":
    from fundus_tf.models import plain
    from fundus_tf.models.backbones import backbone
    from fundus_tf.models.classifier import Classifier
    from fundus_tf.models.melcnet import melcnet
    from fundus_tf.training.class_task import ClassTask
    from fundus_tf.training.teacher import Teacher

    def build(classes: int) -> Classifier:
        if s.network == "pretrained":
            body = backbone(s.backbone, s.frozen_stages, s.batch_statistics)
            return plain.pretrained_classifier(body, s.frame_size, classes, s.dropout)
        if s.network != "melcnet":
            return plain.stock_classifier(s.network, s.frame_size, classes, s.dropout)
        return melcnet(
            s.frame_size,
            classes,
            scale=s.scale,
            second_stem=s.second_stem,
            inception=s.inception,
            two_path=s.two_path,
            dropout=s.dropout,
        )

    return ClassTask(s, build, Teacher(s.teacher, s.hints) if s.teacher else None)


def teacher(s: Settings) -> Stage | None:
    """With `teacher=own`, the run first fine-tunes `backbone` on the same photographs."""
    if s.teacher != OWN_TEACHER:
        return None
    fine_tuning = replace(
        s,
        network="pretrained",
        teacher=None,
        init=None,
        steps=s.teacher_steps,
        validations=2,
        batch_size=8,
        optimizer="adamw",
        learning_rate=s.learning_rate / 2,
        test_flips=False,
    )
    return Stage("teacher", fine_tuning, task)


QUICK = Settings(
    frame_size=320,
    enhancement="masked",
    steps=700,
    validations=4,
    batch_size=16,
    optimizer="muon",
    learning_rate=0.002,
    weight_decay=0.05,
    balance=0.5,
    zoom=1.15,
    colour=0.2,
    # These two apply only to a pretrained network or teacher.
    backbone_rate=0.15,
    frozen_stages=2,
)
BEST = replace(QUICK, steps=1000, validation=0.12, teacher=OWN_TEACHER, test_flips=True)
SMOKE = smoke(QUICK, scale=0.25, second_stem=False)
PAPER = Settings(
    validations=50,
    learning_rate=5e-4,
    schedule="constant",
    rotation=0.0,
    colour=0.2,
)


def recipe(name: str, summary: str, datasets: tuple[str, ...], images: int, target: str) -> Recipe:
    paper = replace(PAPER, steps=steps_for(200, images, PAPER.batch_size))
    presets = named(*(replace(s, target=target) for s in (SMOKE, QUICK, BEST, paper)))
    citation = "MELCNet (Li et al., 2022)"
    return Recipe(
        name,
        f"Diseases: MELCNet on {summary}",
        citation,
        datasets,
        presets,
        task,
        first_stage=teacher,
    )


RECIPES = [
    recipe("melcnet-odir", "ODIR-5K", ("ODIR-5K",), 1006, "disease"),
    recipe("melcnet-cataract", "the 601-image cataract set", ("Cataract",), 481, "cataract_set"),
    recipe(
        "melcnet-combined",
        "the paper's three sources",
        ("Cataract", "Glaucoma", "RFMiD"),
        1452,
        "disease",
    ),
]
