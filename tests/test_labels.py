"""What labels mean: which scale, which class is the finding, and who the patient is."""

import json

import numpy as np
import pytest
from drawings import draw_graded, save

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.datasets.classes import positive_class
from fundus_tf.datasets.files.people import eye_in_name, people_in_names
from fundus_tf.files import read_csv

GRADES = np.arange(20) % 5


@pytest.fixture(scope="module")
def photographs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded")
    for number, grade in enumerate(GRADES):
        save(folder / f"{number:02}.png", draw_graded(700 + number, grade))
    return folder


@pytest.fixture
def labelled(photographs):
    def write(labels, name="labels.csv"):
        rows = [f"{number:02}.png,{label}" for number, label in enumerate(labels)]
        (photographs / name).write_text("\n".join(["image,label", *rows]))
        return photographs / name

    return write


@pytest.fixture(scope="module")
def answers(grader, photographs):
    return fundus_tf.load(grader).predict(sorted(photographs.glob("*.png")))


def test_yes_and_no_are_not_scored_as_grades(grader, labelled, answers, cli):
    call = ("evaluate", "--weights", grader, "--json", "--data", labelled(1 * (GRADES > 1)))
    refused, option = cli(*call), "--relabel 0=not_referable,1=referable"
    assert (refused.exit_code, option in refused.stderr) == (2, True)
    report = json.loads(cli(*call, *option.split()).stdout)
    right = np.array([answer.refer for answer in answers]) == (GRADES > 1)
    assert report["metrics"]["accuracy"]["value"] == right.mean() > 0.7


def test_a_relabel_that_explains_nothing_settles_nothing(grader, labelled):
    labels = [*(1 * (GRADES[1:] > 1)), "-"]
    with pytest.raises(FundusError, match="names none of the labels"):
        fundus_tf.evaluate(grader, labelled(labels[:-1]), relabel={"referable": 1})
    with pytest.raises(FundusError, match="several scales"):
        fundus_tf.evaluate(grader, labelled(labels), relabel={"-": 0})


def test_answers_of_yes_or_no_are_not_scored_as_grades(labelled):
    truth, is_referable = labelled(GRADES), 1 * (GRADES > 1)
    with pytest.raises(FundusError, match="only 0 and 1"):
        fundus_tf.evaluate(data=truth, predictions=labelled(is_referable, "p.csv"))
    words = labelled(np.array(["not_referable", "referable"])[is_referable], "p.csv")
    assert fundus_tf.evaluate(data=truth, predictions=words)["confusion"] == [[8, 0], [0, 12]]


def test_grades_from_0_to_3_may_be_messidors(grader, labelled, tmp_path):
    table = labelled(GRADES.clip(0, 3))
    with pytest.raises(FundusError, match=r"1=not_referable,2=referable,3=referable .*Messidor"):
        fundus_tf.evaluate(grader, table)
    with pytest.raises(FundusError, match="Messidor"):
        fundus_tf.train("ammf-idrid", table, preset="smoke", out=tmp_path / "run")
    assert "qwk" in fundus_tf.evaluate(grader, table, relabel={n: n for n in range(4)})["metrics"]


def test_names_stand_for_grades_once_told(grader, labelled):
    names = np.array(["anodr", "bmilddr", "cmoderatedr", "dseveredr", "eproliferativedr"])
    table = labelled(names[GRADES], "named.csv")
    with pytest.raises(FundusError, match="--relabel"):
        fundus_tf.evaluate(grader, table)
    told = fundus_tf.evaluate(grader, table, relabel={x.upper(): n for n, x in enumerate(names)})
    assert told == fundus_tf.evaluate(grader, labelled(GRADES))


def test_the_referral_that_predict_returns_is_the_one_that_is_scored(
    grader, labelled, photographs, cli, tmp_path
):
    from fundus_tf.inference.keras_file import open_model

    model = open_model(grader / "model.keras")
    end = model.layers[-1]
    keen = type(end)(end.description | {"referral_threshold": 0.03})(end.input)
    type(model)(model.input, keen).save(weights := tmp_path / "keen.keras")
    cli("predict", *sorted(photographs.glob("*.png")), "--weights", weights, "--out", tmp_path)
    rows = read_csv(tmp_path / "predictions.csv")
    referred = np.array([row["refer"] == "1" for row in rows])
    assert referred.tolist() == [float(row["p_referable"]) >= 0.03 for row in rows]
    assert referred.tolist() != [int(row["label"]) > 1 for row in rows]
    for source in ({"weights": weights}, {"predictions": tmp_path / "predictions.csv"}):
        metrics = fundus_tf.evaluate(data=labelled(GRADES), **source)["metrics"]
        assert metrics["referable_sensitivity"]["value"] == referred[GRADES > 1].mean()
        assert metrics["referable_specificity"]["value"] == (~referred[GRADES < 2]).mean()


def test_a_tool_that_never_finds_disease_has_no_sensitivity(labelled):
    def scored(ill, well, **options):
        truth, theirs = labelled(np.where(GRADES > 0, ill, well)), labelled([well] * 20, "p.csv")
        metrics = fundus_tf.evaluate(data=truth, predictions=theirs, **options)["metrics"]
        return metrics["sensitivity"]["value"], metrics["specificity"]["value"]

    assert scored("dr", "nodr") == (0, 1)
    assert scored("enfermo", "sano") == (None, None)
    assert scored("enfermo", "sano", relabel={"sano": "healthy"}) == (0, 1)


@pytest.mark.parametrize(
    "pair",
    [
        *("nodr dr", "anodr bdr", "2_normal 1_cataract", "NRG RG", "nonreferable referable"),
        *("gradable ungradable", "gradable not_gradable", "normal not_normal", "N Y", "0 1"),
        *(
            "negative positive",
            "False True",
            "no_tumour tumour",
            "healthy NPDR",
            "other glaucoma",
            "glaucoma-free suspect",
        ),
    ],
)
def test_the_names_tell_the_finding_in_either_order(pair):
    names = pair.split()
    assert positive_class(names) == positive_class(names[::-1]) == names[1]


@pytest.mark.parametrize(
    "pair", ["male female", "cataract glaucoma", "NPDR proliferative", "mild_DR severe"]
)
def test_other_names_tell_none(pair):
    assert positive_class(pair.split()) is None


@pytest.mark.parametrize(
    "name",
    [
        *("RET{n:03}{OD}", "{n}_{OD}_{shot}", "{n}_{left}_macula", "P{n}-{L}-{shot}", "{n}{L}"),
        *(
            "{OD}_{n:03}",
            "img_{L}_{n}",
            "{left}_{n}",
            "{n} {left} eye ({shot})",
            "{n}_{L}{shot}",
            "{n}_2024_10{shot}{n}{n}_{OD}",
            "{left}_patient_{n}",
            "site_{n}_{shot}_{OD}",
        ),
    ],
)
def test_both_eyes_and_all_shots_are_one_patient(name):
    eyes = [{"OD": "OD", "left": "right", "L": "R"}, {"OD": "OS", "left": "left", "L": "L"}]
    shots = [(n, eye, shot) for n in range(1, 21) for eye in eyes for shot in (1, 2)]
    stems = [name.format(n=n, shot=shot, **eye) for n, eye, shot in shots]
    people = people_in_names(stems)
    assert len(set(people)) == len(set(zip(people, np.repeat(range(20), 4), strict=True))) == 20
    assert [eye_in_name(stem) for stem in stems] == [eye["left"] for _, eye, _ in shots]


@pytest.mark.parametrize("stem", ["bright_1", "photos", "12_left_right", "R1_0042"])
def test_other_names_give_no_eye(stem):
    assert eye_in_name(stem) == ""
