"""Joins photographs into patients, by the user's table, and finds each one's worse eye."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from fundus_tf.data import columns
from fundus_tf.data.listing import is_table
from fundus_tf.data.namesakes import Namesakes, folded, highest, name_stem
from fundus_tf.data.tables import Row, Table
from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, write_csv
from fundus_tf.progress import notice
from fundus_tf.screening.findings import Findings

PATIENT_TABLE = "screening_by_patient.csv"
_SIDES = {
    **dict.fromkeys(("left", "l", "le", "os"), "left"),
    **dict.fromkeys(("right", "r", "re", "od"), "right"),
}
_SHOWN = ("priority", "image", "status", "dr_grade", "p_referable", "disease")


@dataclass(frozen=True)
class Listed:
    """A row of the user's table. `image` is the screened file, or else the name as it is given."""

    patient: str
    eye: str
    image: str


@dataclass(frozen=True)
class Patient:
    """
    Attributes:
        worse: The findings that decide their priority, and `worse_eye` their side, if known.
        unassessed: How many of their photographs have no grade.
    """

    name: str
    worse_eye: str
    worse: Findings
    photographs: int
    unassessed: int


def read_patients(path: Path, images: Sequence[Path]) -> list[Listed]:
    if not (path.is_file() and is_table(path)):
        raise FundusError(f"{path} is no CSV file or workbook.")
    if not (rows := Table(path).rows(columns.IMAGE, columns.PATIENT)):
        raise FundusError(f"{path} has no rows under a header with the columns image and patient.")
    namesakes, places = Namesakes(images), {os.path.abspath(image): image for image in images}
    listed: dict[str, Listed] = {}
    missing = []
    for row in rows:
        name, patient = row.first_of(columns.IMAGE), row.first_of(columns.PATIENT)
        if not name or folded(patient) in columns.NO_VALUE:
            raise row.error(f"the {'patient' if name else 'image'} is empty")
        exact = places.get(os.path.abspath(path.parent / PureWindowsPath(name).as_posix()))
        found = exact or _named(row, name, namesakes)
        missing += [] if found else [name]
        entry = Listed(patient, _eye(row, name), path_cell(found) if found else name)
        first = listed.setdefault(entry.image, entry)
        if (folded(first.patient), first.eye) != (folded(patient), entry.eye):
            raise row.error(f"{name} is listed before, for another patient or eye")
    if len(missing) == len(rows):
        raise FundusError(f"{path} names none of these photographs. Its first is {missing[0]}.")
    if missing:
        notice(f"{path}: {len(missing)} photograph(s) are not among these, such as {missing[0]}.")
    if strangers := [image for image in images if path_cell(image) not in listed]:
        notice(f"{path}: {len(strangers)} photograph(s) have no patient, such as {strangers[0]}.")
    return list(listed.values())


def _named(row: Row, name: str, namesakes: Namesakes[Path]) -> Path | None:
    written = PureWindowsPath(name)
    found = highest(namesakes.like(written), lambda x: folded(x.name) == folded(written.name))
    if written.parent.name:  # A namesake in another folder may be another patient's.
        found = [
            x for x in found if folded(x.absolute().parent.name) == folded(written.parent.name)
        ]
    if len(found) > 1:
        raise row.error(f"{name} may be {found[0]} or {found[1]}. Give its folder too")
    return found[0] if found else None


def _eye(row: Row, name: str) -> str:
    """As the table gives it, or as the file's name ends, or else empty."""
    if (given := folded(row.first_of(columns.EYE))) not in columns.NO_VALUE:
        if not (side := _SIDES.get(re.sub(r"[\W_]|eye", "", given))):
            raise row.error(f"the eye must be left or right, not {row.first_of(columns.EYE)!r}")
        return side
    ending = re.search(columns.EYE_ENDING, folded(name_stem(name)))
    return _SIDES[re.sub(r"[^a-z]|eye", "", ending[0])] if ending else ""


def by_patient(listed: Sequence[Listed], rows: Sequence[Findings]) -> list[Patient]:
    """The most urgent first."""
    screened = {row.image: row for row in rows}
    people: dict[str, list[tuple[Listed, Findings]]] = defaultdict(list)
    for entry in listed:
        absent = Findings(entry.image, "error", "this photograph was not among those screened")
        people[folded(entry.patient)].append((entry, screened.get(entry.image, absent)))
    patients = map(_patient, people.values())
    return sorted(patients, key=lambda patient: patient.worse.urgency, reverse=True)


def _patient(photographs: Sequence[tuple[Listed, Findings]]) -> Patient:
    # A readable photograph stands in for a failed one only if both are known to be of one eye.
    read = {entry.eye for entry, row in photographs if row.status == "ok" and entry.eye}
    counted = [
        (entry, row) for entry, row in photographs if row.status == "ok" or entry.eye not in read
    ]
    entry, worse = max(counted, key=lambda pair: pair[1].urgency)
    unassessed = sum(row.status != "ok" for _, row in photographs)
    return Patient(photographs[0][0].patient, entry.eye, worse, len(photographs), unassessed)


def write_patients(out: Path, patients: Sequence[Patient]) -> None:
    rows = [
        {"patient": patient.name, "worse_eye": patient.worse_eye}
        | {name: patient.worse.cells()[name] for name in _SHOWN}
        | {"photographs": patient.photographs, "not_assessed": patient.unassessed}
        for patient in patients
    ]
    if rows:
        write_csv(out / PATIENT_TABLE, rows)
    elif (out / PATIENT_TABLE).exists():
        notice(f"{out / PATIENT_TABLE} is an earlier call's. Give --patients to renew it.")
