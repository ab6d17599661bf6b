"""`classifier` and `segmenter` learn every kind of output, and every interface gives them."""

import json

import cv2
import numpy as np
import pytest
from drawings import dice, draw_fundus, save
from PIL import Image
from stand_in_server import StandIn

import fundus_tf
from fundus_tf.files import read_csv


def draw_patient(number):
    """Older eyes are darker, smokers' have a pale middle, and each finding has its own spots."""
    random = np.random.default_rng(number)
    pixels, _, inside = draw_fundus(number)
    age, (exudates, bleeds, smokes) = random.integers(30, 80), random.random(3) < 0.5
    pixels = (pixels * (1.3 - age / 100)).astype("uint8")
    for has, colour in ((exudates, (250, 230, 0)), (bleeds, (60, 5, 5))):
        for x, y in random.integers(45, 120, (10 * has, 2)).tolist():
            cv2.circle(pixels, (x, y), 6, colour, -1)
    if smokes:
        cv2.circle(pixels, (88, 80), 17, (220, 150, 190), -1)
    cells = ["smoker" if smokes else "non-smoker", int(exudates), int(bleeds), age]
    return pixels * inside[..., None], cells


def draw_anatomy(number):
    """A pale disc with a bluer cup, and a dark fovea."""
    random = np.random.default_rng(number)
    pixels, angle = draw_fundus(number)[0], random.uniform(0, 2 * np.pi)
    away = np.array([np.cos(angle), np.sin(angle)])
    disc, fovea = (np.rint((88, 80) + away * far).astype(int).tolist() for far in (38, -25))
    indexed = np.zeros(pixels.shape[:2], "uint8")
    for value, radius, colour in ((1, 22, (250, 220, 90)), (2, 11, (250, 250, 250))):
        cv2.circle(pixels, disc, radius, colour, -1)
        cv2.circle(indexed, disc, radius, value, -1)
    cv2.circle(pixels, fovea, 7, (50, 20, 20), -1)
    return pixels, indexed, fovea


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    data, lines = tmp_path_factory.mktemp("clinic"), ["image,label,exudates,bleeds,Age (years)"]
    for number in range(100):
        pixels, cells = draw_patient(number)
        if number % 7 < 4:
            cells[number % 7] = ""
        lines.append(",".join(map(str, [save(data / f"{number}.png", pixels).name, *cells])))
    (data / "labels.csv").write_text("\n".join(lines))
    changes = {"steps": 400, "colour": 0, "enhancement": "none"}
    out = tmp_path_factory.mktemp("runs") / "classifier"
    return fundus_tf.train("classifier", data, preset="smoke", settings=changes, out=out), data


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    data, lines = tmp_path_factory.mktemp("clinic"), ["image,fovea_x,fovea_y"]
    for number in range(30):
        pixels, indexed, (x, y) = draw_anatomy(number)
        save(data / f"images/{number}.png", pixels)
        if number % 6 != 1:
            save(data / f"masks/{number}.png", indexed)
        lines.append(f"{number}.png,{x},{y}" if number % 6 else f"{number}.png,,")
    (data / "points.csv").write_text("\n".join(lines))
    options = {
        "settings": {"steps": 200, "test_flips": True},
        "relabel": {1: "disc", 2: "disc+cup"},
    }
    out = tmp_path_factory.mktemp("runs") / "segmenter"
    return fundus_tf.train("segmenter", data, preset="smoke", out=out, **options), data


def figures_of(run):
    return json.loads((run / "evaluation/metrics.json").read_text())["metrics"]


def test_the_classifier_learns_classes_findings_and_a_number_at_once(classifier, cli, tmp_path):
    run, data = classifier
    figures = figures_of(run)
    for name in ("roc_auc", "roc_auc_exudates", "roc_auc_bleeds"):
        assert figures[name]["value"] > 0.9
    assert figures["r2"]["value"] > 0.6
    assert figures["mae"]["ci95"][0] < figures["mae"]["value"] < 7
    plots = {path.name for path in run.glob("evaluation/*/*.png")}
    assert plots == {"roc.png", "confusion.png", "reliability.png", "scatter.png"}

    pixels, (label, exudates, bleeds, age) = draw_patient(1000)
    options = ("--weights", run, "--out", tmp_path, "--explain")
    for _ in range(2):  # Its own table may be written over, whatever its columns are called.
        assert cli("predict", save(tmp_path / "new/eye.png", pixels), *options).exit_code == 0
    (row,) = read_csv(tmp_path / "predictions.csv")
    assert row["label"] == label
    assert [round(float(row[f"p_{x}"])) for x in ("exudates", "bleeds")] == [exudates, bleeds]
    assert float(row["Age (years)"]) == pytest.approx(age, abs=12)
    assert (tmp_path / row["heatmap"]).exists()

    report = fundus_tf.evaluate(run, data, labels=["age (years)"])
    assert report["metrics"]["mae"]["value"] == pytest.approx(figures["mae"]["value"], 1e-3)
    assert "roc_auc" not in report["metrics"]


def test_the_segmenter_learns_overlapping_masks_and_a_point_at_once(segmenter, cli, tmp_path):
    run, _ = segmenter
    figures = figures_of(run)
    assert (
        min(figures[f"{x}_{y}"]["value"] for x in ("f1", "pr_auc") for y in ("disc", "cup")) > 0.85
    )
    assert figures["distance_fovea"]["value"] < 3

    pixels, indexed, fovea = draw_anatomy(1000)
    options = ("--weights", run, "--out", tmp_path, "--probability")
    assert cli("predict", save(tmp_path / "new/eye.png", pixels), *options).exit_code == 0
    (row,) = read_csv(tmp_path / "predictions.csv")
    assert list(row)[3:] == [
        *("mask_disc", "mask_cup", "fovea_x", "fovea_y", "overlay"),
        *("probability_disc", "probability_cup"),
    ]
    for value, name in enumerate(("disc", "cup"), 1):
        assert dice(np.asarray(Image.open(tmp_path / row[f"mask_{name}"])), indexed >= value) > 0.85
    assert [float(row["fovea_x"]), float(row["fovea_y"])] == pytest.approx(fovea, abs=3)

    without = cv2.circle(pixels, fovea, 9, pixels[fovea[1], fovea[0] + 12].tolist(), -1)
    assert fundus_tf.load(run).predict(without)[0].points == {"fovea": None}


@pytest.mark.parametrize("recipe", ["classifier", "segmenter"])
def test_check_evaluate_compare_and_a_server_take_every_kind(
    recipe, request, cli, tmp_path, monkeypatch
):
    run, data = request.getfixturevalue(recipe)
    kinds = {"classifier": {"classes", "findings", "number"}, "segmenter": {"masks", "point"}}
    assert set(fundus_tf.check(data)["outputs"].values()) == kinds[recipe]

    scored = cli(
        "evaluate", "--weights", run / "saved_model", "--data", data, "--out", tmp_path / "e"
    )
    assert scored.exit_code == 0
    _, again = fundus_tf.compare([run, tmp_path / "e"], out=tmp_path / "compared")
    assert again.differences.keys() == figures_of(run).keys()
    assert max(abs(x["value"] or 0) for x in again.differences.values()) < 1e-3

    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    server, photograph = (
        StandIn(run),
        next(data.glob("**/3.png" if recipe == "classifier" else "images/3.png")),
    )
    try:
        served = [
            fundus_tf.connect(url, "saved_model", probability=True).predict(photograph)[0]
            for url in server.urls.values()
        ]
    finally:
        server.stop()
    (local,) = fundus_tf.load(run).predict(photograph)
    for result in served:
        assert result.answers.keys() == local.answers.keys()
        for name, answer in result.answers.items():
            gap, overlap, is_changed = local.answers[name].difference(answer)
            assert (gap < 0.01, (overlap or 1) > 0.99, not is_changed) == (True, True, True)
