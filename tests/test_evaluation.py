import csv
import json
import shutil

import numpy as np
import pytest
from drawings import draw_chase, save
from sklearn.metrics import f1_score, roc_auc_score

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.images.masks import read_mask


@pytest.mark.parametrize(("observer", "folder"), [(1, "1st_manual"), (2, "2nd_manual")])
def test_figures_are_those_of_the_predicted_masks(run, drive, cli, observer, folder):
    result = cli("evaluate", "--weights", run, "--data", drive, "--observer", observer, "--json")
    report = json.loads(result.stdout)
    predictions = fundus_tf.load(run).predict(drive / "test/images")
    inside, true = (
        np.stack([read_mask(path) for path in sorted((drive / "test" / name).iterdir())])
        for name in ("mask", folder)
    )
    masks = np.stack([prediction.mask for prediction in predictions])
    probabilities = np.stack([prediction.probability for prediction in predictions])
    assert report["n"] == 3
    assert report["metrics"]["f1"]["value"] == pytest.approx(f1_score(true[inside], masks[inside]))
    assert report["metrics"]["roc_auc"]["value"] == pytest.approx(
        roc_auc_score(true[inside], probabilities[inside]), abs=2e-4
    )


def test_a_missing_observer_is_an_error(run, drive):
    with pytest.raises(FundusError, match="no labels by observer 3"):
        fundus_tf.evaluate(run, drive, observer=3)


def test_scoring_training_images_comes_with_a_warning(run, drive, capsys):
    assert fundus_tf.evaluate(run, drive, split="all")["n"] == 8
    assert "trained on 4 of these" in capsys.readouterr().err


def test_only_an_evaluation_outside_a_run_is_replaced(run, drive, tmp_path):
    with pytest.raises(FundusError, match="a run's own"):
        fundus_tf.evaluate(run, drive, out=run / "evaluation")
    (tmp_path / "metrics.json").write_text("{}")
    with pytest.raises(FundusError, match=r"metrics\.json was edited or is not ours"):
        fundus_tf.evaluate(run, drive, out=tmp_path)
    for split, images in (("test", 3), ("validation", 1)):
        fundus_tf.evaluate(run, drive, split=split, out=tmp_path / "out")
        assert len(list((tmp_path / "out/errors").iterdir())) == images


def test_inverted_labels_are_named_and_not_scored(run, drive, tmp_path, capsys):
    label = shutil.copytree(drive, tmp_path / "data") / "test/1st_manual/01_manual1.gif"
    save(label, ~read_mask(label))
    report = fundus_tf.evaluate(run, tmp_path / "data")
    assert (report["n"], len(report["failed"])) == (2, 1)
    assert "light on a dark ground" in capsys.readouterr().err


def test_compare_pairs_its_differences(run, drive, tmp_path, cli):
    other = fundus_tf.evaluate("vessels", drive, out=tmp_path / "=other")
    first, second, again = fundus_tf.compare([run, tmp_path / "=other", run / "evaluation"])
    assert second.metrics == other["metrics"]
    gain = second.metrics["f1"]["value"] - first.metrics["f1"]["value"]
    assert second.differences["f1"]["value"] == pytest.approx(gain)
    # Unpaired, a run would seem to differ from itself.
    assert again.differences["f1"] == {"value": 0, "ci95": [0, 0]}

    printed = cli("compare", run, tmp_path / "=other", "--out", tmp_path / "table").stdout
    assert f"{gain:+.4f}" in printed
    assert (tmp_path / "table/comparison.md").read_text() == printed
    with (tmp_path / "table/comparison.csv").open() as file:
        row = list(csv.DictReader(file))[1]
    assert (row["run"], float(row["f1_difference"])) == ("'=other", pytest.approx(gain))
    assert (tmp_path / "table/roc.png").exists()


def test_compare_refuses_runs_on_other_images(run, tmp_path):
    assert fundus_tf.evaluate(run, draw_chase(tmp_path / "chase"), out=tmp_path / "other")["n"] == 2
    with pytest.raises(FundusError, match="cannot be paired"):
        fundus_tf.compare([run, tmp_path / "other"])
