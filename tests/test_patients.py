from pathlib import Path

import pytest

from fundus_tf import FundusError
from fundus_tf.files import read_csv
from fundus_tf.screening.findings import Findings
from fundus_tf.screening.patients import PATIENT_TABLE, by_patient, read_patients, write_patients

ROWS = [
    Findings("in/1_left.jpg", "ok", dr_grade=0, priority="none_found"),
    Findings("in/1_right.jpg", "ok", dr_grade=3, priority="urgent"),
    Findings("in/2_left.jpg", "ok", dr_grade=0, priority="none_found"),
    Findings("in/2_right.jpg", "ungradable"),
    Findings("in/again/2_right.jpg", "ok", dr_grade=1, priority="mild"),
]


def listed_in(tmp_path, text, images, earlier=(), before=()):
    (tmp_path / "patients.csv").write_text(text)
    now, then = ({Path(name): name for name in names} for names in (images, earlier))
    return read_patients(tmp_path / "patients.csv", now, then, before)


def patients(tmp_path, text):
    rows = {row.image: row for row in ROWS}
    return by_patient(listed_in(tmp_path, text, rows), rows)


def verdicts(found):
    return [(each.patient, each.worse_eye, each.worse.priority) for each in found]


@pytest.mark.parametrize(
    "text",
    [
        "image,patient\n1_left.jpg,Ann\n1_right.jpg,Ann\n",
        "image,patient\n1_left.jpg,Ann\n1_right.jpg,ann\n1_left,ANN",
        "Clinic list\n\nPatient ID;File;Eye\nAnn;1_LEFT;OS\n;;\nANN;in\\1_right.JPG;Right eye\n",
    ],
)
def test_the_worse_eye_decides_however_the_table_was_saved(tmp_path, text):
    assert verdicts(patients(tmp_path, text)) == [("Ann", "right", "urgent")]


def test_an_unread_or_missing_eye_never_leaves_a_patient_healthy(tmp_path):
    table = "image,patient\n2_left,Bo\nin/2_right,Bo\n1_left,Cy\n3_right,Cy\n"
    assert verdicts(patients(tmp_path, table)) == [
        ("Bo", "right", "not_assessed"),
        ("Cy", "right", "not_assessed"),
    ]
    retaken = patients(tmp_path, table + "again/2_right,Bo\n")
    assert verdicts(retaken)[1] == ("Bo", "right", "mild")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,patient\n2_right,Bo", "Give its folder"),
        ("image,patient\n1_left,Ann\n1_left,Bo", "listed before"),
        ("image,patient\n1_left,", "patient is empty"),
        ("image,patient\n1_left,unknown", "patient is unknown"),
        ("image,patient\n1_left,4.3E+11", "rounded"),
        ("image,patient,eye\n1_left,Ann,both", "left or right"),
        ("image,patient\n9,Ann", "names none"),
        ("image,age\n1_left,60", "columns image and patient"),
    ],
)
def test_an_ambiguous_table_names_its_fault(tmp_path, text, message):
    with pytest.raises(FundusError, match=message):
        patients(tmp_path, text)


def test_a_patients_name_is_no_formula(tmp_path):
    write_patients(tmp_path, patients(tmp_path, "image,patient\n1_left,=1+1"))
    assert read_csv(tmp_path / PATIENT_TABLE)[0]["patient"] == "'=1+1"


def test_a_namesake_in_another_folder_is_never_taken_for_a_patients(tmp_path):
    def found(text, *earlier):
        listed = listed_in(tmp_path, f"image,patient\n{text}", ["in/P1/v1/left.jpg"], earlier)
        return [bool(entry.photograph) for entry in listed]

    assert found("P1/v1/left.jpg,P1\nP2/v1/left.jpg,P2") == [True, False]
    assert found("D:\\eyes\\P1\\v1\\left.jpg,P1\nD:\\eyes\\P2\\v1\\left.jpg,P2") == [True, False]
    monday = "monday/2.jpg"
    assert found("left,P1\n2.jpg,P2\nmonday/2.jpg,P3", monday) == [True, False, True]


def test_a_number_is_one_patient_with_or_without_its_zeros(tmp_path):
    assert len(patients(tmp_path, "image,patient\n1_left,007\n1_right,7")) == 1


def test_a_return_visit_for_one_eye_leaves_the_other_unread(tmp_path):
    first = listed_in(tmp_path, "image,patient\n1_left,Ann\n1_right,Ann", ["1_left.jpg"])
    listed = listed_in(tmp_path, "image,patient\n2_left,Ann", ["2_left.jpg"], before=first)
    assert [entry.eye for entry in listed if not entry.photograph] == ["right"]


def test_a_later_table_adds_to_an_earlier_one_and_may_correct_it(tmp_path):
    def later(text, *images):
        listed = listed_in(tmp_path, f"image,patient\n{text}", images, before=monday)
        return [(entry.patient, entry.photograph) for entry in listed]

    monday = listed_in(tmp_path, "image,patient\n1,Ann\n22,Bo", ["mon/1.jpg", "mon/2.jpg"])
    kept = [("Ann", "mon/1.jpg"), ("Bo", None)]
    assert later("3,Cy", "tue/3.jpg") == [*kept, ("Cy", "tue/3.jpg")]
    assert later("1,Ann\n3,Cy", "tue/3.jpg") == [*kept, ("Cy", "tue/3.jpg")]
    assert later("1,Di\n2,Bo", "mon/1.jpg", "mon/2.jpg") == [
        ("Di", "mon/1.jpg"),
        ("Bo", "mon/2.jpg"),
    ]
