"""Each classification method, from drawn photographs to a finished run."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from drawings import draw_graded, draw_odir, save
from PIL import Image

import fundus_tf
from fundus_tf import layers
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.splits import SplitRule, labelled
from fundus_tf.datasets.targets import CLASSES
from fundus_tf.description import Description
from fundus_tf.files import read_csv
from fundus_tf.outputs.classes import Classes
from fundus_tf.training.recipe import find_recipe
from fundus_tf.training.task import described


def report_of(run):
    return json.loads((run / "evaluation/metrics.json").read_text())


def value(run, name):
    return report_of(run)["metrics"][name]["value"]


def prepared(recipe, data, **changes):
    recipe = find_recipe(recipe)
    settings = recipe.settings("smoke", changes)
    samples = SplitRule(("DeepDRiD",)).apply(read_datasets([data], (), settings.target))
    task = recipe.task(settings)
    parts = (labelled(samples, split, 1, settings.target) for split in ("train", "validation"))
    task.prepare(*parts, [Classes(settings.target, CLASSES[settings.target])])
    return task


@pytest.fixture(scope="module")
def quality(deepdrid, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "quality"
    return fundus_tf.train("quality-deepdrid", deepdrid, preset="smoke", out=out)


def test_fgmas_learns_and_evaluate_repeats_its_figures(grader, deepdrid, cli):
    assert value(grader, "qwk") > 0.6
    assert value(grader, "referable_auc") > 0.85
    for weights in (grader, grader / "saved_model"):
        result = cli("evaluate", "--weights", weights, "--data", deepdrid, "--json")
        assert json.loads(result.stdout)["confusion"] == report_of(grader)["confusion"]
    written = {path.name for path in (grader / "evaluation").iterdir()}
    assert {"confusion.png", "roc.png", "reliability.png", "per_image.csv"} <= written


def test_ammf_learns_past_damaged_and_leaked_photographs(deepdrid, tmp_path, cli, grader):
    data = shutil.copytree(deepdrid, tmp_path / "data")
    (data / "train/1/1_l1.png").write_bytes(b"")
    (data / "val/301/301_l1.png").write_bytes(b"")
    Image.open(data / "val/302/302_l1.png").resize((220, 200)).save(data / "train/2/2_l1.png")
    run = tmp_path / "run"
    result = cli("train", "ammf-idrid", "--preset", "smoke", "--data", data, "--out", run)
    assert result.exit_code == 1
    assert value(run, "qwk") > 0.6
    splits = {row["name"]: row["split"] for row in read_csv(run / "splits.csv")}
    assert [splits[name] for name in ("1_l1", "2_l1", "2_r1", "302_l1")] == [
        *("unreadable", "leaked", "leaked", "test")
    ]
    assert (report_of(run)["n"], report_of(run)["failed"]) == (23, ["DeepDRiD/301_l1"])
    assert "different images" in cli("compare", grader, run).stderr


def test_melcnet_learns_from_its_own_teacher(tmp_path):
    changes = {"teacher": "own", "teacher_steps": 60, "steps": 150}
    data, out = draw_odir(tmp_path / "odir"), tmp_path / "run"
    run = fundus_tf.train("melcnet-odir", data, preset="smoke", settings=changes, out=out)
    assert value(run, "roc_auc") > 0.75
    assert report_of(run)["classes"] == ["normal", "dr", "glaucoma", "cataract", "amd"]
    assert (run / "first_stage/model.keras").exists()
    assert not (run / "first_stage/evaluation").exists()


def test_the_quality_method_learns_and_poor_is_positive(quality):
    assert value(quality, "roc_auc") > 0.9
    assert value(quality, "sensitivity") == value(quality, "sensitivity_poor")
    model = fundus_tf.load(quality)
    results = model.predict([draw_graded(999, 1), draw_graded(999, 1, blurred=True)])
    assert [result.label for result in results] == ["good", "poor"]


def test_a_fine_tuned_network_gets_another_svm_without_training(quality, deepdrid, tmp_path, cli):
    changes = {"features": "cnn", "init": str(quality), "steps": 0}
    run = fundus_tf.train("quality-eyeq", deepdrid, preset="smoke", settings=changes, out=tmp_path)
    before, after = (fundus_tf.load(r).model.get_layer("network") for r in (quality, run))
    for one, other in zip(*(n.get_layer("backbone").weights for n in (before, after)), strict=True):
        np.testing.assert_array_equal(one, other)
    assert [n.get_layer("svm_classes").vectors.shape[0] for n in (before, after)] == [32 + 1024, 32]
    table = cli("compare", quality, run, "--out", tmp_path / "compared").stdout
    assert all(heading in table for heading in ("Parameters", "Latency (ms)", "accuracy"))


def test_saliency_alone_needs_no_network(deepdrid):
    task = prepared("quality-deepdrid", deepdrid, features="saliency", backbone="no/such-model")
    assert task.settings.steps == 0
    assert task.final_network().get_layer("svm_classes").vectors.shape[0] == 1024


def test_init_keeps_the_body_and_renews_the_head_where_classes_differ(grader, deepdrid):
    source = fundus_tf.load(grader).model.get_layer("network")
    same = prepared("fgmas-idrid", deepdrid, init=str(grader)).network
    for one, other in zip(source.weights, same.weights, strict=True):
        np.testing.assert_array_equal(one, other)

    binary = prepared("fgmas-messidor", deepdrid, init=str(grader), head_only=True)
    other_method = prepared("ammf-idrid", deepdrid, init=str(grader))
    assert binary.network.get_layer("fused_classes").units == 2
    assert [tuple(w.shape)[-1] for w in binary.training_model.trainable_weights] == [2] * 8
    for task in (binary, other_method):
        copied = task.network.get_layer("backbone").get_weights()
        np.testing.assert_equal(copied, source.get_layer("backbone").get_weights())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("fgmas-messidor", "--set init=RUN"),
        ("ammf-idrid --set init=vessels", "of a classifier"),
        ("ammf-idrid --set head_only=true", "would stay random"),
        ("ammf-idrid --set steps=0", "steps must be above 0"),
        ("ammf-idrid --set backbone=./missing.safetensors", "cannot be loaded"),
        ("fgmas-idrid --set regions=99", "from 0 to maps"),
        ("melcnet-odir", "none for disease"),
        ("rcar-drive", "none for vessels"),
    ],
)
def test_a_wrong_call_leaves_no_run(cli, deepdrid, tmp_path, words, message):
    out = tmp_path / "run"
    result = cli(
        "train",
        *words.split(),
        "--preset",
        "quick" if "messidor" in words else "smoke",
        "--data",
        deepdrid,
        "--out",
        out,
    )
    assert (result.exit_code, out.exists()) == (2, False)
    assert message in result.stderr


def test_predict_writes_labels_probabilities_and_explanations(grader, quality, tmp_path, cli):
    colour = draw_graded(500, 4)
    photographs = [save(tmp_path / "a.png", colour), save(tmp_path / "grey.png", colour[..., 1])]
    result = cli("predict", *photographs, "--weights", grader, "--explain", "--out", tmp_path / "g")
    row, grey = read_csv(tmp_path / "g/predictions.csv")
    assert (result.exit_code, grey["status"], grey["label"]) == (1, "error", "")
    assert "needs colour" in grey["detail"]
    p = [float(row[f"p_{grade}"]) for grade in range(5)]
    assert (sum(p), row["label"]) == (pytest.approx(1, abs=1e-5), str(np.argmax(p)))
    assert Image.open(tmp_path / "g" / row["heatmap"]).size == (176, 160)
    boxes = np.array([box.split() for box in row["boxes"].split("|")], int)
    assert boxes.shape == (3, 4)
    assert (boxes >= 0).all() and (boxes[:, 2:] <= (176, 160)).all()

    cli("predict", photographs[0], "--weights", quality, "--explain", "--out", tmp_path / "q")
    (row,) = read_csv(tmp_path / "q/predictions.csv")
    assert all(
        (tmp_path / "q" / row[kind]).exists() for kind in ("heatmap", "saliency", "features")
    )
    for weights, message in (("vessels", "Only classifiers"), (grader / "saved_model", ".keras")):
        assert (
            message in cli("predict", "--weights", weights, "--explain", "--out", tmp_path).stderr
        )


def test_grad_cam_lands_on_what_decides_the_class(tmp_path):
    image = keras.Input((64, 64, 3))
    blue = keras.layers.AveragePooling2D(4)(keras.ops.relu(image[..., 2:] - 100))
    head = keras.layers.Dense(2, use_bias=False)
    logits = head(keras.layers.GlobalAveragePooling2D()(blue))
    head.set_weights([np.array([[0.0, 1.0]])])
    network = keras.Model(image, {"logits": logits, "maps": blue}, name="network")
    frames = keras.Input((64, 64, 3))
    logits = network(keras.layers.Identity(name="enhancement")(frames))["logits"]
    description = Description({}, 64).of(Classes("spot", ("no", "yes")))
    answer = described(layers.Calibrated(1.0, (0, 0))(logits), description)
    keras.Model(frames, answer).save(tmp_path / "spot.keras")

    pixels = draw_graded(0, 0)
    pixels[40:56, 52:68] = (230, 200, 200)
    (result,) = fundus_tf.load(tmp_path / "spot.keras").predict(pixels, explain=True)
    heat = result.explanation.heat_map()
    assert (result.label, heat.shape) == ("yes", (160, 176))
    np.testing.assert_allclose(np.argwhere(heat > 0.5).mean(axis=0), (48, 60), atol=3)


def test_the_manuals_classifier_recipe_learns(deepdrid, tmp_path):
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    (tmp_path / "small.py").write_text(page.split("```python")[2].split("```")[0])
    run = fundus_tf.train(tmp_path / "small.py", deepdrid, out=tmp_path / "run")
    assert value(run, "roc_auc") > 0.9
