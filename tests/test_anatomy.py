"""The anatomy recipe: its sets' readers, its layers, its examples, and that it learns."""

import json
from dataclasses import replace

import cv2
import keras
import numpy as np
import pytest
from drawings import dice, draw_anatomy, sample_photograph, save

import fundus_tf
from fundus_tf import FundusError, layers
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.sample import fingerprint
from fundus_tf.datasets.targets import AS_THEY_ARE
from fundus_tf.files import read_csv
from fundus_tf.inference.weights import locate
from fundus_tf.outputs import mask_scores
from fundus_tf.outputs.discovery import read_labelled
from fundus_tf.outputs.mask_labels import Truth
from fundus_tf.outputs.masks import Masks
from fundus_tf.recipes import anatomy
from fundus_tf.recipes.anatomy import teaching, views
from fundus_tf.recipes.anatomy.labels import graders_labels

OUTPUTS, SETS = anatomy.SMOKE.outputs([], AS_THEY_ARE), anatomy.RECIPES[0].datasets


def draw_drive_with_kinds(folder):
    for number in (1, 2, *range(21, 29)):
        half = "training" if number > 20 else "test"
        pixels, masks, _ = draw_anatomy(number)
        kinds = np.dstack([masks["artery"], np.zeros_like(masks["vein"]), masks["vein"]])
        kinds[:30] = kinds[:30].any(axis=-1, keepdims=True) & [False, True, False]
        save(folder / half / "images" / f"{number:02}_{half}.tif", pixels)
        save(folder / half / "1st_manual" / f"{number:02}_manual1.gif", kinds.any(axis=-1))
        save(folder / half / "av" / f"{number:02}_{half}.png", kinds)
    return folder


def draw_drishti(folder):
    for number in range(1, 13):
        half, name = "Test" if number > 9 else "Training", f"drishtiGS_{number:03}"
        pixels, masks, _ = draw_anatomy(100 + number)
        save(folder / half / "Images" / f"{name}.png", pixels)
        for mask, word in (("disc", "OD"), ("cup", "cup")):
            votes = masks[mask].astype("uint8") * 191
            votes[:5] = 128  # Two of the four experts are too few.
            save(folder / half / "GT" / name / "SoftMap" / f"{name}_{word}segSoftmap.png", votes)
    return folder


def draw_idrid(folder):
    for half, count in (("Training", 10), ("Testing", 3)):
        rows = ["Image No,X- Coordinate,Y - Coordinate,,"]
        for number in range(1, count + 1):
            pixels, _, (x, y) = draw_anatomy(1000 * count + number)
            save(folder / "B" / f"{half} Set" / f"IDRiD_{number:03}.png", pixels)
            rows.append(f"IDRiD_{number:03},{x:.0f},{y:.0f},,")
        (folder / f"IDRiD_Fovea_Center_{half} Set_Markups.csv").write_text("\r\n".join(rows))
    for number in (1, 55):
        pixels, masks, _ = draw_anatomy(500 + number)
        save(folder / "A" / f"IDRiD_{number:02}.png", pixels)
        save(folder / "A" / f"IDRiD_{number:02}_OD.tif", masks["disc"])
    return folder


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    drawers = (draw_drive_with_kinds, draw_drishti, draw_idrid)
    return [draw(tmp_path_factory.mktemp("set")) for draw in drawers]


@pytest.fixture(scope="module")
def trained(sets, tmp_path_factory):
    settings = {"first_stage_steps": 250, "steps": 100, "taught_per_set": 3, "validations": 1}
    out = tmp_path_factory.mktemp("runs") / "anatomy"
    return fundus_tf.train("anatomy", sets, preset="smoke", settings=settings, out=out)


def test_each_set_labels_its_own_outputs(sets):
    _, samples = read_labelled(OUTPUTS, sets, SETS, AS_THEY_ARE)
    found = {(s.dataset, s.split, *s.class_masks, *s.labels, *s.masks) for s in samples}
    assert found == {
        (dataset, split, *labels)
        for split in ("train", "test")
        for dataset, labels in (
            ("DRIVE", ("artery", "vein")),
            ("Drishti-GS", ("disc", "cup")),
            ("IDRiD", ("disc",)),
            ("IDRiD", ("fovea_x", "fovea_y")),
        )
    }
    drishti = next(s for s in samples if s.name == "drishtigs_001")
    disc = drishti.read_mask(drishti.class_masks["disc"], (160, 160))
    assert np.array_equal(disc, draw_anatomy(101)[1]["disc"])


def test_artery_and_vein_labels_change_no_vessel_run(sets):
    _, samples = read_labelled([Masks()], sets[:1], (), AS_THEY_ARE)
    bare = [replace(sample, class_masks={}) for sample in read_datasets(sets[:1])]
    assert fingerprint(samples) == fingerprint(bare)


def test_a_vessel_set_without_kinds_is_named_as_such(drive):
    with pytest.raises(FundusError, match="labels for vessels, but none for artery"):
        read_labelled(OUTPUTS, [drive], SETS, AS_THEY_ARE)


def test_layouts_that_could_be_anyones_are_published_sets_only_for_this_recipe(tmp_path):
    pixels, masks, _ = draw_anatomy()
    for name in ("N0001", "P0002", "P0003"):
        save(tmp_path / "JPEGImages" / f"{name}.jpg", pixels)
        save(tmp_path / "Annotations" / f"{name}.png", masks["disc"])
    (tmp_path / "val_list.txt").write_text("JPEGImages/P0002.jpg Annotations/P0002.png\n")
    (tmp_path / "test_list.txt").write_text("JPEGImages/P0003.jpg Annotations/P0003.png\n")
    found = read_datasets([tmp_path], SETS)
    assert [(s.dataset, s.split) for s in found] == [
        ("PaddleSeg-disc", split) for split in ("train", "validation", "test")
    ]
    assert {sample.dataset for sample in read_datasets([tmp_path])} == {"own"}


def test_pixels_of_unknown_kind_are_not_scored_and_still_teach_vessels(sets):
    (masks, fovea), samples = read_labelled(OUTPUTS, sets[:1], SETS, AS_THEY_ARE, True)
    labels = graders_labels(samples[0], masks, fovea, 160)
    vessel, artery, vein, known = np.moveaxis(labels.vessels.levels() > 127, -1, 0)
    assert vessel[:22].any() and not known[:22].any()
    assert dice(vessel[40:], artery[40:] | vein[40:]) > 0.98
    field = cached_frame(samples[0].image, 160).field
    truth, drawn = masks.truths(samples[0], field)[0], draw_anatomy(1)[1]
    assert not truth.inside[:30][drawn["vein"][:30]].any()
    assert truth.inside[30:][drawn["vein"][30:]].mean() > 0.95


def test_discs_and_cups_are_scored_image_by_image():
    def rows(count):
        return np.broadcast_to(np.arange(20)[:, None] < count, (20, 5))

    # The heights of the found and the true disc, then of the cups.
    cases = [((10, 10), (4, 5)), ((0, 20), (0, 12))]
    pairs = [[(rows(found), Truth(rows(true), rows(20))) for found, true in case] for case in cases]
    scores = mask_scores.MaskScores(
        *[np.array(["a", "b"])] * 3,
        counts=np.array([[mask_scores.counts(*pair) for pair in each] for each in pairs]),
        histograms=np.array(
            [[mask_scores.histogram(1.0 * x, y) for x, y in each] for each in pairs]
        ),
        heights=np.array([[mask_scores.heights(*pair) for pair in each] for each in pairs]),
        masks=np.array(["disc", "cup"]),
    )
    figures = scores.figures(np.ones((1, 2)))
    assert figures["image_f1_disc"] == pytest.approx(0.5)
    assert figures["image_f1_cup"] == pytest.approx(4 / 9)
    assert figures["cup_to_disc_error"] == pytest.approx((0.1 + 0.6) / 2)


def test_a_window_is_cut_as_opencv_would_and_pasted_back_in_place():
    frame = cv2.GaussianBlur(sample_photograph(128), (0, 0), 2).astype("float32")
    window = np.float32([[40 / 128, 72 / 128, 48 / 128]])
    part = frame[48:96, 16:64]
    for size, way in ((24, cv2.INTER_AREA), (48, cv2.INTER_NEAREST), (96, cv2.INTER_LINEAR)):
        cut = layers.CutWindow(size)([frame[None], window])
        expected = cv2.resize(part, (size, size), interpolation=way)
        assert np.abs(cut[0] - expected)[1:-1, 1:-1].mean() < 0.3
    pasted = np.array(layers.PasteWindow(128)([cut, window])[0])
    assert np.abs(pasted[49:95, 17:63] - part[1:-1, 1:-1]).max() < 2
    assert not pasted[:47].any() and not pasted[:, 65:].any()


def test_the_window_goes_round_the_highest_peak_and_ignores_another():
    y, x = (np.mgrid[:100, :100] + 0.5) / 100
    near, far = np.hypot(x - 0.3, y - 0.6), np.hypot(x - 0.8, y - 0.3)
    spots = np.float32(np.exp(-(near**2) / 0.002) + 0.95 * np.exp(-(far**2) / 0.002))
    centre = layers.SpotCentre()(layers.HighestPeak()(spots[None, ..., None]))
    discs = np.float32((near < 0.12) | (far < 0.1))[None, ..., None]
    window = keras.ops.convert_to_numpy(layers.WindowRound(2.0)([discs, centre]))
    assert window[0] == pytest.approx([0.3, 0.6, 0.48], abs=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_a_view_moves_points_as_it_moves_maps(seed):
    random = np.random.default_rng(seed)
    point, (y, x) = random.uniform(0.4, 0.6, 2), (np.mgrid[:256, :256] + 0.5) / 256
    blob = np.float32(np.exp(-((x - point[0]) ** 2 + (y - point[1]) ** 2) / 0.001))
    view = views.View.turned(random.uniform(0.45, 0.55, 2), random.uniform(0.6, 1), 0, random)
    moments = cv2.moments(view.of(blob, 64)[..., 0])
    found = (np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5) / 64
    assert found == pytest.approx(view.place(point), abs=0.001)


def test_a_teachers_vessel_keeps_its_kind_through_a_doubtful_stretch():
    vessels, lead = np.zeros((40, 100), bool), np.full((40, 100), 3.0)
    vessels[8:12] = vessels[28:32] = True
    lead[20:], lead[:20, 40:50] = -2, -2
    kept = teaching.kept_along_segments(lead, vessels)
    assert (kept[8:12] > 0).all() and (kept[28:32] < 0).all()


def test_the_recipe_learns_every_output_from_sets_that_each_label_some(trained):
    figures = json.loads((trained / "evaluation/metrics.json").read_text())["metrics"]
    assert min(figures[f"f1_{name}"]["value"] for name in ("artery", "vein", "disc", "cup")) > 0.6
    assert figures["distance_fovea"]["value"] < 8
    assert (trained / "first_stage/model.keras").exists() and (trained / "saved_model/1").exists()


def test_only_an_anatomy_model_can_be_started_from(sets, tmp_path):
    with pytest.raises(FundusError, match="of this recipe and preset"):
        fundus_tf.train("anatomy", sets, preset="smoke", settings={"init": "vessels"}, out=tmp_path)


def test_the_bundled_model_is_small_and_finds_the_samples_parts(cli, tmp_path):
    assert locate("anatomy").stat().st_size < 15e6
    assert cli("predict", "--weights", "anatomy", "--out", tmp_path).exit_code == 0
    (row,) = read_csv(tmp_path / "predictions.csv")
    artery, vein, disc, cup = (
        cv2.imread(str(tmp_path / row[f"mask_{name}"]), 0) > 0 for name in OUTPUTS[0].names
    )
    assert 0.02 < artery.mean() < 0.08 and 0.02 < vein.mean() < 0.08 and dice(artery, vein) < 0.1
    assert cup.any() and not (cup & ~disc).any()
    rows, columns = np.nonzero(disc)
    away = np.hypot(columns.mean() - float(row["fovea_x"]), rows.mean() - float(row["fovea_y"]))
    assert 2 < away / np.ptp(rows) < 3.2
