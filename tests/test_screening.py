import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tensorflow as tf
from cpp_loader import CppModel
from drawings import dice, draw_orange, sample_photograph, save
from skimage import data
from test_photographs import save_dicom

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.assets import SAMPLE
from fundus_tf.datasets.targets import CLASSES
from fundus_tf.files import read_csv
from fundus_tf.inference.weights import BUNDLED, locate, model_card
from fundus_tf.outputs.classes import Classes
from fundus_tf.screening.examination import Examination
from fundus_tf.screening.findings import MEASURES, PRIORITIES
from fundus_tf.screening.folder import screen_into
from fundus_tf.screening.models import ClassOutput
from fundus_tf.screening.screener import findings_of

EYE = sample_photograph()
BLURRED = cv2.GaussianBlur(EYE, (0, 0), 12)


@pytest.fixture
def clinic(tmp_path):
    for name, pixels in {"a.png": EYE, "b.png": BLURRED, "c.png": EYE[:, ::-1]}.items():
        save(tmp_path / "clinic" / name, pixels)
    return tmp_path / "clinic"


@pytest.fixture
def examined(screener, monkeypatch):
    """The names of the photographs that go through the models."""
    names, illustrate = [], screener.illustrate
    monkeypatch.setattr(screener, "illustrate", lambda x: names.append(x.name) or illustrate(x))
    return names


def test_the_bundled_classifiers_are_small_and_have_cards():
    assert locate("dr").stat().st_size < 25e6
    assert all("Terms" in model_card(name) for name in BUNDLED)


def test_the_command_gives_every_input_a_row_and_no_failure_a_grade(cli, clinic, tmp_path):
    save(clinic / "face.jpg", data.astronaut())
    save(clinic / "orange.jpg", draw_orange())
    (clinic / "torn.jpg").write_bytes(SAMPLE.read_bytes()[:9000])
    save_dicom(clinic / "x.dcm", "RGB", pixels=EYE)
    save(clinic / "y.jpg", np.hstack([EYE, EYE[:, ::-1]]))
    (clinic / "z.cr3").write_bytes(bytes(99))
    result = cli("screen", clinic, "--out", tmp_path / "out")
    rows = read_csv(tmp_path / "out/screening.csv")
    assert result.exit_code == 1
    assert [row["status"] for row in rows] == (
        [
            "ok",
            "ungradable",
            "ok",
            "not_fundus",
            "not_fundus",
            "error",
            "ok",
            "unsupported",
            "error",
        ]
    )
    answers = ("dr_grade", "p_referable", "disease", *MEASURES)
    for row in rows:
        assert {bool(row[name]) for name in answers} == {row["status"] == "ok"}
        assert (row["priority"] == "not_assessed") == (row["status"] != "ok")
    assert (rows[0]["dr_grade"], rows[0]["disease"]) == ("0", "normal")
    assert "new photograph" in rows[1]["detail"]
    assert not any(b"Secret" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


def test_screening_agrees_with_each_bundled_name_alone(screener):
    (found,) = screener.screen(EYE)
    alone = {role: screener.models.predictors[role].predict(EYE)[0] for role in ("dr", "quality")}
    assert found.p_good == pytest.approx(alone["quality"].probabilities["good"], abs=1e-4)
    assert found.p_referable == pytest.approx(alone["dr"].p_referable, abs=1e-4)
    (disease,) = fundus_tf.load("disease").predict(EYE, explain=True)
    assert found.p_any_disease == pytest.approx(1 - disease.probabilities["normal"], abs=1e-4)
    assert disease.explanation.heat_map().shape == EYE.shape[:2]


def test_quality_falls_as_a_photograph_gets_worse(screener):
    glare = lambda share: EYE + (255 - EYE) * share * (EYE.max(-1, keepdims=True) > 20)  # noqa: E731
    for series in (
        [cv2.GaussianBlur(EYE, (0, 0), sigma) for sigma in (0.3, 3, 10)],
        [np.uint8(EYE * gain) for gain in (1, 0.25, 0.07)],
        [np.uint8(glare(share)) for share in (0.0, 0.5, 0.9)],
    ):
        best, middling, worst = screener.screen(series)
        assert (best.status, worst.status) == ("ok", "ungradable")
        assert best.p_good > middling.p_good > worst.p_good


def test_a_grey_photograph_is_ungradable_and_an_orange_on_white_is_no_fundus(screener):
    grey, orange, page = screener.screen([EYE[..., 1], draw_orange(255), data.page()])
    assert (grey.status, grey.p_good, grey.dr_grade) == ("ungradable", None, None)
    assert "colour" in grey.detail
    assert orange.status == page.status == "not_fundus"


def test_vessel_measures_hold_when_the_photograph_is_resized(screener):
    first, *others = screener.screen(map(sample_photograph, (1411, 800, 2600)))
    for other in others:
        for name, tolerance in zip(MEASURES, (0.05, 0.01, 0.05, 0.01, 0.15), strict=False):
            assert getattr(other, name) == pytest.approx(getattr(first, name), rel=tolerance)


@pytest.mark.parametrize(
    ("grades", "disease", "priority"),
    [
        ([0.9, 0.1, 0, 0, 0], "normal", "none_found"),
        ([0.9, 0.1, 0, 0, 0], "dr", "mild"),
        ([0.1, 0.9, 0, 0, 0], "normal", "mild"),
        ([0.7, 0, 0.1, 0.1, 0.1], "normal", "refer"),
        ([0.9, 0.1, 0, 0, 0], "glaucoma", "refer"),
        ([0, 0, 0.1, 0.9, 0], "normal", "urgent"),
        ([0, 0, 0, 0.1, 0.9], "cataract", "urgent"),
    ],
)
def test_the_more_urgent_of_grade_and_disease_decides(grades, disease, priority):
    own = {name: Classes(name, CLASSES[name], referral_threshold=0.25) for name in CLASSES}
    models = SimpleNamespace(frame_size=0, output=own.get)
    diseases = tf.one_hot(CLASSES["disease"].index(disease), 5)
    outputs = {"dr": ClassOutput(tf.constant(grades), None), "disease": ClassOutput(diseases, None)}
    assert PRIORITIES[max(map(int, Examination(models).levels(outputs)))] == priority


def test_a_table_cut_short_resumes_where_it_stopped(screener, examined, clinic, tmp_path):
    table = tmp_path / "out/screening.csv"
    first, whole = screen_into(screener, [clinic], table.parent, None), table.read_bytes()
    table.write_bytes(whole[:-9])
    examined.clear()
    assert screen_into(screener, [clinic], table.parent, None) == first
    assert (examined, table.read_bytes()) == (["c.png"], whole)


def test_rows_are_on_disk_before_an_interruption(screener, clinic, tmp_path, monkeypatch):
    def interrupted(path, illustrate=screener.illustrate):
        if path.name == "c.png":
            raise KeyboardInterrupt
        return illustrate(path)

    monkeypatch.setattr(screener, "illustrate", interrupted)
    with pytest.raises(KeyboardInterrupt):
        screen_into(screener, [clinic], tmp_path / "out", None)
    assert len(read_csv(tmp_path / "out/screening.csv")) == 2


def test_a_changed_file_is_screened_again_and_a_moved_one_is_not(screener, examined, clinic):
    screen_into(screener, [clinic], clinic / "out", None)
    status = (clinic / "a.png").stat()
    save(clinic / "a.png", BLURRED[::-1])
    os.utime(clinic / "a.png", ns=(status.st_atime_ns, status.st_mtime_ns))
    examined.clear()
    rows = screen_into(screener, [clinic], clinic / "out", None)
    assert [row.status for row in rows] == ["ungradable", "ungradable", "ok"]
    moved = clinic.rename(clinic.with_name("moved"))
    screen_into(screener, [moved / "c.png"], moved / "out", None)
    assert examined == ["a.png"]
    kept = [row["image"] for row in read_csv(moved / "out/screening.csv")]
    assert kept == list(map(str, (*[clinic / "a.png"] * 2, clinic / "b.png", moved / "c.png")))


def test_a_card_that_reuses_a_name_loses_no_patient(screener, examined, tmp_path):
    card, out, table = tmp_path / "card", tmp_path / "out", tmp_path / "today.csv"
    for patient, pixels in (("Ann", BLURRED), ("Bo", EYE)):
        save(card / "IMG_0001.jpg", pixels)
        table.write_text(f"image,patient\nIMG_0001.jpg,{patient}\n{tmp_path}/gone.jpg,Cy")
        screen_into(screener, [card], out, table)
    screen_into(screener, [card.rename(tmp_path / "filed")], out, None)
    assert len(examined) == 2
    first, second = read_csv(out / "screening.csv")
    assert (first["status"], second["status"], second["detail"]) == ("ungradable", "ok", "")
    assert "since taken this file's name" in first["detail"]
    people = {x["patient"]: x["status"] for x in read_csv(out / "screening_by_patient.csv")}
    assert people == {"Ann": "ungradable", "Bo": "ok", "Cy": "error"}
    (out / ".screening.json").unlink()  # As in a copy without hidden files.
    before = read_csv(out / "screening_by_patient.csv")
    screen_into(screener, [tmp_path / "filed"], out, None)
    assert read_csv(out / "screening_by_patient.csv") == before
    page = (out / "index.html").read_text()
    assert "IMG_0001.jpg (earlier)" in page and tmp_path.name not in page


def test_an_unread_photograph_keeps_its_row_when_the_card_is_wiped(screener, tmp_path):
    (path := tmp_path / "IMG_1.heic").write_bytes(bytes(99))
    screen_into(screener, [path, tmp_path / "mistyped.jpg"], tmp_path / "out", None)
    path.unlink()
    screen_into(screener, [save(tmp_path / "IMG_2.jpg", EYE)], tmp_path / "out", None)
    assert [row["status"] for row in read_csv(tmp_path / "out/screening.csv")] == ["error", "ok"]


def test_a_table_saved_again_resumes_and_one_that_lost_a_row_does_not(screener, clinic, tmp_path):
    first, table = screen_into(screener, [clinic], tmp_path, None), tmp_path / "screening.csv"
    header, *lines = table.read_text().splitlines()
    table.write_text("\ufeff" + "\n".join([header, *reversed(lines), ""]), "utf-8")
    assert screen_into(screener, [clinic], tmp_path, None) == first
    table.write_text("\n".join([header, *lines[1:], ""]))
    with pytest.raises(FundusError, match=r"edited, in the row of .*a\.png"):
        screen_into(screener, [clinic / "b.png"], tmp_path, None)


def test_a_file_of_one_name_from_another_working_folder_takes_no_ones_row(
    screener, tmp_path, monkeypatch
):
    for day, pixels in (("monday", BLURRED), ("tuesday", EYE)):
        monkeypatch.chdir(save(tmp_path / day / "1.png", pixels).parent)
        screen_into(screener, [Path()], tmp_path / "out", None)
    rows = read_csv(tmp_path / "out/screening.csv")
    assert [row["status"] for row in rows] == ["ungradable", "ok"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("index.html", lambda text: "<p>Our clinic", "not ours"),
        ("screening.csv", lambda text: text.replace("fingerprint", "fingerprint,notes"), "edited"),
        ("screening.csv", lambda text: text + "Call Ann back\n", "edited"),
        ("screening.csv", lambda text: text.replace(",ok,", ",seen,"), "edited"),
        ("screening.csv", lambda text: text[:-46] + "000000" + text[-40:], "other models"),
        ("screening.csv", lambda text: text.replace(",none_found,", ",urgent,"), "edited"),
        ("screening.csv", lambda text: text.replace(",0,0.", ",3,0."), "edited"),
    ],
)
def test_a_folder_with_other_work_is_left_alone(screener, clinic, tmp_path, name, change, message):
    screen_into(screener, [clinic / "a.png"], tmp_path, None)
    (tmp_path / name).write_text(text := change((tmp_path / name).read_text()))
    with pytest.raises(FundusError, match=message):
        screen_into(screener, [clinic], tmp_path, None)
    assert (tmp_path / name).read_text() == text


def test_a_users_own_run_replaces_one_model(grader, run, screener, clinic, tmp_path):
    own = fundus_tf.screen(clinic / "a.png", tmp_path, dr=grader, vessels=run / "saved_model")
    (expected,), (bundled,) = fundus_tf.load(grader).predict(EYE), screener.screen(EYE)
    assert own[0].p_referable == pytest.approx(expected.p_referable, abs=1e-4)
    assert own[0].p_good == pytest.approx(bundled.p_good, abs=1e-4)
    assert own[0].vessel_density != bundled.vessel_density
    with pytest.raises(FundusError, match="--quality needs a quality model"):
        fundus_tf.screener(quality=grader)
    with pytest.raises(FundusError, match="--anatomy needs"):
        fundus_tf.screener(anatomy=run)


def test_one_saved_model_gives_the_same_rows(screener, clinic, tmp_path):
    save(clinic / "d.png", draw_orange())
    (clinic / "e.png").write_text("no picture")
    version = fundus_tf.export("screen", tmp_path / "models")
    files = np.array([path.read_bytes() for path in sorted(clinic.iterdir())], object)
    served = CppModel(version).run("serving_default", {"image_bytes": files})
    for index, own in enumerate(screener.screen(clinic)):
        found = findings_of({name: x[index] for name, x in served.items()}, own.image)
        found = replace(found, detail=own.detail) if own.status == "error" else found
        assert vars(found) == pytest.approx(vars(own), abs=1e-3)
    assert served["dr_grade"].tolist() == [0, -1, 0, -1, -1]
    (expected,) = screener.models.predictors["anatomy"].predict(EYE)
    masks = {f"mask_{name}": mask for name, mask in expected.masks.items()}
    for name, mask in (masks | {"mask": masks["mask_artery"] | masks["mask_vein"]}).items():
        assert (
            dice(tf.io.decode_png(served[f"{name}_png_bytes"][0]).numpy()[..., 0] > 0, mask) > 0.97
        )
    fovea = (served["fovea_x"][0], served["fovea_y"][0])
    assert fovea == pytest.approx(expected.points["fovea"], abs=0.1)
    with pytest.raises(FundusError, match="whole screening"):
        fundus_tf.load(version)
