"""Recipes for your own labels, on a pretrained backbone. With no paper, `paper` is `best`.

    fundus-tf train classifier --data clinic/
    fundus-tf train segmenter --data clinic/

docs/own-data.md says which labels each takes.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fundus_tf.training.presets import GRADING, named, smoke
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.settings import AnyLabelSettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class ClassifierSettings(AnyLabelSettings):
    dropout: float = 0.2


@dataclass(frozen=True)
class SegmenterSettings(AnyLabelSettings):
    width: int = 8
    dice: float = 1.0
    threshold: float | None = None

    is_dense = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require("width", 2 <= self.width <= 128, "from 2 to 128")


def classifier(s: ClassifierSettings) -> "Task":
    from fundus_tf.models.any_outputs import pooled_network
    from fundus_tf.models.backbones import backbone
    from fundus_tf.training.task import Task

    return Task(
        s,
        lambda outputs: pooled_network(
            backbone(s.backbone, s.frozen_stages, s.batch_statistics),
            s.frame_size,
            {output.key: output.units for output in outputs},
            s.dropout,
        ),
    )


def segmenter(s: SegmenterSettings) -> "Task":
    from fundus_tf.models.any_outputs import dense_network
    from fundus_tf.models.backbones import backbone
    from fundus_tf.training.task import Task

    return Task(
        s,
        lambda outputs: dense_network(
            backbone(s.backbone, s.frozen_stages, s.batch_statistics, returned=slice(None)),
            s.frame_size,
            {output.key: output.units for output in outputs},
            s.width,
        ),
    )


CLASSIFIER = replace(ClassifierSettings(**GRADING), enhancement="sharpened")
BEST_CLASSIFIER = replace(CLASSIFIER, frame_size=448, steps=1500, validations=6, test_flips=True)
SEGMENTER = SegmenterSettings(
    frame_size=512,
    enhancement="sharpened",
    frozen_stages=0,
    steps=500,
    validations=4,
    batch_size=2,
    learning_rate=0.01,
    backbone_rate=0.03,
    weight_decay=0.02,
    zoom=1.15,
    colour=0.2,
)
BEST_SEGMENTER = replace(SEGMENTER, frame_size=768, steps=3000, validations=6, test_flips=True)

RECIPES = [
    Recipe(
        "classifier",
        "Your own classes, findings and numbers, on a pretrained backbone",
        "pooled heads on a pretrained backbone",
        (),
        named(smoke(CLASSIFIER), CLASSIFIER, BEST_CLASSIFIER, BEST_CLASSIFIER),
        classifier,
    ),
    Recipe(
        "segmenter",
        "Your own masks and points, on a pretrained backbone",
        "U-Net (Ronneberger et al., 2015) on a pretrained backbone",
        (),
        named(smoke(SEGMENTER), SEGMENTER, BEST_SEGMENTER, BEST_SEGMENTER),
        segmenter,
    ),
]
