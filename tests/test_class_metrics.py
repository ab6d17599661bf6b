import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import binomtest
from sklearn import metrics

from fundus_tf.evaluation.intervals import bootstrap_weights
from fundus_tf.evaluation.model_scores import ModelScores
from fundus_tf.evaluation.report import make_report, read_evaluation
from fundus_tf.evaluation.tables import report_text
from fundus_tf.outputs.calibration import calibrate
from fundus_tf.outputs.class_scores import ClassScores


def scores_of(labels, p, classes="01234", datasets=None):
    names = np.arange(len(labels)).astype(str)
    datasets = np.array(datasets or ["set"] * len(labels))
    return ClassScores(datasets, names, names, np.array(labels), np.array(p), np.array([*classes]))


@pytest.mark.parametrize("seed", range(5))
def test_every_figure_is_scikit_learns_in_every_resample(seed):
    random = np.random.default_rng(seed)
    truth = np.arange(150) % 5
    # Rounded, so that scores tie.
    p = softmax((np.eye(5)[truth] + random.normal(size=(150, 5))).round(), axis=1)
    weights, predicted = bootstrap_weights(np.arange(150) // 2, 3), p.argmax(1)
    found = scores_of(truth, p).figures(weights)
    for row, each in enumerate(weights):
        w = {"sample_weight": each}
        expected = {
            "accuracy": metrics.accuracy_score(truth, predicted, **w),
            "aca": metrics.balanced_accuracy_score(truth, predicted, **w),
            "macro_f1": metrics.f1_score(truth, predicted, average="macro", **w),
            "micro_f1": metrics.f1_score(truth, predicted, average="micro", **w),
            "roc_auc": metrics.roc_auc_score(truth, p, multi_class="ovr", **w),
            "qwk": metrics.cohen_kappa_score(truth, predicted, weights="quadratic", **w),
            "referable_auc": metrics.roc_auc_score(truth > 1, p[:, 2:].sum(1), **w),
            "referable_sensitivity": metrics.recall_score(truth > 1, predicted > 1, **w),
            "any_dr_specificity": metrics.recall_score(truth == 0, predicted == 0, **w),
            "precision_3": metrics.precision_score(truth == 3, predicted == 3, **w),
            "specificity_2": metrics.recall_score(truth != 2, predicted != 2, **w),
        }
        assert {name: found[name][row] for name in expected} == pytest.approx(expected)


def test_calibration_error_by_hand():
    p = [[0.95, 0.05], [0.05, 0.95], [0.35, 0.65], [0.65, 0.35]]
    figures = scores_of([0, 1, 1, 1], p, "01").figures(np.ones((1, 4)))
    assert figures["ece"][0] == pytest.approx((0.05 + 0.15) / 2)
    assert (figures["sensitivity"][0], figures["specificity"][0]) == pytest.approx((2 / 3, 1))


def test_calibration_undoes_overconfidence_and_a_shifted_prior():
    random = np.random.default_rng(0)
    true_logits = random.normal(size=(4000, 3)) * 2
    labels = (true_logits + random.gumbel(size=(4000, 3))).argmax(1)
    scale, offsets = calibrate((true_logits + np.array([1, 0, -1])) * 3, labels)
    np.testing.assert_allclose([scale, *offsets], [1 / 3, -1, 0, 1], atol=0.08)


def test_absent_classes_and_the_source_baseline_are_reported(tmp_path):
    p = np.eye(5)[[0, 2, 2, 2, 4]] * 0.5 + 0.1
    scores = scores_of([0, 0, 2, 2, 2], p, datasets=["one"] * 3 + ["$two$"] * 2)
    report = make_report(ModelScores({"dr": scores}), {"split": "test"}, tmp_path, {})
    assert report["absent_classes"] == ["1", "3", "4"]
    assert report["metrics"]["roc_auc_1"] == {"value": None, "ci95": [None, None]}
    assert report["metrics"]["aca"]["value"] == pytest.approx((1 / 2 + 2 / 3) / 2)
    assert report["source_only_accuracy"] == 4 / 5
    assert report["by_dataset"]["$two$"]["metrics"]["accuracy"]["value"] == 0.5
    assert "No image is of class 1 or 3 or 4" in report_text(report)
    assert read_evaluation(tmp_path)[0] == report


def metrics_of(labels, answers, classes="01234"):
    p = np.eye(len(classes))[answers] * 0.5 + 0.5 / len(classes)
    scores = ModelScores({"dr": scores_of(labels, p, classes)})
    return make_report(scores, {"split": "test"}, None, {})["metrics"]


def test_no_figure_is_surer_than_its_data():
    undefined = {"value": None, "ci95": [None, None]}
    assert metrics_of([0] * 7, [0, 1, 2, 0, 0, 0, 0])["qwk"] == undefined
    assert metrics_of([0, 1, 2, 0, 0, 4, 0], [0] * 7)["qwk"] == undefined
    many = metrics_of([0, 2] * 20, [0] * 40)["qwk"]
    assert many == {"value": pytest.approx(0), "ci95": [None, None]}
    assert metrics_of([0] * 30 + [2], [0, 2] * 15 + [2])["referable_auc"]["ci95"] == [None, None]


def test_all_right_gets_the_exact_binomial_interval():
    found = metrics_of([0] * 30 + [2] * 6, [0] * 30 + [2] * 6)
    for name, count in (("referable_sensitivity", 6), ("sensitivity_0", 30), ("accuracy", 36)):
        assert found[name]["ci95"] == pytest.approx(binomtest(count, count).proportion_ci())
    missed = metrics_of([0] * 30 + [1] * 6, [0] * 36, "01")["sensitivity"]
    assert missed["ci95"] == pytest.approx(binomtest(0, 6).proportion_ci())
