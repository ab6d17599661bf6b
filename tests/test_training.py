import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import filelock
import numpy as np
import pytest
from drawings import draw_chase, draw_drive, draw_fundus, draw_stare, save

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.training.recipe import find_recipe


def smoke(data, out, recipe="rcar-drive", **settings):
    return fundus_tf.train(recipe, data, preset="smoke", settings=settings, out=out)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def report(run):
    return json.loads((run / "evaluation/metrics.json").read_text())


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_run_learns_and_writes_its_whole_folder(run):
    assert {path.name for path in run.glob("[!.]*")} == {
        *("recipe.json", "splits.csv", "history.csv", "model.keras"),
        *("evaluation", "saved_model", "tensorboard", "MODEL_CARD.md"),
    }
    assert {path.name for path in (run / "evaluation").iterdir()} == {
        *("metrics.json", "per_image.csv", "scores.npz"),
        *("roc.png", "precision_recall.png", "errors"),
    }
    assert (run / "saved_model/1/saved_model.pb").exists()
    splits = sorted(row["split"] for row in rows(run / "splits.csv"))
    assert splits == ["test"] * 3 + ["train"] * 4 + ["validation"]
    f1 = report(run)["metrics"]["f1"]
    assert 0.7 < f1["ci95"][0] <= f1["value"] <= f1["ci95"][1]
    assert f"{f1['value']:.4f}" in (run / "MODEL_CARD.md").read_text()


def test_the_saved_weights_are_the_best_validated_ones(run, drive):
    best = max(float(row["validation_pr_auc"]) for row in rows(run / "history.csv"))
    scored = fundus_tf.evaluate(run, drive, split="validation")
    assert scored["metrics"]["pr_auc"]["value"] == pytest.approx(best, abs=1e-4)


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(drive, tmp_path):
    settings = {"steps": 300, "validations": 10, "dropout": 0.1, "batch_norm": True}
    killed = tmp_path / "killed"
    command = [sys.executable, "-m", "fundus_tf", "train", "rcar-drive", "--preset", "smoke"]
    command += [f"--data={drive}", f"--out={killed}"]
    with subprocess.Popen(command + [f"--set={k}={v}" for k, v in settings.items()]) as process:
        while process.poll() is None and not (killed / "checkpoint.npz").exists():
            time.sleep(0.01)
        process.kill()
    assert (killed / "checkpoint.npz").exists()
    assert not (killed / "model.keras").exists()

    runs = [smoke(drive, out, **settings) for out in (killed, tmp_path / "unbroken")]
    for one, other in zip(*(fundus_tf.load(r).model.get_weights() for r in runs), strict=True):
        np.testing.assert_array_equal(one, other)
    resumed, unbroken = ([row["loss"] for row in rows(r / "history.csv")] for r in runs)
    assert resumed == unbroken


def test_a_finished_run_is_never_touched(run, drive, tmp_path):
    before = snapshot(run)
    assert smoke(drive, run) == run
    with pytest.raises(FundusError, match="seed was 0, now 1"):
        smoke(drive, run, seed=1)
    other = shutil.copytree(drive, tmp_path / "other")
    save(other / "training/1st_manual/21_manual1.gif", draw_fundus(0)[1])
    with pytest.raises(FundusError, match="the data differ"):
        smoke(other, run)
    assert snapshot(run) == before


def test_another_folder_is_not_taken_over(drive, tmp_path):
    (tmp_path / "model.keras").write_text("someone's own")
    with pytest.raises(FundusError, match="is not a run"):
        smoke(drive, tmp_path)


def test_two_processes_cannot_share_a_run(run, drive, tmp_path):
    unfinished = shutil.copytree(run, tmp_path / "run")
    (unfinished / "MODEL_CARD.md").unlink()
    with (
        filelock.FileLock(unfinished / ".lock"),
        pytest.raises(FundusError, match="Another process"),
    ):
        smoke(drive, unfinished)


def test_without_test_labels_it_reports_on_validation_and_says_so(tmp_path, cli):
    data, out = draw_drive(tmp_path / "data", test_labels=False), tmp_path / "run"
    result = cli("train", "rcar-drive", "--preset", "smoke", "--data", data, "--out", out)
    assert (report(out)["split"], report(out)["n"]) == ("validation", 1)
    assert "not the test set" in result.stdout
    assert "not the test set" in (out / "MODEL_CARD.md").read_text()
    with pytest.raises(FundusError, match="test split has no labels"):
        fundus_tf.evaluate(out, data, split="test")


def test_a_bad_test_label_stops_the_run_before_it_starts(drive, tmp_path):
    data = shutil.copytree(drive, tmp_path / "data")
    save(data / "test/1st_manual/01_manual1.gif", np.zeros((80, 90), bool))
    with pytest.raises(FundusError, match=r"01_manual1\.gif is 90 x 80.*01_test\.tif is 176 x 160"):
        smoke(data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_diverging_run_stops(drive, tmp_path):
    with pytest.raises(FundusError, match="lower learning_rate"):
        smoke(drive, tmp_path / "run", optimizer="sgd", learning_rate=1e30)


def test_cross_validation_pools_its_folds(cli, tmp_path):
    data = draw_stare(tmp_path / "data")
    run = smoke(data, tmp_path / "run", "rcar-stare", steps=2, validations=1)
    call = ("train", "rcar-stare", "--data", data, "--out", run, "--preset", "smoke")
    assert "over 4 folds" in cli(*call, "--set", "steps=2", "--set", "validations=1").stdout
    folds = [rows(run / f"fold-{n}/evaluation/per_image.csv") for n in range(1, 5)]
    assert rows(run / "evaluation/per_image.csv") == [row for fold in folds for row in fold]
    assert (report(run)["n"], report(run)["folds"]) == (8, 4)
    assert fundus_tf.evaluate(run / "fold-2", data) == report(run / "fold-2")
    with pytest.raises(FundusError, match="Name one fold"):
        fundus_tf.load(run)


def test_cross_validation_without_labels_leaves_no_folder(tmp_path):
    with pytest.raises(FundusError, match="labels-ah"):
        smoke(draw_stare(tmp_path / "data") / "stare-images", tmp_path / "run", "rcar-stare")
    assert not (tmp_path / "run").exists()


def test_the_manuals_recipe_trains_and_one_with_code_is_refused_at_once(drive, tmp_path):
    page = (Path(__file__).parents[1] / "docs/architecture.md").read_text()
    recipe = page.split("```python")[1].split("```")[0]
    (tmp_path / "mine.py").write_text(recipe)
    (tmp_path / "code.py").write_text(
        recipe.replace("(2, 1)(x)", "(2, 1)(keras.layers.Lambda(lambda t: t)(x))")
    )
    small = {"frame_size": 144, "patch_size": 24, "steps": 100, "validations": 1}
    with pytest.raises(FundusError, match="carries code"):
        fundus_tf.train(tmp_path / "code.py", drive, settings=small, out=tmp_path / "run")
    run = fundus_tf.train(tmp_path / "mine.py", drive, settings=small, out=tmp_path / "run")
    assert report(run)["metrics"]["roc_auc"]["value"] > 0.9


def test_a_users_recipe_trains_on_several_sets(drive, tmp_path):
    (tmp_path / "beside_recipe.py").write_text("from dataclasses import replace\n")
    (tmp_path / "own.py").write_text(
        "from beside_recipe import replace\n"
        "from fundus_tf.recipes import rcar_unet\n"
        "RECIPES = [replace(rcar_unet.RECIPES[0], name='own')]\n"
    )
    data = [drive, draw_chase(tmp_path / "chase")]
    changes = {"enhancement": "contrast", "degraded_copies": 1, "stride": 24, "test_flips": True}
    run = smoke(data, tmp_path / "run", tmp_path / "own.py", **changes)
    used = {(row["dataset"], row["split"]) for row in rows(run / "splits.csv")}
    assert len(used) == 6
    assert "fundus-tf train own.py" in (run / "MODEL_CARD.md").read_text()
    assert report(run)["metrics"]["f1"]["value"] > 0.7
    assert fundus_tf.evaluate(run / "saved_model", data)["metrics"]["f1"]["value"] == pytest.approx(
        report(run)["metrics"]["f1"]["value"], abs=1e-4
    )


def test_settings_parse_from_text():
    changes = {"widths": "[8, 16]", "batch_norm": "False", "stride": "none", "dice": "1e-1"}
    settings = find_recipe("rcar-drive").settings("quick", changes)
    assert (settings.widths, settings.batch_norm, settings.stride) == ((8, 16), False, None)
    assert settings.dice == 0.1
    for classes in ("0, b", '["0", "b"]', [0, "b"]):
        changes = {"classes": classes, "init": Path("a"), "ablation": "M1", "enhancement": "none"}
        settings = find_recipe("ammf-idrid").settings("quick", changes)
        assert [getattr(settings, name) for name in changes] == [("0", "b"), "a", "m1", "none"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"step": "5"}, "Did you mean steps"),
        ({"steps": "1.5"}, "steps=1.5: .* integer"),
        ({"steps": "0"}, "above 0"),
        ({"learning_rate": "nan"}, "finite number"),
        ({"network": "vgg"}, "should be 'rcar-unet'"),
        ({"patch_size": "33"}, "a multiple of 2"),
        ({"zoom": "0.5"}, "`zoom` must be at least 1"),
    ],
)
def test_wrong_settings_say_what_is_expected(drive, tmp_path, change, message):
    with pytest.raises(FundusError, match=message):
        smoke(drive, tmp_path / "run", **change)
    assert not (tmp_path / "run").exists()
