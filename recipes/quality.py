"""Image quality from a fine-tuned VGG19, a saliency map and an SVM (after Yu et al. 2017).

    make recipe-quality-deepdrid DATA=path/to/DeepDRiD

docs/results.md has each preset's time and figures.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fundus_tf.training.presets import named, smoke, steps_for
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.settings import QualitySettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


def task(s: QualitySettings) -> "Task":
    from fundus_tf.training.quality_task import QualityTask

    return QualityTask(s)


QUICK = QualitySettings(
    frame_size=224,
    frozen_stages=3,
    steps=200,
    validations=2,
    batch_size=16,
    learning_rate=1e-3,
    backbone_rate=0.15,
    weight_decay=0.05,
    rotation=10,
)
BEST = replace(QUICK, frame_size=320, frozen_stages=2, steps=400, test_flips=True)
SMOKE = smoke(QUICK, dropout=0.0)
PAPER = QualitySettings(
    backbone="timm/vgg19.tv_in1k",
    frame_size=224,
    validations=20,
    optimizer="momentum",
    learning_rate=1e-3,
    backbone_rate=0.1,
    schedule="constant",
)


def recipe(name: str, dataset: str, images: int, **changes: Any) -> Recipe:
    """`changes` suit the `quick` and `best` presets to the data."""
    paper = replace(PAPER, steps=steps_for(20, images, PAPER.batch_size))
    presets = named(SMOKE, replace(QUICK, **changes), replace(BEST, **changes), paper)
    summary = f"Image quality: a network, saliency and an SVM on {dataset}"
    citation = "network and saliency features with an SVM (after Yu et al., 2017)"
    return Recipe(name, summary, citation, (dataset,), presets, task)


RECIPES = [
    recipe("quality-deepdrid", "DeepDRiD", 1200),
    recipe("quality-eyeq", "EyeQ", 12_543, steps=1500, validation=0.1),
]
