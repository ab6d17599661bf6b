"""A vessel model for cameras that it never saw. The `best` preset is the bundled `vessels`.

    make recipe-vessels-general PRESET=best DATA=path/to/CHASE_DB1:path/to/HRF

docs/vessels.md gives the reasons for these settings, and docs/results.md the time and figures.
"""

from dataclasses import replace

from fundus_tf.recipes import rcar_unet
from fundus_tf.training.presets import named
from fundus_tf.training.recipe import Recipe

QUICK = replace(
    rcar_unet.QUICK,
    # As accurate here as the residual network with attention, and faster.
    network="unet",
    enhancement="contrast",
    batch_norm=False,
    learning_rate=0.005,
    steps=4000,
    validation=0.12,
    degraded_copies=10,
    warp=0.4,
    zoom=1.15,
    intensity=0.3,
    widen=0.3,
    threshold=0.35,
)
BEST = replace(
    QUICK, steps=18_000, degraded_copies=20, patch_size=96, batch_size=8, patches_per_image=1
)

RECIPES = [
    Recipe(
        name="vessels-general",
        summary="Vessels: a small U-Net for any camera, on CHASE_DB1 and HRF",
        citation="U-Net (Ronneberger et al., 2015), trained on degraded copies of each photograph",
        datasets=("CHASE_DB1", "HRF"),
        presets=named(
            replace(rcar_unet.SMOKE, enhancement="contrast", degraded_copies=1),
            QUICK,
            BEST,
            rcar_unet.paper(frame_size=576, training_images=28),
        ),
        task=rcar_unet.task,
    )
]
