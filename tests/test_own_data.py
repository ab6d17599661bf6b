"""A clinic's export, in each form that it may come in."""

import json
import shutil
import zipfile

import numpy as np
import openpyxl
import pytest
from drawings import dice, draw_fundus, draw_graded, save
from PIL import Image

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.classes import find_classes
from fundus_tf.files import read_csv

NAMES = ("=healthy", "Späte, schwere")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def read(path, target="dr"):
    return {
        s.name: (s.labels.get(target) or s.masks[1].name, s.patient, s.split)
        for s in read_datasets([path], (), target)
    }


def zipped(folder, archive):
    return type(archive)(
        shutil.make_archive(archive.with_suffix(""), "zip", folder.parent, folder.name)
    )


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "clinic"
    for seed in range(60):
        patient, eye = divmod(seed, 2)
        name = f"{NAMES[patient % 2]}/眼 {patient}_{('left', 'right')[eye]}.png"
        save(folder / name, draw_graded(seed, 4 * (patient % 2)))
    return folder


@pytest.fixture(scope="module")
def own_run(clinic, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    return fundus_tf.train(
        "melcnet-odir",
        zipped(clinic, out / "a.zip"),
        preset="smoke",
        settings={"network": "pretrained"},
        out=out / "run",
    )


def test_folders_in_an_archive_train_with_their_own_class_names(own_run, clinic, cli, tmp_path):
    assert json.loads((own_run / "recipe.json").read_text())["settings"]["classes"] == list(NAMES)
    assert fundus_tf.load(own_run).description.output.classes == NAMES
    rows = read_csv(own_run / "splits.csv")
    assert len({(row["patient"], row["split"]) for row in rows}) == 30
    assert {row["split"] for row in rows} == {"train", "validation", "test"}
    assert (
        json.loads((own_run / "evaluation/metrics.json").read_text())["metrics"]["accuracy"][
            "value"
        ]
        > 0.8
    )
    cli("predict", clinic / NAMES[0], "--weights", own_run, "--out", tmp_path)
    assert read_csv(tmp_path / "predictions.csv")[0]["label"] == "'=healthy"


def test_the_trained_set_is_known_by_content_and_any_other_is_all_test(own_run, clinic, tmp_path):
    held_out = sum(row["split"] == "test" for row in read_csv(own_run / "splits.csv"))
    assert (
        fundus_tf.evaluate(own_run, shutil.copytree(clinic, tmp_path / "renamed"))["n"] == held_out
    )
    for seed in range(6):
        save(
            tmp_path / "clinic" / NAMES[seed % 2].upper() / f"{seed}.png",
            draw_graded(900 + seed, 0),
        )
    assert fundus_tf.evaluate(own_run, tmp_path / "clinic")["n"] == 6
    save(tmp_path / "clinic/other/7.png", draw_graded(7, 0))
    with pytest.raises(FundusError, match="'other', which is none of the model's classes"):
        fundus_tf.evaluate(own_run, tmp_path / "clinic")


def test_our_own_predictions_score_as_the_weights_do(own_run, clinic, drive, run, cli, tmp_path):
    for weights, data, split, figure in (
        (own_run, clinic, "all", "roc_auc"),
        (run, drive, "test", "f1"),
    ):
        out = tmp_path / split
        photographs = data if data == clinic else data / "test/images"
        cli("predict", photographs, "--weights", weights, "--probability", "--out", out)
        result = cli("evaluate", "--predictions", out, "--data", data, "--split", split, "--json")
        expected = fundus_tf.evaluate(weights, data, split=split)["metrics"]
        for name in (figure, "accuracy"):
            found = json.loads(result.stdout)["metrics"][name]["value"]
            assert found == pytest.approx(expected[name]["value"], abs=1e-6)


def test_another_tools_masks_and_labels_are_scored(drive, deepdrid, cli, tmp_path):
    for number in (1, 2):
        save(tmp_path / f"masks/{number:02}_test_pred.png", draw_fundus(number)[1].astype("uint8"))
    result = cli("evaluate", "--predictions", tmp_path / "masks", "--data", drive, "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["failed"], report["metrics"]["f1"]["value"]) == (
        1,
        ["DRIVE/03_test"],
        1,
    )

    lines = [f"{p}_{eye}1.jpg;{p % 5}.0" for p in range(301, 313) for eye in "lr"]
    (tmp_path / "grades.csv").write_text("\n".join(["File;Prediction", *lines]))
    report = fundus_tf.evaluate(data=deepdrid, predictions=tmp_path / "grades.csv")
    assert (report["task"], report["n"], report["metrics"]["qwk"]["value"]) == ("dr", 24, 1)


def test_tables_workbooks_and_folders_agree(tmp_path):
    expected = {
        "train/mild/7_OD.jpg": ("mild", "7", "train"),
        "val/none/8_OS.JPG": ("none", "8", "validation"),
        "test/none/7_OD.jpg": ("none", "7", "test"),
    }
    touch(tmp_path, *expected, "train/mild/.DS_Store", "train/mild/Thumbs.db", "__MACOSX/a/b.jpg")
    assert read(tmp_path) == expected
    rows = [["Clinic export"], [], [" File Name", "Grade", "Patient ID", "SPLIT"]]
    rows += [["mild\\7_od", "mild", 7.0, "Training"], ["8_OS.jpg", "none", 8, "val"], []]
    rows += [["C:\\export\\test\\none\\7_OD.jpg", "none", "7", "Test "]]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "labels.xlsx")
    assert read(tmp_path) == expected
    (tmp_path / "other.csv").write_text("image,label\n8_OS,x")
    assert read(tmp_path / "labels.xlsx") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\n1,x", r"row 2: 1 may be .*a/1\.jpg or .*b/1\.jpg"),
        ("image,label\n2,NA", "has labels for nothing"),
        ('image,label,note\n2,x,"2 dd\na/1,y,', "after row 1: .* quotation mark"),
        ("image,label\n2,#REF!", "row 2: label is #REF!"),
        ("image,label\n2,#WERT!", "row 2: label is #WERT!"),
        ("image,label,patient\n2,x,Unknown", "row 2: the patient is Unknown"),
        ("image,label,patient\n2,x,1.23457E+11", "row 2: a spreadsheet has rounded"),
        ("image;label;patient\n2;x;1,23457E+11", "row 2: a spreadsheet has rounded"),
        ("\xff\xfei\0m\0a\0g\0e\0", "is UTF-16"),
        ("2.jpg,x\nand so on", "row 2: expected a picture's name and its label"),
        ("image,label,split\n\n2,x,holdout", "row 3: the split must be"),
        ("image,label,patient\n2,x,", "row 2: the patient is empty"),
        ("image,grade,quality\n2,0,good", "row 2: grade and quality differ"),
        ("image,label\n2,sp\xe4t", "row 2: label is not UTF-8"),
        ("image,label\nb/2.jpg,x", "none of their photographs"),
        ("photo id,finding\n2,x", "no header with"),
    ],
)
def test_an_ambiguous_table_names_the_row_and_the_cause(tmp_path, text, message):
    (touch(tmp_path, "a/1.jpg", "b/1.jpg", "a/2.jpg") / "labels.csv").write_bytes(
        text.encode("latin-1")
    )
    with pytest.raises(FundusError, match=message):
        read(tmp_path / "labels.csv")


@pytest.mark.parametrize(
    ("image", "mask"),
    [("images/{}.jpg", "masks/{}.png"), ("{}.jpg", "{}_mask.png"), ("img/{}.tif", "GT/{}_gt.tif")],
)
def test_photographs_find_their_masks(tmp_path, image, mask):
    touch(tmp_path, *(name.format(key) for key in ("a", "b") for name in (image, mask)))
    expected = {image.format(k): (mask.format(k).rpartition("/")[2], k, "unsplit") for k in "ab"}
    assert read(tmp_path, "vessels") == expected
    lines = [f"{image.format(key)},{mask.format(key)}" for key in "ab"]
    (tmp_path / "pairs.csv").write_text("\n".join(["image,mask", *lines]))
    assert read(tmp_path, "vessels") == expected


def test_a_vessel_recipe_trains_on_images_with_masks(tmp_path):
    for seed in range(8):
        pixels, vessels, _ = draw_fundus(seed)
        part = tmp_path / "data" / ("test" if seed < 2 else "train")
        save(part / f"images/{seed}.png", pixels)
        save(part / f"masks/{seed}.png", vessels[..., None] * np.uint8([255, 0, 0]))
    run = fundus_tf.train(
        "rcar-drive",
        tmp_path / "data",
        preset="smoke",
        settings={"batch_norm": True},
        out=tmp_path / "run",
    )
    report = json.loads((run / "evaluation/metrics.json").read_text())
    assert (report["n"], report["metrics"]["f1"]["value"] > 0.7) == (2, True)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        ("4 0 2 1", "0 1 2 3 4"),
        ("1 0", "0 1"),
        ("bad good", "good bad"),
        ("DR No_DR", "No_DR DR"),
        ("dr nodr", "nodr dr"),
        ("drusen non_drusen", "non_drusen drusen"),
        ("glaucoma other", "other glaucoma"),
        ("g10 g2 G2 g1", "g1 G2 g10"),
    ],
)
def test_classes_have_a_fixed_order(tmp_path, labels, classes):
    touch(tmp_path, *(f"{n}.jpg" for n in range(4)))
    lines = [f"{n},{label}" for n, label in enumerate(labels.split())]
    (tmp_path / "a.csv").write_text("\n".join(["image,label", *lines]))
    assert find_classes(read_datasets([tmp_path], (), "dr"), "dr") == tuple(classes.split())


def test_archives_stay_in_their_folder_and_bombs_are_refused(drive, tmp_path, monkeypatch):
    inner = zipped(drive, tmp_path / "inner.zip")
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as archive:
        archive.write(inner, "../../inner.zip")
    assert len(read_datasets([tmp_path / "outer.zip"])) == 8
    monkeypatch.setattr("fundus_tf.datasets.files.archives._ALWAYS_ALLOWED_BYTES", 0)
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", bytes(10**6))
    (tmp_path / "cut.zip").write_bytes(inner.read_bytes()[:999])
    for name, message in (("bomb.zip", "50 times its size"), ("cut.zip", "cannot be unpacked")):
        with pytest.raises(FundusError, match=message):
            read_datasets([tmp_path / name])


def test_check_finds_every_planted_fault(tmp_path, cli):
    data, lines = tmp_path / "data", ["image,label,patient,split"]
    for n in range(16):
        picture = Image.fromarray(draw_graded(n, 0)).resize((264, 240) if n % 2 else (176, 160))
        save(data / f"{n}.png", np.asarray(picture))
        lines.append(f"{n},{'ab'[n % 2]},{n % 15},{'test' if n > 11 else 'train'}")
    shutil.copyfile(data / "2.png", data / "copy.png")
    Image.open(data / "13.png").save(data / "again.jpg", quality=85)
    touch(data, "broken.png", "stray.png")
    lines += ["copy,a,20,train", "again,a,21,train", "broken,a,22,train", "gone,a,23,train"]
    (data / "labels.csv").write_text("\n".join(lines))
    before = set(data.iterdir())

    result = cli("check", data, "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, set(data.iterdir())) == (1, before)
    assert found["counts"] == {
        "class": {"a": {"train": 9, "test": 2}, "b": {"train": 6, "test": 2}}
    }
    assert [len(found[key]) for key in ("unreadable", "missing", "unlabelled")] == [1, 1, 1]
    assert found["patients_in_several_splits"] == [{"patient": "0", "splits": ["test", "train"]}]
    assert [(x["names"], x["exact"], x["conflicting_labels"]) for x in found["duplicates"]] == [
        (["13.png", "again.jpg"], False, True),
        (["2.png", "copy.png"], True, False),
    ]
    assert {(x["class"], x["by"]) for x in found["shortcuts"]} == {
        ("a", "image size"),
        ("b", "image size"),
    }
    assert Image.open(found["contact_sheet"]).height == 3 * 200
    assert "ACROSS test and train, CONFLICTING labels b and a" in cli("check", data).stdout


@pytest.mark.real_data
def test_check_finds_idrids_six_repeated_photographs(real_data):
    pairs = [pair for pair in fundus_tf.check(real_data / "IDRiD")["duplicates"] if pair["exact"]]
    assert {tuple(name[-3:] for name in pair["names"]) for pair in pairs} == {
        *(("021", "391"), ("028", "327"), ("045", "333"), ("073", "375"), ("079", "279")),
        ("064", "118"),
    }
    (leak,) = (pair for pair in pairs if "test" in pair["splits"])
    assert leak["conflicting_labels"]


def patients(folder):
    return len({patient for _, patient, _ in read(folder).values()})


def test_patients_come_from_folders_and_eyes_but_not_from_restarted_numbers(tmp_path):
    touch(
        tmp_path / "a",
        *(f"{c}/p{c}{n}/{eye}.jpg" for c in "xy" for n in range(3) for eye in ("OD", "OS")),
    )
    touch(
        tmp_path / "b",
        *(f"{s}/images/{c}/{n}.jpg" for s in ("train", "test") for c in "xy" for n in range(3)),
    )
    touch(tmp_path / "c", *(f"top/p{n}/scan{k}.jpg" for n in range(12) for k in range(2)))
    rows = [f"p{n}/scan{k},{k}" for n in range(12) for k in range(2)]
    (tmp_path / "c/labels.csv").write_text("\n".join(["image,label", *rows]))
    touch(
        tmp_path / "d", *(f"{'xy'[n % 2]}/{eye}/{n}.jpg" for n in range(6) for eye in ("OD", "OS"))
    )
    assert [patients(tmp_path / name) for name in "abcd"] == [6, 12, 12, 6]


@pytest.mark.parametrize("tops", [("Training_Data", "Holdout"), ("clinicA", "clinicB")])
def test_folders_that_may_be_classes_or_not_are_refused(tmp_path, tops):
    touch(tmp_path, *(f"{top}/{label}/1.jpg" for top in tops for label in ("normal", "dr")))
    with pytest.raises(FundusError, match="may be"):
        read(tmp_path)


def test_no_photograph_gets_a_namesakes_mask_or_itself(tmp_path, capsys):
    touch(
        tmp_path,
        "train/images/1.jpg",
        "train/masks/1.png",
        "test/images/1.jpg",
        "train/images/2.jpg",
    )
    assert list(read(tmp_path, "vessels")) == ["train/images/1.jpg"]
    (tmp_path / "train.csv").write_text("image,mask\n1.jpg,1.png\n2.jpg,2.png")
    assert read(tmp_path, "vessels") == {"train/images/1.jpg": ("1.png", "1", "train")}
    assert "2.png (train.csv, row 3)" in capsys.readouterr().err


def test_a_table_like_a_published_one_keeps_its_own_patients_and_splits(tmp_path):
    (touch(tmp_path, "1_left.jpg") / "a.csv").write_text(
        "image,level,patient,split\n1_left,2,P,test"
    )
    assert read(tmp_path) == {"1_left.jpg": ("2", "p", "test")}


def test_every_sheet_counts_and_unlisted_pictures_are_named(tmp_path, capsys):
    book = openpyxl.Workbook()
    for sheet in ("train", "test"):
        book.create_sheet(sheet).append(["image", "label"])
        book[sheet].append([1, sheet[:2]])
    book.save(touch(tmp_path, "train/1.jpg", "test/1.jpg", "2.jpg") / "a.xlsx")
    assert {name: (x[0], x[2]) for name, x in read(tmp_path).items()} == {
        "train/1.jpg": ("tr", "train"),
        "test/1.jpg": ("te", "test"),
    }
    assert "1 picture(s) have no label" in capsys.readouterr().err


def test_an_unreadable_table_stops_only_a_set_that_may_need_it(drive, tmp_path):
    copy = touch(shutil.copytree(drive, tmp_path / "drive"), "notes.xls")
    assert len(read_datasets([copy])) == 8
    with pytest.raises(FundusError, match="cannot be read"):
        read(touch(tmp_path / "own", "a/1.jpg", "b/2.jpg", "labels.xls"))


def test_predictions_are_not_confused_with_the_truth_or_with_a_namesakes(tmp_path):
    data = touch(
        tmp_path / "data", *(f"{s}/{x}.jpg" for s in ("train", "test") for x in ("a/1", "b/2"))
    )
    table = tmp_path / "theirs.csv"
    table.write_text("image,label,predicted_label\ntrain/a/1.jpg,a,a\ntest/b/2.jpg,b,a")
    report = fundus_tf.evaluate(data=data, predictions=table)
    assert (report["failed"], report["metrics"]["accuracy"]["value"]) == (["own/test/a/1.jpg"], 0)


def test_lists_without_a_header_are_read_and_notes_are_not(tmp_path):
    touch(tmp_path, "train/a b.jpg", "valid/2.jpg", "test/3.jpg", "README.txt")
    (tmp_path / "train.txt").write_text("a b.jpg 0\r\n\r\n")
    (tmp_path / "valid.txt").write_text("valid/2.jpg\t1")
    (tmp_path / "test.txt").write_text("image\tDR_level\n3\t2")
    (tmp_path / "notes.txt").write_text("3.jpg is out of focus", "utf-16")
    (tmp_path / "more notes.txt").write_text("3.jpg blurry")
    assert {name: (x[0], x[2]) for name, x in read(tmp_path).items()} == {
        "train/a b.jpg": ("0", "train"),
        "valid/2.jpg": ("1", "validation"),
        "test/3.jpg": ("2", "test"),
    }


def test_check_fails_a_folder_whose_labels_it_did_not_find(tmp_path, cli):
    save(tmp_path / "train/1.png", draw_graded(1, 0))
    (tmp_path / "labels.json").write_text('{"1.png": 0}')
    result = cli("check", tmp_path)
    assert result.exit_code == 1
    assert "NO LABEL WAS FOUND" in result.stdout and "Without a label: 1" in result.stdout


def test_the_contact_sheet_shows_masks_as_they_are_read(tmp_path):
    pixels, vessels, _ = draw_fundus(1, (320, 320), 158)
    save(tmp_path / "images/1.png", pixels)
    save(tmp_path / "masks/1.png", np.uint8(vessels * (1 + (np.arange(320) > 200))))
    tile = np.asarray(Image.open(fundus_tf.check(tmp_path)["contact_sheet"]))[220:380, :160, 1]
    assert dice(tile > 170, vessels[::2, ::2]) > 0.7


@pytest.mark.parametrize(
    ("cells", "kept"), [("x,NA,-,Not graded,,y", ["x", "y"]), ("+,-,?", ["+", "-"])]
)
def test_a_label_that_is_not_known_is_left_out(tmp_path, cells, kept):
    rows = [f"{number}.jpg,{cell}" for number, cell in enumerate(cells.split(","))]
    touch(tmp_path, *(row.partition(",")[0] for row in rows))
    (tmp_path / "labels.csv").write_text("\n".join(["image,label", *rows]))
    assert [each[0] for each in read(tmp_path).values()] == kept


def test_a_raw_twin_does_not_make_a_name_ambiguous(tmp_path):
    (touch(tmp_path, "IMG_1.CR3", "IMG_1.JPG") / "a.csv").write_text("image,label\nIMG_1,x")
    assert list(read(tmp_path)) == ["IMG_1.JPG"]
