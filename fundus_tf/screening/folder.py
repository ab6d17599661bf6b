"""Writes `screen`'s folder, and takes it up again where an earlier call stopped."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, remove_drafts, require_replaceable
from fundus_tf.images.finding import find_photographs
from fundus_tf.inference import resumable
from fundus_tf.inference.pictures import write_picture
from fundus_tf.inference.resumable import REPLACED, Prints, edited, photograph_of
from fundus_tf.progress import notice
from fundus_tf.screening import report
from fundus_tf.screening.findings import TABLE, Findings
from fundus_tf.screening.ledger import LEDGER, Ledger
from fundus_tf.screening.migration import recovered_ledger
from fundus_tf.screening.patients import (
    PATIENT_HEADER,
    PATIENT_TABLE,
    Listed,
    by_patient,
    read_patients,
    write_patients,
)

if TYPE_CHECKING:
    from fundus_tf.screening.screener import Screener


def screen_into(
    screener: "Screener", paths: Sequence[Path], out: Path, patients: Path | None
) -> list[Findings]:
    """Returns the findings for `paths`. The folder also keeps those of earlier photographs."""
    with resumable.sole_writer(out):
        return _screen_into(screener, _photographs(paths), out, patients)


def _photographs(paths: Sequence[Path]) -> dict[Path, str]:
    """Each once, with its name in the report, and without any report's pictures."""
    found: dict[str, tuple[Path, str]] = {}
    for path in paths:
        for image in find_photographs(path):
            if image == path or not report.is_own_picture(image):
                name = report.file_name(path_cell(image), path)
                found.setdefault(os.path.abspath(image), (image, name))
    return dict(found.values())


def _screen_into(
    screener: "Screener", images: Mapping[Path, str], out: Path, patients: Path | None
) -> list[Findings]:
    models = screener.models.fingerprint
    require_replaceable(out / report.REPORT, report.REPORT_START)
    earlier = resumable.finished_rows(
        out / TABLE, Findings, models, screener.models.format_1_fingerprint
    )
    if not (out / TABLE).exists():
        ledger = Ledger()
    else:
        ledger = Ledger.read(out) if (out / LEDGER).exists() else recovered_ledger(out, earlier)
    prints = resumable.fingerprints([*images], models)
    _require_no_row_deleted(ledger, earlier, prints, out)
    done = resumable.still_true(earlier, prints, lambda row, image: _is_whole(row, out))
    others = resumable.of_others(earlier, prints)
    ledger.listed = _following_files(ledger.listed, others, prints)
    if patients or ledger.listed:
        require_replaceable(out / PATIENT_TABLE, PATIENT_HEADER)
    if patients:
        if patients.resolve() == (out / PATIENT_TABLE).resolve():
            raise FundusError(f"{patients} would be written over. Give a table of your own.")
        now = {image: each.photograph for image, each in prints.items()}
        there = {Path(row.image): photograph_of(row) for row in others if resumable.is_there(row)}
        ledger.listed = read_patients(patients, now, there, ledger.listed)
    remove_drafts([*out.iterdir(), *out.glob(f"{report.PICTURES}/*")])

    def process(image: Path) -> Findings:
        findings, pictures = screener.illustrate(image)
        findings = prints[image].stamp(findings)
        for kind, pixels in pictures.items():
            write_picture(out / report.picture_path(findings, kind), pixels)
        return findings

    names = ledger.names | {prints[image].photograph: name for image, name in images.items()}

    def names_of(rows: Sequence[Findings]) -> dict[str, str]:
        shown = {photograph_of(row): report.file_name(row.image) for row in rows}
        return {key: names.get(key, name) for key, name in shown.items()}

    # The ledger never names a row that the table lacks, wherever a call is killed.
    replace(ledger, names=names_of(others)).write(out)
    wanted = dict.fromkeys(images) | done
    rows = [
        *others,
        *resumable.completed(out / TABLE, Findings, others, wanted, process, "Screening"),
    ]
    ledger.names = names_of(rows)
    ledger.write(out)
    if people := by_patient(ledger.listed, {photograph_of(row): row for row in rows}):
        write_patients(out, people)
    elif (out / PATIENT_TABLE).exists():
        notice(f"{out / PATIENT_TABLE} is an earlier call's. Give --patients to renew it.")
    shown = {row.fingerprint: ledger.names[photograph_of(row)] for row in rows}
    for row in rows:
        if row.detail.endswith(REPLACED):
            shown[row.fingerprint] += " (earlier)"
    report.write_report(out, rows, people, screener.models, shown)
    return rows[len(others) :]


def _require_no_row_deleted(
    ledger: Ledger, earlier: Sequence[Findings], prints: Prints, out: Path
) -> None:
    """Unless this call makes it again."""
    kept, renewed = set(map(photograph_of, earlier)), {each.content for each in prints.values()}
    for photograph, name in ledger.names.items():
        if photograph not in kept and _content_of(photograph) not in renewed:
            raise edited(out / TABLE, name)


def _is_whole(row: Findings, out: Path) -> bool:
    has_picture = (out / report.picture_path(row, "photograph")).exists()
    return has_picture or row.status in ("not_fundus", "unsupported")


def _following_files(
    listed: Sequence[Listed], others: Sequence[Findings], prints: Prints
) -> list[Listed]:
    """A patient keeps a photograph that has moved."""
    present = {*map(photograph_of, others), *(each.photograph for each in prints.values())}
    moved = {each.content: each.photograph for each in prints.values()}
    return [
        replace(entry, photograph=moved.get(_content_of(entry.photograph)))
        if entry.photograph and entry.photograph not in present
        else entry
        for entry in listed
    ]


def _content_of(photograph: str) -> str:
    return photograph.partition("-")[0]
