import keras
import numpy as np
import pytest
from drawings import draw_fundus
from sklearn.metrics import roc_auc_score

from fundus_tf import FundusError
from fundus_tf.models import backbones
from fundus_tf.models.ammf import ammf
from fundus_tf.models.fgmas import fgmas
from fundus_tf.models.melcnet import melcnet
from fundus_tf.models.plain import stock_classifier
from fundus_tf.models.rcar_unet import VARIANTS, rcar_unet
from fundus_tf.models.resnest import resnest50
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


def test_every_recipe_has_four_presets_and_those_for_vessels_build():
    recipes = builtin_recipes().values()
    assert all(list(recipe.presets) == ["smoke", "quick", "best", "paper"] for recipe in recipes)
    distinct = {s: r.task for r in recipes for s in r.presets.values() if s.target == "vessels"}
    for settings, build in distinct.items():
        side = settings.frame_size
        assert build(settings).final_model.output_shape == (None, side, side, 1)


def trainable(model):
    return sum(np.prod(weight.shape) for weight in model.trainable_weights)


def multiply_accumulates(model):
    kernels = [layer for layer in model.layers if hasattr(layer, "kernel")]
    return sum(np.prod(x.kernel.shape) * np.prod(x.output.shape[1:-1]) for x in kernels)


def test_melcnet_has_the_papers_size():
    network = melcnet(448, 5).network
    assert trainable(network) == 7_763_087
    assert multiply_accumulates(network) == pytest.approx(1.18e9, rel=0.02)


def test_without_its_additions_melcnet_is_pp_lcnet():
    network = melcnet(224, 5, second_stem=False, inception=False, two_path=False).network
    assert trainable(network) == 7_742_965
    assert multiply_accumulates(network) == pytest.approx(893e6, rel=0.02)


def test_resnest_has_timms_size_and_refuses_other_weights(tmp_path):
    from safetensors.numpy import save_file

    assert trainable(resnest50()) == 25_434_240
    save_file({"conv1.0.weight": np.zeros((1, 1, 1, 1), "float32")}, tmp_path / "other.safetensors")
    with pytest.raises(FundusError, match="cannot be loaded"):
        backbones.backbone(str(tmp_path / "other.safetensors"))


def test_frozen_stages_stay_out_of_training():
    counts = [len(backbones.backbone("tiny", stages).trainable_weights) for stages in (0, 2, 5)]
    assert counts == [15, 9, 0]


@pytest.mark.parametrize(
    "build",
    [
        lambda body: fgmas(body, 64, 5, crop_size=32, maps=5, attention_width=8),
        lambda body: fgmas(body, 64, 5, crop_size=32, regions=1, random_crops=True),
        lambda body: fgmas(body, 64, 5, regions=0),
        lambda body: ammf(body, 64, 5, width=4, msfb=False),
        lambda body: ammf(body, 64, 5, width=4, gffm=False),
        lambda body: ammf(body, 64, 5, msfb=False, gffm=False),
        lambda body: stock_classifier("mobilenet-v3", 64, 5, 0.2),
    ],
)
def test_in_each_ablation_every_weight_gets_a_gradient(build):
    import tensorflow as tf

    built = build(backbones.backbone("tiny"))
    image, target = keras.Input((64, 64, 3)), keras.Input((5,))
    outputs = built.network(image)
    model = keras.Model([image, target], [outputs["logits"], *built.other_losses(outputs, target)])
    images = np.stack([draw_fundus(seed, (64, 64), 30)[0] for seed in range(2)]).astype("float32")
    with tf.GradientTape() as tape:
        logits = keras.tree.flatten(model([images, np.eye(5)[:2]], training=True))[0]
        loss = sum(model.losses, tf.reduce_sum(logits))
    assert logits.shape == (2, 5)
    assert all(np.isfinite(g).all() for g in tape.gradient(loss, model.trainable_weights))
