"""RCAR-UNet: vessel segmentation with rough channel attention (Sun et al. 2023).

    make recipe-rcar-drive DATA=path/to/DRIVE

docs/results.md has each preset's time and figures.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from fundus_tf.training.presets import named
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.settings import VesselSettings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class Settings(VesselSettings):
    network: Literal[
        "rcar-unet", "se-resunet", "rca-unet", "attention-unet", "unet", "segnet", "fcn"
    ] = "rcar-unet"
    widths: tuple[int, ...] = (32, 64, 128)
    batch_norm: bool = False
    dropout: float = 0.2
    ratio: int = 16
    ordered: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require(
            "widths", len(self.widths) > 1 and min(self.widths) > 0, "two or more widths above 0"
        )
        step = 2 ** (len(self.widths) - 1)
        for name in ("patch_size", "frame_size"):
            self.require(
                name, getattr(self, name) % step == 0, f"a multiple of {step} at this depth"
            )


def task(s: Settings) -> "Task":
    from fundus_tf.models.rcar_unet import rcar_unet
    from fundus_tf.training.vessel_task import VesselTask

    return VesselTask(
        s,
        lambda channels: rcar_unet(
            channels,
            s.widths,
            variant=s.network,
            batch_norm=s.batch_norm,
            dropout=s.dropout,
            ratio=s.ratio,
            ordered=s.ordered,
            window=s.patch_size,
        ),
    )


# A narrow network, one level deeper than the paper's, that Muon trains in minutes.
QUICK = Settings(
    widths=(16, 32, 48, 64),
    batch_norm=True,
    dropout=0.0,
    ratio=4,
    patch_size=64,
    batch_size=16,
    patches_per_image=2,
    steps=3000,
    optimizer="muon",
    learning_rate=0.01,
    weight_decay=0.05,
    warp=0.5,
    zoom=1.25,
    intensity=0.2,
    dice=0.5,
)
BEST = replace(
    QUICK,
    enhancement="contrast",
    # Without batch normalisation a step takes a quarter less time, which a long run uses better.
    batch_norm=False,
    learning_rate=0.004,
    weight_decay=0.1,
    steps=18_000,
    validation=0.1,
    test_flips=True,
)
SMOKE = replace(
    QUICK,
    frame_size=192,
    widths=(8, 8),
    batch_norm=False,
    patch_size=32,
    batch_size=8,
    steps=150,
    validations=2,
    learning_rate=0.02,
)


def paper(frame_size: int, training_images: int) -> Settings:
    """50 epochs of 9,500 patches an image, at about the set's own resolution."""
    return Settings(
        frame_size=frame_size,
        steps=50 * 9500 * training_images // 32,
        validations=50,
        optimizer="sgd",
        learning_rate=0.01,
        schedule="constant",
        flip=False,
        stride=5,
        threshold=0.5,
    )


def recipe(
    name: str, summary: str, datasets: tuple[str, ...], as_published: Settings, **changes: Any
) -> Recipe:
    """`changes` suit the `quick` and `best` presets to the data."""
    presets = named(SMOKE, replace(QUICK, **changes), replace(BEST, **changes), as_published)
    return Recipe(name, summary, "RCAR-UNet (Sun et al., 2023)", datasets, presets, task)


RECIPES = [
    recipe("rcar-drive", "Vessels: RCAR-UNet on DRIVE", ("DRIVE",), paper(544, 16)),
    recipe("rcar-stare", "Vessels: RCAR-UNet on STARE, in four folds", ("STARE",), paper(656, 12)),
    recipe("rcar-chase", "Vessels: RCAR-UNet on CHASE_DB1", ("CHASE_DB1",), paper(928, 16)),
    recipe(
        "rcar-hrf",
        "Vessels: RCAR-UNet on HRF",
        ("HRF",),
        paper(1024, 12),
        frame_size=1024,
        patches_per_image=4,
    ),
]
