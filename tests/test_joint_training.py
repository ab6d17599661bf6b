import json

import cv2
import numpy as np
import pytest
from drawings import draw_graded, draw_odir, sample_photograph
from scipy.special import softmax
from sklearn.metrics import log_loss

import fundus_tf
from fundus_tf import layers
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.files import read_csv
from fundus_tf.models.multi_head import network_of
from fundus_tf.outputs.base import Fitting
from fundus_tf.outputs.calibration import referral_threshold
from fundus_tf.outputs.classes import Classes
from fundus_tf.outputs.discovery import read_labelled
from fundus_tf.recipes.screening.partial_labels import possible_classes
from fundus_tf.training.recipe import find_recipe

RANDOM = np.random.default_rng(0)


def loss_of(layer, *inputs):
    layer(list(map(np.float32, inputs)))
    return float(layer.losses[0])


def test_a_partial_loss_is_the_log_of_what_remains_possible():
    logits, labels = RANDOM.normal(size=(6, 4)), [0, 1, 2, 3, 3, 1]
    exact, p = np.eye(4)[labels], softmax(logits, 1)
    assert loss_of(layers.ClassLoss(), logits, exact) == pytest.approx(log_loss(labels, p), 1e-5)
    far = np.square(np.cumsum(p - exact, axis=1)).sum(axis=1).mean()
    ordered = loss_of(layers.ClassLoss(ordinal=2.0), logits, exact)
    assert ordered == pytest.approx(log_loss(labels, p) + 2 * far, 1e-5)
    middle = np.tile([0, 1, 1, 0], (6, 1))
    expected = np.mean(-np.log(p[:, 1] + p[:, 2]) + p[:, 0] ** 2 + p[:, 3] ** 2)
    assert loss_of(layers.ClassLoss(ordinal=1.0), logits, middle) == pytest.approx(expected, 1e-5)
    unlabelled = loss_of(layers.ClassLoss(ordinal=1.0), logits, np.ones((6, 4)))
    assert unlabelled == pytest.approx(0, abs=1e-6)


def test_what_one_label_says_of_the_other_questions():
    def possible(notes=(), **labels):
        return possible_classes(Sample("set", "a", None, "", "", labels=labels, notes=dict(notes)))

    assert possible(dr="3") == {"dr": ("3",), "disease": ("dr",), "readable": ("good",)}
    assert possible(dr="0")["disease"] == ("normal", "glaucoma", "cataract", "amd")
    assert "readable" not in possible(disease="cataract")
    assert "readable" not in possible({"clarity": "6"}, quality="poor")
    assert possible({"clarity": "1"}, quality="poor")["readable"] == ("poor",)


@pytest.mark.parametrize("count", [1, 7, 20, 21, 100])
def test_the_referral_threshold_reaches_its_sensitivity_and_little_more(count):
    scores = RANDOM.random(count)
    referred = np.mean(scores >= referral_threshold(scores, 0.95))
    assert 0.95 <= referred <= 0.95 + 1 / count + 0.011


@pytest.mark.parametrize(("patients", "stored"), [(19, None), (20, 0.95)])
def test_a_threshold_needs_enough_referable_patients(patients, stored):
    eyes = [
        Sample("set", "", None, str(n // 2), "", labels={"dr": "3"}) for n in range(2 * patients)
    ]
    logits = RANDOM.normal(size=(len(eyes), 5))
    output, _ = Classes("dr", tuple("01234")).fitted(logits, eyes, Fitting(sensitivity=0.95))
    assert output.referral_sensitivity == stored
    assert (output.referral_threshold is None) == (stored is None)


def test_one_run_learns_three_heads_that_each_stand_alone(cli, deepdrid, tmp_path):
    odir, run = draw_odir(tmp_path / "odir"), tmp_path / "run"
    call = ("train", "screening", "--preset", "smoke", "--out", run, "--data", deepdrid)
    assert "disease labels" in cli(*call).stderr
    assert cli(*call, "--data", odir, "--set", "steps=300").exit_code == 0
    for head, figure in (("quality", "roc_auc"), ("dr", "referable_auc"), ("disease", "roc_auc")):
        report = json.loads((run / head / "evaluation/metrics.json").read_text())
        assert report["metrics"][figure]["value"] > 0.8
    tested = {row["patient"] for row in read_csv(run / "splits.csv") if row["split"] == "test"}
    assert {"1", "301"} <= tested

    grader = fundus_tf.load(run / "dr")
    assert list(grader.predict(draw_graded(1, 2))[0].probabilities) == list("01234")
    (whole,) = fundus_tf.load(run).predict(draw_graded(1, 2))
    assert whole.answers.keys() == {"quality", "dr", "disease", "fundus"}
    assert whole.p_referable == pytest.approx(grader.predict(draw_graded(1, 2))[0].p_referable)

    # `init` finds each trained weight again, inside the network that has the regressions.
    recipe = find_recipe("screening")
    task = recipe.task(recipe.settings("smoke", {"init": str(run / "dr")}))
    outputs, samples = read_labelled(
        task.settings.outputs((), None), [deepdrid, odir], (), LabelOptions()
    )
    task.prepare(samples, samples, outputs)
    frames = RANDOM.uniform(0, 255, (2, 64, 64, 3))
    trained = network_of(grader.model)(frames)
    for name in ("logits_dr", "logits_disease"):
        np.testing.assert_allclose(task.network(frames)[name], trained[name], atol=1e-5)


def test_the_bundled_quality_is_explained_by_what_gives_its_answer():
    predictor = fundus_tf.load("quality")
    model, frames = predictor.model, np.float32(sample_photograph(448))[None]
    logits = network_of(model)(model.get_layer("enhancement")(frames))["logits_quality"]
    np.testing.assert_allclose(model.layers[-2](logits), model(frames), atol=1e-5)
    half_blurred = sample_photograph().copy()
    half_blurred[:, :350] = cv2.GaussianBlur(half_blurred, (0, 0), 9)[:, :350]
    (result,) = predictor.predict(half_blurred, explain=True)
    heat = result.explanation.heat_map()
    assert (result.label, heat[:, :350].mean() > 1.5 * heat[:, 350:].mean()) == ("poor", True)
