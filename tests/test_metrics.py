import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics

from fundus_tf.evaluation.intervals import bootstrap_weights, with_intervals
from fundus_tf.evaluation.tables import markdown_table
from fundus_tf.outputs import mask_scores
from fundus_tf.outputs.mask_labels import Truth
from fundus_tf.outputs.mask_scores import MaskScores


def random_images(seed, count=4):
    random = np.random.default_rng(seed)
    inside = random.random((count, 60, 50)) < 0.8
    vessels = (random.random(inside.shape) < random.uniform(0.05, 0.4)) & inside
    probability = expit(random.normal(vessels * 4 - 3, random.uniform(1, 3))).astype("float32")
    truths, names = list(map(Truth, vessels, inside)), np.arange(count).astype(str)
    counts = np.array([*map(mask_scores.counts, probability > 0.5, truths)])
    histograms = np.array([*map(mask_scores.histogram, probability, truths)])
    scores = MaskScores(names, names, names, counts[:, None], histograms[:, None])
    return scores, probability, vessels, inside


@pytest.mark.parametrize("seed", range(5))
def test_a_resample_has_scikit_learns_figures(seed):
    scores, *arrays = random_images(seed)
    weights = bootstrap_weights(scores.groups)[[seed]]
    probability, vessels, inside = (a.repeat(weights[0].astype(int), axis=0) for a in arrays)
    true, p = vessels[inside], probability[inside]
    expected = {
        "accuracy": metrics.accuracy_score(true, p > 0.5),
        "sensitivity": metrics.recall_score(true, p > 0.5),
        "specificity": metrics.recall_score(~true, p <= 0.5),
        "precision": metrics.precision_score(true, p > 0.5),
        "f1": metrics.f1_score(true, p > 0.5),
        "jaccard": metrics.jaccard_score(true, p > 0.5),
    }
    figures = scores.figures(weights)
    assert {name: figures[name][0] for name in expected} == pytest.approx(expected)
    assert figures["roc_auc"][0] == pytest.approx(metrics.roc_auc_score(true, p), abs=5e-5)
    assert figures["pr_auc"][0] == pytest.approx(metrics.average_precision_score(true, p), abs=1e-3)


def test_the_best_threshold_gives_the_best_f1():
    scores, probability, vessels, inside = random_images(0)
    threshold, f1 = mask_scores.best_threshold(scores.histograms.sum(axis=(0, 1)))
    true, p = vessels[inside], probability[inside]
    assert f1 == pytest.approx(metrics.f1_score(true, p > threshold))
    assert f1 >= max(metrics.f1_score(true, p > t) for t in np.arange(0.1, 1, 0.1)) - 1e-3


def test_cldice_by_hand():
    true, found = np.zeros((2, 9, 20), bool)
    true[4, 2:18] = True
    found[4, 2:10] = True
    figures = mask_scores.rates(mask_scores.counts(found, Truth(true, np.ones_like(true))))
    # All of the found centre line is on the vessel, and it covers half of the true one.
    assert figures["cldice"] == pytest.approx(2 * 1 * 0.5 / 1.5)


def test_a_patients_images_are_drawn_together():
    weights = bootstrap_weights(["a", "b", "a", "c"])
    assert weights[0].tolist() == [1, 1, 1, 1]
    assert (weights[:, 0] == weights[:, 2]).all()
    assert (weights[:, 1:].sum(axis=1) == 3).all()


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.random.default_rng(0).normal(size=400)
    weights = bootstrap_weights([str(index) for index in range(400)])
    figure = with_intervals({"mean": weights @ values / 400})["mean"]
    reach = 1.96 * values.std() / 20
    assert figure["ci95"] == pytest.approx(
        [values.mean() - reach, values.mean() + reach], abs=0.015
    )


def test_an_undefined_figure_is_none():
    assert with_intervals({"x": np.full(5, np.nan)}) == {"x": {"value": None, "ci95": [None, None]}}


def test_table_cells_stay_text():
    assert markdown_table([["a"], ["x|<b>\n[y]"]]).splitlines()[2] == r"| x\|\<b> \[y] |"
