import json

import keras
import numpy as np
import pytest
from drawings import draw_fundus
from sklearn.metrics import roc_auc_score

from fundus_tf import FundusError, layers
from fundus_tf.models import backbones
from fundus_tf.models.ammf import ammf
from fundus_tf.models.fgmas import fgmas
from fundus_tf.models.melcnet import melcnet
from fundus_tf.models.plain import stock_classifier
from fundus_tf.models.rcar_unet import VARIANTS, rcar_unet
from fundus_tf.models.resnest import resnest50
from fundus_tf.training.recipe import builtin_recipes
from fundus_tf.training.settings import VesselSettings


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
    distinct = {
        s: r.task for r in recipes for s in r.presets.values() if isinstance(s, VesselSettings)
    }
    for settings, build in distinct.items():
        assert build(settings).training_model.output_shape[1:3] == (settings.patch_size,) * 2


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

    keras.utils.set_random_seed(0)
    built = build(backbones.backbone("tiny"))
    # AMMF's modules start switched off, which stops all gradients into them for one step.
    for weight in built.network.trainable_weights:
        weight.assign_add(keras.random.normal(weight.shape, stddev=0.05))
    image, target = keras.Input((64, 64, 3)), keras.Input((5,))
    outputs = built.network(image)
    main = layers.ClassLoss()([outputs["logits"], target])
    model = keras.Model([image, target], [main, *built.other_losses(outputs, target)])
    images = np.stack([draw_fundus(seed, (64, 64), 30)[0] for seed in range(5)]).astype("float32")
    with tf.GradientTape() as tape:
        model([images, np.eye(5)], training=True)
        loss = sum(model.losses)
    weights = built.network.trainable_weights
    gradients = dict(zip((w.path for w in weights), tape.gradient(loss, weights), strict=True))
    assert [path for path, x in gradients.items() if not 0 < np.abs(x).max() < np.inf] == []


def test_timm_weights_give_timms_arithmetic(tmp_path):
    """A ResNet-18 in timm's files, against its forward pass as written out here."""
    import tensorflow as tf
    from safetensors.numpy import save_file

    random, stored = np.random.default_rng(0), {}

    def convolve(x, conv, norm, filters, size, stride=1):
        shape = (filters, x.shape[-1], size, size)  # PyTorch's order.
        kernel = stored[f"{conv}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        names = ("weight", "bias", "running_mean", "running_var")
        gamma, beta, mean, variance = values = random.uniform(0.5, 1.5, (4, filters))
        stored.update({f"{norm}.{name}": x for name, x in zip(names, values, strict=True)})
        padded = np.pad(x, [(0, 0), *[(size // 2, size // 2)] * 2, (0, 0)])
        y = tf.nn.conv2d(padded, kernel.transpose(2, 3, 1, 0), stride, "VALID").numpy()
        return (y - mean) / np.sqrt(variance + 1e-5) * gamma + beta

    image = random.uniform(0, 255, (1, 64, 64, 3))
    x = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    x = convolve(x, "conv1", "bn1", 64, 7, 2).clip(0)
    x = tf.nn.max_pool2d(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), 3, 2, "VALID").numpy()
    stages = []
    for stage, filters in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1
            y = convolve(x, f"{name}.conv1", f"{name}.bn1", filters, 3, stride).clip(0)
            y = convolve(y, f"{name}.conv2", f"{name}.bn2", filters, 3)
            if stride > 1:
                x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, 2)
            x = (x + y).clip(0)
        stages.append(x)

    arrays = {name: np.ascontiguousarray(x, "float32") for name, x in stored.items()}
    save_file(arrays, tmp_path / "model.safetensors")
    scaling = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    scaling |= {"input_size": [3, 224, 224], "interpolation": "bicubic"}
    config = {"architecture": "resnet18", "num_classes": 1000, "pretrained_cfg": scaling}
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = backbones.backbone(str(tmp_path))(image.astype("float32"))
    for ours, expected in zip(found, stages[1:], strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-3 * expected.max())
