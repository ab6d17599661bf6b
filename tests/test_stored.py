"""What a user stored with an earlier release opens whole. `stored/` says how it was made."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from drawings import draw_graded, save

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.files import read_csv
from fundus_tf.screening.findings import MEASURES, Findings

WEIGHTS = dict.fromkeys(("quality", "dr", "disease"), "screening.keras") | {"vessels": "rcar.keras"}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).parent / "stored/format_1.tar.xz", tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("weights", "name"),
    [
        *((f"{name}.keras", name) for name in ("rcar", "fgmas", "ammf", "melcnet", "svm")),
        ("rcar_saved_model", "rcar"),
        ("run", "run"),
        ("run/saved_model", "run"),
    ],
)
def test_each_model_answers_as_it_did(weights, name):
    found = [
        result.probability[::4, ::4] if name == "rcar" else list(result.probabilities.values())
        for result in fundus_tf.load(weights).predict("photographs")
    ]
    np.testing.assert_allclose(found, np.load("answers.npz")[name], atol=2e-3)


def test_a_run_is_finished_compares_and_keeps_its_test_split():
    assert fundus_tf.train("ammf-idrid", "clinic", preset="smoke", out="run") == Path("run")
    table = Path("clinic/labels.csv")
    table.write_text(re.sub(r",0+(?=\d)", ",", table.read_text()))
    report = fundus_tf.evaluate("run", "clinic", out="again")
    before = json.loads(Path("run/evaluation/metrics.json").read_text())
    assert (report["confusion"], report["positive_class"]) == (before["confusion"], "dr")
    assert fundus_tf.compare(["run", "again"])[1].differences["accuracy"]["value"] == 0
    with pytest.raises(FundusError, match="Name its run folder"):
        fundus_tf.evaluate(shutil.copyfile("run/model.keras", "alone.keras"), "clinic")


def test_an_unfinished_run_goes_on_with_its_own_split():
    splits = read_csv(Path("unfinished_run/splits.csv"))
    run = fundus_tf.train("ammf-idrid", "clinic", preset="smoke", out="unfinished_run")
    assert read_csv(run / "splits.csv") == splits
    scored = [row["image"] for row in read_csv(run / "evaluation/per_image.csv")]
    assert scored == [row["name"] for row in splits if row["split"] == "test"]


def test_a_screening_folder_keeps_its_rows_and_patients():
    def without_fingerprint(row):
        return {name: value for name, value in row.items() if name != "fingerprint"}

    table, people = Path("screened/screening.csv"), Path("screened/screening_by_patient.csv")
    rows, patients = read_csv(table), read_csv(people)
    save(Path("later/9.png"), draw_graded(9, 0))
    table.write_text((text := table.read_text()).replace(",urgent,", ",mild,"))
    with pytest.raises(FundusError, match="was edited"):
        fundus_tf.screen("later", "screened", **WEIGHTS)
    table.write_text(text)
    fundus_tf.screen("later", "screened", **WEIGHTS)
    added = dict.fromkeys(Findings.LATER_COLUMNS, "")
    kept = list(map(without_fingerprint, read_csv(table)[:3]))
    assert kept == [without_fingerprint(row) | added for row in rows]
    fundus_tf.screen("later", "screened", **WEIGHTS)
    assert list(map(without_fingerprint, read_csv(table)[:3])) == kept
    assert read_csv(people) == patients

    before = json.loads(Path("screened.json").read_text())
    for old, new in zip(before, fundus_tf.screener(**WEIGHTS).screen("photographs"), strict=True):
        answers = {name: old[name] for name in without_fingerprint(old) if name not in MEASURES}
        assert {name: vars(new)[name] for name in answers} == pytest.approx(answers, abs=2e-3)
