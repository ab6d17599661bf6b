"""What the recipes' presets have in common."""

from dataclasses import replace
from typing import Any, TypeVar

from fundus_tf.training.settings import PretrainedSettings, Settings

Own = TypeVar("Own", bound=PretrainedSettings)

# Fine-tuning EfficientNet-B0 to grade retinopathy, within minutes on a CPU.
GRADING: dict[str, Any] = {
    "frame_size": 320,
    "enhancement": "masked",
    "frozen_stages": 2,
    "steps": 300,
    "validations": 3,
    "batch_size": 8,
    "learning_rate": 1e-3,
    "backbone_rate": 0.15,
    "weight_decay": 0.05,
    "balance": 0.5,
    "balance_sets": 0.5,
    "zoom": 1.15,
    "colour": 0.2,
    "ordinal": 1.0,
}


def named(*presets: Settings) -> dict[str, Settings]:
    return dict(zip(("smoke", "quick", "best", "paper"), presets, strict=True))


def smoke(settings: Own, **changes: Any) -> Own:
    """The same method on a tiny random backbone, for seconds."""
    return replace(
        settings,
        backbone="tiny",
        backbone_rate=1.0,
        frozen_stages=0,
        batch_statistics=True,
        frame_size=64,
        steps=100,
        validations=2,
        batch_size=8,
        learning_rate=0.01,
        **changes,
    )


def steps_for(epochs: int, images: int, batch_size: int) -> int:
    """A paper's epochs over a training set of which a fifth is held out for validation."""
    return round(epochs * images * 0.8 / batch_size)
