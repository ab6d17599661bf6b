"""Writes `screen`'s folder, and takes it up again where an earlier call stopped."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, remove_drafts, require_replaceable
from fundus_tf.images.finding import find_photographs
from fundus_tf.inference.pictures import write_picture
from fundus_tf.progress import notice, progress_bar
from fundus_tf.screening import report
from fundus_tf.screening.findings import Findings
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
from fundus_tf.screening.table import (
    NO_CONTENT,
    TABLE,
    Fingerprint,
    appending,
    edited,
    finished_rows,
    photograph_of,
    place_of,
    write_rows,
)
from fundus_tf.threads import map_ahead

if TYPE_CHECKING:
    from fundus_tf.screening.screener import Screener

Prints = dict[Path, Fingerprint]
_REPLACED = "another photograph has since taken this file's name"


def screen_into(
    screener: "Screener", paths: Sequence[Path], out: Path, patients: Path | None
) -> list[Findings]:
    """Returns the findings for `paths`. The folder also keeps those of earlier photographs."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with filelock.FileLock(out / ".lock", timeout=0):
            return _screen_into(screener, _photographs(paths), out, patients)
    except filelock.Timeout:
        raise FundusError(f"Another process is screening into {out}.") from None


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
    earlier = finished_rows(out / TABLE, models)
    if not (out / TABLE).exists():
        ledger = Ledger()
    else:
        ledger = Ledger.read(out) if (out / LEDGER).exists() else recovered_ledger(out, earlier)
    prints = _fingerprints([*images], models)
    _require_no_row_deleted(ledger, earlier, prints, out)
    done, others = _still_true(earlier, prints, out), _of_others(earlier, prints)
    ledger.listed = _following_files(ledger.listed, others, prints)
    if patients or ledger.listed:
        require_replaceable(out / PATIENT_TABLE, PATIENT_HEADER)
    if patients:
        if patients.resolve() == (out / PATIENT_TABLE).resolve():
            raise FundusError(f"{patients} would be written over. Give a table of your own.")
        now = {image: each.photograph for image, each in prints.items()}
        there = {Path(row.image): photograph_of(row) for row in others if _is_there(row)}
        ledger.listed = read_patients(patients, now, there, ledger.listed)
    if done:
        notice(f"{len(done)} of {len(images)} photographs were screened before.")
    if others:
        notice(f"{out / TABLE} also keeps its {len(others)} earlier photograph(s).")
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
    write_rows(out / TABLE, [*others, *done.values()])
    left = [image for image in images if image not in done]
    with (
        appending(out / TABLE) as append,
        progress_bar("Screening", len(images), len(done)) as advance,
    ):
        for image, findings in zip(left, map_ahead(process, left), strict=True):
            done[image] = findings
            append(findings)
            advance()
    rows = [*others, *(done[image] for image in images)]
    write_rows(out / TABLE, rows)
    ledger.names = names_of(rows)
    ledger.write(out)
    if people := by_patient(ledger.listed, {photograph_of(row): row for row in rows}):
        write_patients(out, people)
    elif (out / PATIENT_TABLE).exists():
        notice(f"{out / PATIENT_TABLE} is an earlier call's. Give --patients to renew it.")
    shown = {row.fingerprint: ledger.names[photograph_of(row)] for row in rows}
    for row in rows:
        if row.detail.endswith(_REPLACED):
            shown[row.fingerprint] += " (earlier)"
    report.write_report(out, rows, people, screener.models, shown)
    return rows[len(others) :]


def _fingerprints(images: Sequence[Path], models: str) -> Prints:
    prints, of_file = {}, partial(Fingerprint.of_file, models=models)
    with progress_bar("Reading", len(images)) as advance:
        for image, fingerprint in zip(images, map_ahead(of_file, images), strict=True):
            prints[image] = fingerprint
            advance()
    return prints


def _require_no_row_deleted(
    ledger: Ledger, earlier: Sequence[Findings], prints: Prints, out: Path
) -> None:
    """Unless this call makes it again."""
    kept, renewed = set(map(photograph_of, earlier)), {each.content for each in prints.values()}
    for photograph, name in ledger.names.items():
        if photograph not in kept and _content_of(photograph) not in renewed:
            raise edited(out / TABLE, name)


def _still_true(earlier: Sequence[Findings], prints: Prints, out: Path) -> dict[Path, Findings]:
    """A photograph is known by its content, so it may have been moved or renamed."""

    def is_whole(row: Findings) -> bool:
        # 0.3.0, which wrote no checksum, misread some files.
        if not Fingerprint.of_row(row).checksum:
            return False
        has_picture = (out / report.picture_path(row, "photograph")).exists()
        return has_picture or row.status in ("not_fundus", "unsupported")

    by_content = {Fingerprint.of_row(row).content: row for row in earlier if is_whole(row)}
    found = {
        image: by_content[each.content]
        for image, each in prints.items()
        if each.content in by_content
    }
    return {
        image: prints[image].stamp(replace(row, image=path_cell(image), detail=_own_detail(row)))
        for image, row in found.items()
    }


def _of_others(earlier: Sequence[Findings], prints: Prints) -> list[Findings]:
    """The rows that none of these photographs takes over. That of a path with no file goes.

    A row outlives its file, since a camera's card gives the same name to the next patient.
    """
    places, contents = {p.place for p in prints.values()}, {p.content for p in prints.values()}
    contents.add(NO_CONTENT)
    others = []
    for row in earlier:
        own = Fingerprint.of_row(row)
        is_replaced = own.place in places or row.detail.endswith(_REPLACED)
        is_all_that_is_left = own.content not in contents
        if is_replaced and is_all_that_is_left:
            detail = "; ".join(filter(None, [_own_detail(row), _REPLACED]))
            others.append(own.stamp(replace(row, detail=detail)))
        elif not is_replaced and (_is_there(row) or is_all_that_is_left):
            others.append(own.stamp(row))
    return others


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


def _own_detail(row: Findings) -> str:
    return row.detail.removesuffix(_REPLACED).removesuffix("; ")


def _is_there(row: Findings) -> bool:
    """A relative path may be from another working folder."""
    is_its_path = place_of(row.image) == Fingerprint.of_row(row).place
    return is_its_path and os.path.exists(row.image) and not row.detail.endswith(_REPLACED)
