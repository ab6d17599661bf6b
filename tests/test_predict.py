import csv
import errno
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
from drawings import dice, draw_fundus, save
from PIL import Image

import fundus_tf
from fundus_tf.assets import SAMPLE
from fundus_tf.datasets.cache import read_frame
from fundus_tf.files import write_text
from fundus_tf.images.framing import frame_photograph
from fundus_tf.images.photographs import photograph_from_array
from fundus_tf.inference.weights import locate

PIXELS, VESSELS, _ = draw_fundus(50)


def table(out):
    with (out / "predictions.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def predictor(run):
    return fundus_tf.load(run)


def test_files_arrays_and_batches_agree(predictor, tmp_path):
    path = save(tmp_path / "eye.png", PIXELS)
    results = predictor.predict([path, str(path), PIXELS, Image.fromarray(PIXELS), PIXELS[None]])
    results += predictor.predict(PIXELS)
    assert len(results) == 6
    assert dice(results[0].mask, VESSELS) > 0.7
    assert all(np.array_equal(result.mask, results[0].mask) for result in results)


def test_another_camera_gets_its_mask_at_its_own_size(predictor):
    def as_other_camera(array):
        larger = cv2.resize(array, None, fx=5, fy=4, interpolation=cv2.INTER_CUBIC)
        return np.pad(larger, [(10, 90), (200, 30)] + [(0, 0)] * (array.ndim - 2))

    small, large = predictor.predict([PIXELS, as_other_camera(PIXELS)])
    assert large.mask.shape == large.probability.shape == (740, 1110)
    expected = as_other_camera(small.probability) > predictor.description.output.thresholds[0]
    assert dice(large.mask, expected) > 0.85


def test_patches_and_whole_images_agree(run, predictor):
    (whole,), (patched,) = predictor.predict(PIXELS), fundus_tf.load(run, stride=8).predict(PIXELS)
    assert not np.array_equal(whole.probability, patched.probability)
    assert dice(whole.mask, patched.mask) > 0.9


def test_the_frozen_graph_gives_the_keras_models_answer():
    predictor = fundus_tf.load("vessels-drive")
    frames = cv2.resize(skimage.data.retina(), (predictor.description.frame_size,) * 2)[None]
    expected = predictor.model(frames.astype("float32"))
    np.testing.assert_allclose(predictor.forward(frames), expected, atol=1e-3)


@pytest.mark.parametrize("name", ["vessels", "vessels-drive"])
def test_bundled_weights_segment_the_sample(name):
    (result,) = fundus_tf.load(name).predict(SAMPLE)
    inside = result.answers["vessels"].field.mask()
    green = skimage.data.retina()[..., 1].astype("float32")
    darker = green - cv2.GaussianBlur(green, (0, 0), 12)
    assert 0.08 < result.mask[inside].mean() < 0.2
    assert darker[result.mask].mean() < -3
    assert locate(name).stat().st_size < 3e6


def test_every_input_gets_a_row_and_the_rest_go_on(run, cli, tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out"
    whole = save(photos / "a good one.jpg", PIXELS, quality=95).read_bytes()
    (photos / "b truncated.jpg").write_bytes(whole[: len(whole) // 2])
    (photos / "c empty.png").touch()
    save(photos / "d face.png", skimage.data.astronaut())
    result = cli(
        "predict", photos, tmp_path / "gone.jpg", "--weights", run, "--out", out, "--probability"
    )
    rows = table(out)
    assert result.exit_code == 1
    assert [row["status"] for row in rows] == ["ok", "error", "error", "not_fundus", "error"]
    assert all(row["detail"] and not row["mask"] for row in rows[1:])
    mask, probability = (
        np.asarray(Image.open(out / rows[0][kind])) for kind in ("mask", "probability")
    )
    assert dice(mask > 0, VESSELS) > 0.7
    assert probability.dtype == np.uint8
    assert probability[mask > 0].min() >= probability[mask == 0].max()
    overlay = np.asarray(Image.open(out / rows[0]["overlay"])).astype(int)
    assert (
        np.abs(overlay - PIXELS)[mask > 0].mean() > 5 * np.abs(overlay - PIXELS)[mask == 0].mean()
    )


def test_results_never_replace_other_files(run, cli, tmp_path):
    for index, name in enumerate(("eye.png", "eye.tif", "more/EYE.png")):
        save(tmp_path / name, draw_fundus(index)[0])
    own = save(tmp_path / "out/eye_vessels.png", VESSELS)
    before = own.read_bytes()
    call = ("predict", tmp_path / "eye.png", tmp_path / "eye.tif", tmp_path / "more")
    for _ in range(2):
        assert cli(*call, "--weights", run, "--out", tmp_path / "out").exit_code == 0
        masks = [row["mask"] for row in table(tmp_path / "out")]
        assert masks == ["eye-2_vessels.png", "eye-3_vessels.png", "EYE-4_vessels.png"]
    assert own.read_bytes() == before


def test_the_same_name_in_another_folder_is_another_photograph(run, cli, tmp_path, monkeypatch):
    for patient, stem in (("one", "left"), ("two", "left-2"), ("one", "left")):
        monkeypatch.chdir(save(tmp_path / patient / "left.png", PIXELS).parent)
        cli("predict", "left.png", "--weights", run, "--out", tmp_path / "out")
        assert table(tmp_path / "out")[0]["mask"] == f"{stem}_vessels.png"


def test_a_folder_without_pictures_fails_alone(run, cli, tmp_path):
    (tmp_path / "empty").mkdir()
    paths = (tmp_path / "empty", save(tmp_path / "eye.png", PIXELS))
    assert cli("predict", *paths, "--weights", run, "--out", tmp_path / "out").exit_code == 1
    assert [row["detail"] for row in table(tmp_path / "out")] == [
        "this folder holds no pictures",
        "",
    ]


def test_results_beside_the_photographs_are_not_taken_for_input(run, cli, tmp_path):
    save(tmp_path / "eye.png", PIXELS)
    for _ in range(2):
        assert cli("predict", tmp_path, "--weights", run, "--out", tmp_path).exit_code == 0
    assert len(table(tmp_path)) == 1


def test_someone_elses_table_is_kept(run, cli, tmp_path):
    (tmp_path / "predictions.csv").write_text("id,grade\n1,2\n")
    assert cli("predict", "--weights", run, "--out", tmp_path).exit_code == 2
    assert (tmp_path / "predictions.csv").read_text() == "id,grade\n1,2\n"


def test_a_file_name_cannot_become_a_formula(run, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "=1+1.png", PIXELS)
    cli("predict", "=1+1.png", "--weights", run, "--out", "out")
    (row,) = table(tmp_path / "out")
    assert (row["image"], row["mask"]) == ("./=1+1.png", "./=1+1_vessels.png")
    assert (tmp_path / "out" / row["mask"]).exists()


def test_predict_follows_the_keras_models_weights(grader):
    predictor = fundus_tf.load(grader)
    (before,) = predictor.predict(PIXELS)
    frames = read_frame(SAMPLE, 64).pixels[None].repeat(2, axis=0).astype("float32")
    predictor.model.compile("sgd", "sparse_categorical_crossentropy", jit_compile=False)
    predictor.model.fit(frames, np.array([4, 4]), verbose=0)
    (after,) = predictor.predict(PIXELS)
    frame = frame_photograph(photograph_from_array(PIXELS), 64).pixels[None].astype("float32")
    np.testing.assert_allclose(after.answers["dr"].values, predictor.model(frame)[0], atol=1e-4)
    assert after.probabilities != pytest.approx(before.probabilities, abs=1e-3)


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(OSError, match=r"No space left on device: .*notes\.txt"):
        write_text(tmp_path / "notes.txt", "")
