"""The classification sets' readers. Photographs are stand-ins, since none is decoded."""

import io
import shutil
import zipfile
from collections import Counter

import cv2
import numpy as np
import openpyxl
import pytest
import xlwt
from drawings import ODIR_HEADER, draw_fundus, save
from PIL import Image, ImageOps

from fundus_tf import FundusError
from fundus_tf.datasets.audit import Audit, keep_apart
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.files import read_csv
from fundus_tf.images.duplicates import nearest_earlier


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def labels(folder, target, expected=()):
    return {s.name: s.labels[target] for s in read_datasets([folder], expected, target)}


def test_idrid_tells_equal_names_apart_by_folder(tmp_path):
    root = tmp_path / "test" / "IDRiD"
    for part, grade in (("a. Training", 3), ("b. Testing", 0)):
        touch(root, f"B/Images/{part} Set/IDRiD_001.jpg", f"C/Images/{part} Set/IDRiD_001.jpg")
        header = "Image name,Retinopathy grade,Risk of macular edema ,,"
        (root / f"B/{part} Labels.csv").write_text(f"{header}\r\nIDRiD_001,{grade},2,,\r\n,,,,")
    test, train = read_datasets([root], (), "dr")
    assert (train.split, train.labels["dr"], test.split, test.labels["dr"]) == (
        "train",
        "3",
        "test",
        "0",
    )
    assert train.image == root / "B/Images/a. Training Set/IDRiD_001.jpg"


CLEAN = "image,level\n10_left,0\n10_right,2\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffimage;level\r\n10_left;0\r\n10_right;2.00e+00\r\n",
        "Grades, 2024\n\n Image \tLEVEL\n\n10_LEFT.jpeg\t0.0\n10_right.JPG\t 2\n\t\n",
        'level;note;image\n2,0;"a;b";train\\10_right.jpeg\n0;;10_left\n0;;10_left',
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(tmp_path, text):
    touch(tmp_path, "train/10_left.jpeg", "train/10_right.jpeg")
    (tmp_path / "trainLabels.csv").write_text(CLEAN)
    clean = read_datasets([tmp_path], (), "dr")
    (tmp_path / "trainLabels.csv").write_text(text, newline="")
    assert read_datasets([tmp_path], (), "dr") == clean
    assert [(s.patient, s.labels["dr"]) for s in clean] == [("10", "0"), ("10", "2")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("13_left,5", "row 4: level must be a whole number from 0 to 4, not '5'"),
        ("13_left,", "row 4: level must be"),
        ("13_left,2,5", "row 4: it has more cells"),
        ("10_left,1", "listed twice"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, message):
    touch(tmp_path, "10_left.jpeg", "10_right.jpeg", "13_left.jpeg")
    (tmp_path / "trainLabels.csv").write_text(CLEAN + row)
    with pytest.raises(FundusError, match=message):
        read_datasets([tmp_path], (), "dr")


def test_missing_photographs_are_counted(tmp_path, capsys):
    (tmp_path / "trainLabels.csv").write_text(CLEAN)
    with pytest.raises(FundusError, match="none of their photographs"):
        read_datasets([tmp_path], (), "dr")
    touch(tmp_path, "10_left.jpeg")
    assert list(labels(tmp_path, "dr")) == ["10_left"]
    assert "1 file(s) are missing" in capsys.readouterr().err


def test_messidor_workbooks_answer_yes_or_no_but_give_no_grade(tmp_path):
    book = xlwt.Workbook()
    sheet, names = book.add_sheet("Feuil1"), [f"2005102{n}_4000{n}_0100_PP" for n in range(4)]
    header = [
        "Image name",
        "Ophthalmologic department",
        "Retinopathy grade",
        "Risk of macular edema ",
    ]
    for number, row in enumerate(
        [header, *([f"{n}.tif", "Brest", g, 0] for g, n in enumerate(names))]
    ):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    touch(tmp_path, *(f"Base11/{name}.tif" for name in names))
    book.save(tmp_path / "Base11/Annotation_Base11.xls")
    assert list(labels(tmp_path, "referral").values()) == ["not_referable"] * 2 + ["referable"] * 2
    assert list(labels(tmp_path, "any_dr").values()) == ["normal"] + ["dr"] * 3
    with pytest.raises(FundusError, match="labels for referral, any_dr, but none for dr"):
        labels(tmp_path, "dr")


def test_messidors_published_corrections_are_applied(tmp_path):
    printed = {"20051020_63045": 3, "20051020_63936": 3, "20051020_64007": 1, "20060523_48477": 2}
    touch(tmp_path, *(f"{name}_0100_PP.tif" for name in printed))
    rows = [f"{name}_0100_PP.tif,Brest,{grade}" for name, grade in printed.items()]
    header = "Image name,Ophthalmologic department,Retinopathy grade"
    (tmp_path / "Annotation.csv").write_text("\n".join([header, *rows]))
    assert list(labels(tmp_path, "referral").values()) == ["not_referable"] * 2 + ["referable"] * 2
    assert list(labels(tmp_path, "any_dr").values()) == ["normal"] + ["dr"] * 3


def test_eyepacs_is_read_from_its_zip_of_split_zips(tmp_path):
    def packed(files):
        with zipfile.ZipFile(contents := io.BytesIO(), "w") as archive:
            for name, text in files.items():
                archive.writestr(name, text)
        return contents.getvalue()

    names = [f"{n}_left" for n in range(30)]
    train = packed({f"train/{name}.jpeg": name for name in names})
    download = {f"train.zip.00{n + 1}": train[n * 1500 :][:1500] for n in range(3)}
    download["sample.zip"] = packed({"sample/0_left.jpeg": "smaller"})
    table = "\n".join(["image,level", *(f"{name},0" for name in names)])
    download["trainLabels.csv.zip"] = packed({"trainLabels.csv": table})
    (tmp_path / "whole.zip").write_bytes(packed(download))
    found = read_datasets([tmp_path / "whole.zip"], (), "dr")
    assert {s.name: s.image.read_text() for s in found} == dict(zip(names, names, strict=True))

    (tmp_path / "gap.zip").write_bytes(packed({k: v for k, v in download.items() if k[-1] != "2"}))
    with pytest.raises(FundusError, match=r"lacks train\.zip\.002"):
        read_datasets([tmp_path / "gap.zip"], (), "dr")
    touch(tmp_path / "half", "train.zip.001", "sample/0_left.jpeg")
    (tmp_path / "half/trainLabels.csv").write_text(table)
    with pytest.raises(FundusError, match="still packed"):
        read_datasets([tmp_path / "half"], (), "dr")


def test_eyeq_and_eyepacs_are_one_set_for_a_joint_run(tmp_path):
    touch(tmp_path, "train/10_left.jpeg", "train/10_right.jpeg")
    (tmp_path / "trainLabels.csv").write_text(CLEAN)
    (tmp_path / "Label_EyeQ_train.csv").write_text(",image,quality,DR_grade\n0,10_right.jpeg,2,2")
    found = read_datasets([tmp_path], (), "quality", "dr", "disease")
    assert [(s.group, s.labels["dr"], s.labels.get("quality")) for s in found] == [
        ("EyePACS+EyeQ/10", "0", None),
        ("EyePACS+EyeQ/10", "2", "poor"),
    ]


def test_odir_takes_each_eyes_own_single_finding(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(ODIR_HEADER.split(","))
    findings = [
        ("normal fundus", "cataract\N{FULLWIDTH COMMA}lens dust"),
        ("moderate non proliferative retinopathy", "hypertensive retinopathy"),
        ("glaucoma\N{FULLWIDTH COMMA}cataract", "suspected glaucoma"),
    ]
    for patient, eyes in enumerate(findings):
        book.active.append([patient, f"{patient}_left.jpg", f"{patient}_right.jpg", *eyes])
        touch(tmp_path, f"{patient}_left.jpg", f"{patient}_right.jpg")
    book.save(tmp_path / "data.xlsx")
    assert labels(tmp_path, "disease") == {
        "0_left": "normal",
        "0_right": "cataract",
        "1_left": "dr",
    }
    assert [s.split for s in read_datasets([tmp_path], (), "disease")] == ["train", "train", "test"]
    assert list(labels(tmp_path, "findings").values()) == [
        *("none", "cataract", "dr", "hypertensive_retinopathy", "cataract;glaucoma", "glaucoma?")
    ]
    # A cataract may hide a retinopathy.
    assert labels(tmp_path, "dr") == {"0_left": "0", "1_left": "2", "1_right": "0", "2_right": "0"}


def test_the_cataract_and_glaucoma_folders(tmp_path):
    folders = ("1_normal", "2_cataract", "2_glaucoma", "3_retina_disease")
    touch(tmp_path / "set", *(f"{folder}/{n}.png" for folder in folders for n in range(50)))
    touch(tmp_path, "class1/a.jpg", "Non Glaucoma/a.jpg")
    assert len(set(labels(tmp_path / "set", "cataract_set").values())) == 4
    assert set(labels(tmp_path / "set", "disease").values()) == {"normal", "cataract", "glaucoma"}
    splits = Counter(s.split for s in read_datasets([tmp_path / "set"], (), "cataract_set"))
    assert 25 < splits["test"] < 55
    assert labels(tmp_path / "class1", "disease", ["Glaucoma"]) == {"a.jpg": "glaucoma"}
    for folder, expected in (("class1", []), ("Non Glaucoma", ["Glaucoma"])):
        with pytest.raises(FundusError, match="no data set"):
            labels(tmp_path / folder, "disease", expected)


def test_resized_and_resaved_copies_are_found_and_other_eyes_are_not(tmp_path):
    eyes = [draw_fundus(seed, (400, 440), 180)[0] for seed in range(30)]
    copy = cv2.convertScaleAbs(cv2.resize(eyes[3], None, fx=0.6, fy=0.6), alpha=0.8)
    paths = [
        save(tmp_path / f"{n}.jpg", x, quality=80) for n, x in enumerate([*eyes, copy, eyes[7]])
    ]
    samples = [Sample("set", path.stem, path, path.stem, "train") for path in paths]
    assert Audit.of(samples, 192).pairs == [(3, 30), (7, 31)]


def test_mirrored_and_turned_copies_are_found(tmp_path):
    eyes = [Image.fromarray(draw_fundus(seed, (400, 440), 180)[0]) for seed in range(30)]
    copies = [
        ImageOps.mirror(eyes[1]),
        eyes[5].rotate(90, expand=True),
        eyes[9].rotate(17, Image.Resampling.BICUBIC),
        ImageOps.flip(eyes[20]).rotate(-130, Image.Resampling.BICUBIC),
    ]
    paths = [save(tmp_path / f"{n}.jpg", np.asarray(x)) for n, x in enumerate(eyes + copies)]
    samples = [Sample("set", path.stem, path, path.stem, "train") for path in paths]
    assert Audit.of(samples, 192).pairs == [(1, 30), (5, 31), (9, 32), (20, 33)]


def test_the_nearest_earlier_rows_are_numpys_across_blocks():
    vectors = np.random.default_rng(0).normal(size=(4200, 24)).astype("float32")
    products = np.where(np.tri(4200, k=-1), vectors @ vectors.T, -np.inf)
    places, found = nearest_earlier(vectors, 3)
    np.testing.assert_array_equal(places[3:], np.argsort(-products, axis=1)[3:, :3])
    assert np.isneginf(found[0]).all()


@pytest.mark.parametrize("seed", range(10))
def test_no_patient_or_photograph_ends_on_two_sides(tmp_path, seed):
    random = np.random.default_rng(seed)
    samples = [
        Sample("set", str(n), tmp_path, str(n // 2), "test" if n < 20 else "train")
        for n in range(120)
    ]
    pairs = random.integers(0, 120, (15, 2))
    parted = keep_apart(SplitRule(("set",), seed=seed).apply(samples), pairs)
    assert [s.split == "test" for s in parted] == [s.split == "test" for s in samples]
    for one, other in [*pairs, *((n, n + 1) for n in range(0, 120, 2))]:
        sides = {parted[one].split, parted[other].split}
        assert len(sides) == 1 or sides == {"test", "leaked"}


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "target", "splits", "classes"),
    [
        ("IDRiD", "dr", (413, 103), {"0": 168, "1": 25, "2": 168, "3": 93, "4": 62}),
        ("DeepDRiD", "dr", (1200, 400), {"0": 714, "1": 186, "2": 326, "3": 282, "4": 92}),
        (
            "ODIR-5K",
            "disease",
            (1006, 319),
            {"normal": 380, "dr": 380, "cataract": 220, "amd": 179, "glaucoma": 166},
        ),
    ],
)
def test_real_sets_have_their_known_sizes(real_data, name, target, splits, classes):
    samples = read_datasets([real_data / name], (), target)
    assert Counter(s.split for s in samples) == dict(zip(("train", "test"), splits, strict=True))
    assert Counter(s.labels[target] for s in samples) == classes


@pytest.mark.real_data
def test_real_label_files_of_eyepacs_eyeq_and_aptos(real_data, tmp_path):
    source = real_data / "label_files"
    for name in ("EyePACS", "EyeQ"):
        shutil.copytree(
            source / name, tmp_path / "eyes", dirs_exist_ok=True, copy_function=shutil.copyfile
        )
    graded = [
        read_csv(source / "EyePACS" / n) for n in ("trainLabels.csv", "retinopathy_solution.csv")
    ]
    judged = [row for path in (source / "EyeQ").iterdir() for row in read_csv(path)]
    touch(tmp_path / "eyes", *(f"{row['image']}.jpeg" for rows in graded for row in rows))
    touch(tmp_path / "eyes", *(row["image"] for row in judged))
    found = {
        s.name: (s.split, s.labels["dr"]) for s in read_datasets([tmp_path / "eyes"], (), "dr")
    }
    assert found == {
        row["image"]: (split, row["level"])
        for split, rows in zip(("train", "test"), graded, strict=True)
        for row in rows
    }
    expected = {row["image"][:-5]: "poor" if row["quality"] == "2" else "good" for row in judged}
    assert labels(tmp_path / "eyes", "quality") == expected

    rows = read_csv(source / "APTOS/train.csv")
    touch(tmp_path / "aptos", *(f"train_images/{row['id_code']}.png" for row in rows))
    shutil.copyfile(source / "APTOS/train.csv", tmp_path / "aptos/train.csv")
    assert labels(tmp_path / "aptos", "dr") == {row["id_code"]: row["diagnosis"] for row in rows}


@pytest.mark.real_data
def test_real_rfmid_labels_give_all_findings_and_a_disease_where_there_is_one(real_data, tmp_path):
    for part, count in (("Training", 1920), ("Validation", 640), ("Testing", 640)):
        name = f"RFMiD_{part}_Labels.csv"
        touch(tmp_path, *(f"{part}/{n + 1}.png" for n in range(count)))
        shutil.copyfile(real_data / "label_files/RFMiD" / name, tmp_path / name)
    assert Counter(labels(tmp_path, "disease").values()) == {"dr": 632, "amd": 169}
    assert len(labels(tmp_path, "findings")) == 3200
    (tmp_path / name).write_text("ID,Disease_Risk,DR,ARMD\n1,1,1,1\n2,1,0,1")
    assert [n for n in labels(tmp_path, "disease") if "testing" in n] == ["testing/2"]
    assert labels(tmp_path, "findings")["testing/1"] == "dr;amd"
