"""Joins photographs into patients, by the user's table, and finds each one's worse eye."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.listing import is_table
from fundus_tf.datasets.files.names import (
    NameIndex,
    folded,
    name_stem,
    parts_of,
    shared_depth,
)
from fundus_tf.datasets.files.people import SIDES, eye_in_name, patient_in, patient_key
from fundus_tf.datasets.files.tables import Row, Table
from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, write_csv
from fundus_tf.progress import notice
from fundus_tf.screening.findings import Findings

PATIENT_TABLE = "screening_by_patient.csv"
_COLUMNS = (
    *("patient", "worse_eye", "priority", "image", "status", "dr_grade", "p_referable", "disease"),
    *("photographs", "not_assessed"),
)
PATIENT_HEADER = ",".join(_COLUMNS) + "\n"


@dataclass(frozen=True)
class Listed:
    """A row of the user's table.

    Attributes:
        image: The screened file, or else the name as it is given.
        photograph: Its `Fingerprint.photograph`, or None if it was not screened.
        others: How many more photographs a table of 0.3.0 counted, without naming them.
    """

    patient: str
    eye: str
    image: str
    photograph: str | None
    others: int = 0
    others_not_assessed: int = 0


@dataclass(frozen=True)
class Patient:
    """
    Attributes:
        worse: The findings that decide their priority, and `worse_eye` their side, if known.
        not_assessed: How many of their photographs have no grade.
    """

    patient: str
    worse_eye: str
    worse: Findings
    photographs: int
    not_assessed: int


def read_patients(
    path: Path,
    images: Mapping[Path, str],
    earlier: Mapping[Path, str],
    before: Sequence[Listed] = (),
) -> list[Listed]:
    """The table's entries, after those from `before` that it does not replace.

    Args:
        images: This call's files, each with its `Fingerprint.photograph`.
        earlier: Those of earlier calls. A bare name never fits one, since cameras reuse names.
    """
    if not (path.is_file() and is_table(path)):
        raise FundusError(f"{path} is no CSV file or workbook.")
    if not (rows := Table(path).rows(columns.IMAGE, columns.PATIENT)):
        raise FundusError(f"{path} has no rows under a header with the columns image and patient.")
    photographs = {**earlier, **images}
    known = {_claim(entry) for entry in before if entry.photograph}
    listed: dict[tuple[str, str | None], Listed] = {}
    for row, found in zip(rows, _photographs_of(rows, [*images], [*earlier]), strict=True):
        if not (name := row.first_of(columns.IMAGE)):
            raise row.error("the image is empty")
        entry = Listed(patient_in(row), _eye(row, name), name, None)
        if found:
            entry = replace(entry, image=path_cell(found), photograph=photographs[found])
        elif _claim(entry) in known:  # A table that grows day by day lists earlier days too.
            continue
        first = listed.setdefault((entry.image, entry.photograph), entry)
        if (patient_key(first.patient), first.eye) != (patient_key(entry.patient), entry.eye):
            raise row.error(f"{name} is listed before, for another patient or eye")
    missing = [entry.image for entry in listed.values() if not entry.photograph]
    if missing and len(missing) == len(rows):
        raise FundusError(f"{path} names none of these photographs. Its first is {missing[0]}.")
    if missing:
        notice(f"{path}: {len(missing)} photograph(s) are not among these, such as {missing[0]}.")
    entries = [*_not_replaced(before, listed.values()), *listed.values()]
    claimed = {entry.photograph for entry in entries}
    if strangers := [image for image in images if images[image] not in claimed]:
        notice(f"{path}: {len(strangers)} photograph(s) have no patient, such as {strangers[0]}.")
    return entries


def _claim(entry: Listed) -> tuple[str, str]:
    return patient_key(entry.patient), folded(name_stem(entry.image))


def _not_replaced(before: Sequence[Listed], now: Collection[Listed]) -> list[Listed]:
    """A later table may give a photograph to another patient, or mend a name that fitted none."""
    photographs = {entry.photograph for entry in now}
    eyes = {(patient_key(entry.patient), entry.eye) for entry in now}

    def stays(entry: Listed) -> bool:
        if entry.photograph:
            return entry.photograph not in photographs
        return (patient_key(entry.patient), entry.eye) not in eyes

    return list(filter(stays, before))


def _photographs_of(
    rows: Sequence[Row], images: Sequence[Path], earlier: Sequence[Path]
) -> Iterator[Path | None]:
    """The one whose path ends as each row's does. Others of its name may be other patients'."""
    places = {os.path.abspath(image): image for image in (*earlier, *images)}
    now, before = (NameIndex(Path(os.path.abspath(x)) for x in each) for each in (images, earlier))
    names = [PureWindowsPath(row.first_of(columns.IMAGE)) for row in rows]
    # Full paths may be another machine's, so the folders that they all share do not count.
    shared = shared_depth(parts_of(name)[:-1] for name in names if name.root)
    is_nested = any(len(name.parts) > shared + 1 for name in names if name.root)
    for row, name in zip(rows, names, strict=True):
        parts = parts_of(name)[shared - (not is_nested) if name.root else 0 :]
        # A bare name says too little to claim an earlier day's photograph.
        fitting = now.ending_in(parts) + (before.ending_in(parts) if len(parts) > 1 else [])
        found = [places[str(path)] for path in fitting]
        if exact := places.get(os.path.abspath(row.table.parent / name.as_posix())):
            found = [exact]
        found = [x for x in found if folded(x.name) == folded(name.name)] or found
        if len(found) > 1:
            raise row.error(f"{name.name} may be {found[0]} or {found[1]}. Give its folder too")
        yield found[0] if found else None


def _eye(row: Row, name: str) -> str:
    """As the table gives it, or as the file's name does, or else empty."""
    if columns.is_empty(given := row.first_of(columns.EYE)):
        return eye_in_name(name_stem(name))
    if not (side := SIDES.get(re.sub(r"[\W_]|eye", "", folded(given)))):
        raise row.error(f"the eye must be left or right, not {given!r}")
    return side


def by_patient(listed: Sequence[Listed], rows: Mapping[str, Findings]) -> list[Patient]:
    """The most urgent first. `rows` are by `Fingerprint.photograph`."""
    people: dict[str, list[tuple[Listed, Findings]]] = defaultdict(list)
    for entry in listed:
        absent = Findings(entry.image, "error", "this photograph was not among those screened")
        people[patient_key(entry.patient)].append((entry, rows.get(entry.photograph or "", absent)))
    patients = map(_patient, people.values())
    return sorted(patients, key=lambda patient: patient.worse.urgency, reverse=True)


def _patient(photographs: Sequence[tuple[Listed, Findings]]) -> Patient:
    # A readable photograph stands in for a failed one only if both are known to be of one eye.
    read = {entry.eye for entry, row in photographs if row.status == "ok" and entry.eye}
    counted = [
        (entry, row) for entry, row in photographs if row.status == "ok" or entry.eye not in read
    ]
    entry, worse = max(counted, key=lambda pair: pair[1].urgency)
    count = sum(1 + each.others for each, _ in photographs)
    unread = sum((row.status != "ok") + each.others_not_assessed for each, row in photographs)
    return Patient(photographs[0][0].patient, entry.eye, worse, count, unread)


def write_patients(out: Path, patients: Sequence[Patient]) -> None:
    cells = (vars(patient) | patient.worse.cells() for patient in patients)
    write_csv(out / PATIENT_TABLE, ({name: x[name] for name in _COLUMNS} for x in cells))
