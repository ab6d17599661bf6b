"""The bundled `quality`, `dr` and `disease`: three heads on one EfficientNet-B0.

    make recipe-screening PRESET=best DATA=path/to/IDRiD:path/to/DeepDRiD:path/to/ODIR-5K

It follows no paper, so `paper` is `best`. docs/bundled.md explains it, and docs/results.md has its
time.
"""

from dataclasses import dataclass, replace

from fundus_tf.training.presets import GRADING, named, smoke
from fundus_tf.training.recipe import Recipe, Task
from fundus_tf.training.settings import JointSettings


@dataclass(frozen=True)
class Settings(JointSettings):
    width: int = 128
    dropout: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("width", 2 <= self.width <= 1024, "from 2 to 1024")


def task(s: Settings) -> Task:
    from fundus_tf.models.backbones import backbone
    from fundus_tf.models.multi_head import multi_head
    from fundus_tf.training.joint_task import JointTask

    return JointTask(
        s,
        lambda heads: multi_head(
            backbone(s.backbone, s.frozen_stages, s.batch_statistics),
            s.frame_size,
            heads,
            width=s.width,
            dropout=s.dropout,
        ),
    )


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
    )
]
