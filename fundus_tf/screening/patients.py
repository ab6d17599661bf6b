"""Joins photographs into patients, by the user's table, and finds each one's worse eye."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath, PureWindowsPath

from fundus_tf.data import columns
from fundus_tf.data.listing import is_table
from fundus_tf.data.namesakes import folded, name_stem, shared_depth, stem_of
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
_COLUMNS = (
    *("patient", "worse_eye", "priority", "image", "status", "dr_grade", "p_referable", "disease"),
    *("photographs", "not_assessed"),
)


@dataclass(frozen=True)
class Listed:
    """A row of the user's table. `image` is the screened file, or else the name as it is given."""

    patient: str
    eye: str
    image: str
    is_screened: bool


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


def read_patients(path: Path, images: Sequence[Path], earlier: Sequence[Path] = ()) -> list[Listed]:
    """A name without a folder never fits an `earlier` call's photograph: cameras reuse names."""
    if not (path.is_file() and is_table(path)):
        raise FundusError(f"{path} is no CSV file or workbook.")
    if not (rows := Table(path).rows(columns.IMAGE, columns.PATIENT)):
        raise FundusError(f"{path} has no rows under a header with the columns image and patient.")
    listed: dict[tuple[str, bool], Listed] = {}
    for row, found in zip(rows, _photographs_of(rows, images, earlier), strict=True):
        name, patient = row.first_of(columns.IMAGE), row.first_of(columns.PATIENT)
        if not name or folded(patient) in columns.NO_VALUE:
            raise row.error(f"the {'patient' if name else 'image'} is empty")
        entry = Listed(patient, _eye(row, name), path_cell(found) if found else name, bool(found))
        first = listed.setdefault((entry.image, entry.is_screened), entry)
        if (folded(first.patient), first.eye) != (folded(patient), entry.eye):
            raise row.error(f"{name} is listed before, for another patient or eye")
    missing = [entry.image for entry in listed.values() if not entry.is_screened]
    if len(missing) == len(listed):
        raise FundusError(f"{path} names none of these photographs. Its first is {missing[0]}.")
    if missing:
        notice(f"{path}: {len(missing)} photograph(s) are not among these, such as {missing[0]}.")
    if strangers := [image for image in images if (path_cell(image), True) not in listed]:
        notice(f"{path}: {len(strangers)} photograph(s) have no patient, such as {strangers[0]}.")
    return list(listed.values())


def _photographs_of(
    rows: Sequence[Row], images: Sequence[Path], earlier: Sequence[Path]
) -> Iterator[Path | None]:
    """The one whose path ends as each row's does. Any other namesake may be another patient's."""
    places = {os.path.abspath(image): image for image in (*earlier, *images)}
    endings: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for shortest, group in ((1, images), (2, earlier)):
        for image in group:
            parts = _parts(Path(os.path.abspath(image)))
            for length in range(shortest, len(parts) + 1):
                endings[parts[-length:]].append(image)
    names = [PureWindowsPath(row.first_of(columns.IMAGE)) for row in rows]
    # Full paths may be another machine's, so the folders that they all share do not count.
    shared = shared_depth(_parts(name)[:-1] for name in names if name.root)
    is_nested = any(len(name.parts) > shared + 1 for name in names if name.root)
    for row, name in zip(rows, names, strict=True):
        found = endings.get(_parts(name)[shared - (not is_nested) if name.root else 0 :], [])
        if exact := places.get(os.path.abspath(row.table.parent / name.as_posix())):
            found = [exact]
        found = [x for x in found if folded(x.name) == folded(name.name)] or found
        if len(found) > 1:
            raise row.error(f"{name.name} may be {found[0]} or {found[1]}. Give its folder too")
        yield found[0] if found else None


def _parts(path: PurePath) -> tuple[str, ...]:
    return (*map(folded, path.parent.parts), stem_of(path))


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
        people[folded(entry.patient)].append(
            (entry, screened[entry.image] if entry.is_screened else absent)
        )
    patients = map(_patient, people.values())
    return sorted(patients, key=lambda patient: patient.worse.urgency, reverse=True)


def _patient(photographs: Sequence[tuple[Listed, Findings]]) -> Patient:
    # A readable photograph stands in for a failed one only if both are known to be of one eye.
    read = {entry.eye for entry, row in photographs if row.status == "ok" and entry.eye}
    counted = [
        (entry, row) for entry, row in photographs if row.status == "ok" or entry.eye not in read
    ]
    entry, worse = max(counted, key=lambda pair: pair[1].urgency)
    not_assessed = sum(row.status != "ok" for _, row in photographs)
    return Patient(photographs[0][0].patient, entry.eye, worse, len(photographs), not_assessed)


def require_replaceable(table: Path, given: Path) -> None:
    header = ",".join(_COLUMNS).encode()
    if table.exists() and (
        table.samefile(given) or table.read_bytes().splitlines()[:1] != [header]
    ):
        raise FundusError(f"{table} would be written over. Move it, or choose another --out.")


def write_patients(out: Path, patients: Sequence[Patient]) -> None:
    if patients:
        cells = (vars(patient) | patient.worse.cells() for patient in patients)
        write_csv(out / PATIENT_TABLE, ({name: x[name] for name in _COLUMNS} for x in cells))
    elif (out / PATIENT_TABLE).exists():
        notice(f"{out / PATIENT_TABLE} is an earlier call's. Give --patients to renew it.")
