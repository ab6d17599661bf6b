import keras
import numpy as np
import pytest
from drawings import draw_fundus
from sklearn.metrics import roc_auc_score

from fundus_tf.models.rcar_unet import VARIANTS, rcar_unet
from fundus_tf.training.recipe import builtin_recipes


@pytest.mark.parametrize(
    ("variant", "parameters"), [("rcar-unet", 488_306), ("rca-unet", 467_474), ("unet", 465_986)]
)
def test_sizes_match_the_arithmetic(variant, parameters):
    assert rcar_unet(variant=variant).count_params() == parameters


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_network_learns(variant):
    keras.utils.set_random_seed(0)
    drawn = [draw_fundus(seed, (64, 64), 60) for seed in range(5)]
    images = np.stack([(pixels[..., 1:2] - 90.0) / 20 for pixels, _, _ in drawn])
    labels = np.stack([vessels for _, vessels, _ in drawn]).astype("int32")
    network = rcar_unet(1, (8, 8), variant=variant, dropout=0.0, ratio=4)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    network.compile(keras.optimizers.Adam(0.01), loss)
    for _ in range(100):
        network.train_on_batch(images[:4], labels[:4])
    logits = network(images[4:]).numpy()
    assert roc_auc_score(labels[4].ravel(), np.diff(logits).ravel()) > 0.9


def test_every_preset_of_every_recipe_builds():
    recipes = builtin_recipes().values()
    assert all(list(recipe.presets) == ["smoke", "quick", "best", "paper"] for recipe in recipes)
    distinct = {settings: recipe.task for recipe in recipes for settings in recipe.presets.values()}
    for settings, build in distinct.items():
        side = settings.frame_size
        assert build(settings).final_model.output_shape == (None, side, side, 1)
