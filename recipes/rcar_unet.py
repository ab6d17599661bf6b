"""RCAR-UNet: vessel segmentation with rough channel attention (Sun et al. 2023).

    make recipe-rcar-drive DATA=path/to/DRIVE

docs/results.md has each preset's time and figures.
"""

from dataclasses import dataclass, replace
from typing import Literal

from fundus_tf.training.recipe import Recipe, Task
from fundus_tf.training.settings import VesselSettings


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
        self.require("dropout", 0 <= self.dropout < 1, "at least 0 and below 1")


def task(s: Settings) -> Task:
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


QUICK = Settings(
    widths=(16, 32, 48, 64),
    batch_norm=True,
    dropout=0.0,
    ratio=4,
    patch_size=64,
    batch_size=16,
    steps=3000,
    optimizer="muon",
    learning_rate=0.01,
    weight_decay=0.05,
    warp=0.5,
    zoom=1.25,
    intensity=0.2,
)
SMOKE = replace(
    QUICK, frame_size=128, widths=(8, 8), patch_size=32, batch_size=8, steps=20, validations=2
)
BEST = QUICK
PAPER = Settings()

RECIPES = [
    Recipe(
        "rcar-drive",
        "RCAR-UNet vessel segmentation on DRIVE",
        "Sun",
        ("DRIVE",),
        {"smoke": SMOKE, "quick": QUICK, "best": BEST, "paper": PAPER},
        task,
    ),
]
