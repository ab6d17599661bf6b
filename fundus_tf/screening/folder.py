"""Writes `screen`'s folder, and takes it up again where an earlier call stopped."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from fundus_tf.data.finding import find_photographs
from fundus_tf.errors import FundusError
from fundus_tf.files import path_cell, remove_drafts
from fundus_tf.inference.pictures import write_picture
from fundus_tf.progress import notice, progress_bar
from fundus_tf.screening import report
from fundus_tf.screening.findings import Findings
from fundus_tf.screening.patients import (
    PATIENT_TABLE,
    by_patient,
    read_patients,
    require_replaceable,
    write_patients,
)
from fundus_tf.screening.table import (
    TABLE,
    Fingerprint,
    appending,
    finished_rows,
    place_of,
    write_rows,
)
from fundus_tf.threads import map_ahead

if TYPE_CHECKING:
    from fundus_tf.screening.screener import Screener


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


def _photographs(paths: Sequence[Path]) -> list[Path]:
    """Each once, and without any report's pictures."""
    found: dict[str, Path] = {}
    for path in paths:
        for image in find_photographs(path):
            if image == path or not report.is_own_picture(image):
                found.setdefault(os.path.abspath(image), image)
    return list(found.values())


def _screen_into(
    screener: "Screener", images: Sequence[Path], out: Path, patients: Path | None
) -> list[Findings]:
    models = screener.panel.fingerprint
    report.require_replaceable(out)
    earlier = finished_rows(out / TABLE, models)
    prints = _fingerprints(images, models)
    done, others = _still_true(earlier, prints, out), _of_others(earlier, prints)
    listed = []
    if patients:
        require_replaceable(out / PATIENT_TABLE, patients)
        listed = read_patients(patients, images, [Path(r.image) for r in others if _is_there(r)])
    if done:
        notice(f"{len(done)} of {len(images)} photographs were screened before.")
    if others:
        notice(f"{out / TABLE} also keeps its {len(others)} earlier photograph(s).")
    contents = {each.place: each.content for each in prints.values()}
    before = map(Fingerprint.of_row, earlier)
    if changed := sum(contents.get(each.place, each.content) != each.content for each in before):
        notice(f"{changed} file(s) have changed since they were screened, and get new rows.")
    remove_drafts([*out.iterdir(), *out.glob(f"{report.PICTURES}/*")])

    def process(image: Path) -> Findings:
        findings, pictures = screener.illustrate(image)
        findings = replace(findings, fingerprint=str(prints[image]))
        for kind, pixels in pictures.items():
            write_picture(out / report.picture_path(findings, kind), pixels)
        return findings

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
    people = by_patient(listed, rows)
    write_patients(out, people)
    report.write_report(out, rows, people, screener.panel)
    return rows[len(others) :]


def _fingerprints(images: Sequence[Path], models: str) -> dict[Path, Fingerprint]:
    prints, of_file = {}, partial(Fingerprint.of_file, models=models)
    with progress_bar("Reading", len(images)) as advance:
        for image, fingerprint in zip(images, map_ahead(of_file, images), strict=True):
            prints[image] = fingerprint
            advance()
    return prints


def _still_true(
    earlier: Sequence[Findings], prints: dict[Path, Fingerprint], out: Path
) -> dict[Path, Findings]:
    """A photograph is known by its content, so it may have been moved or renamed."""

    def is_whole(row: Findings) -> bool:
        return row.status == "not_fundus" or (out / report.picture_path(row, "photograph")).exists()

    known = {Fingerprint.of_row(row).content: row for row in earlier if is_whole(row)}
    return {
        image: replace(known[each.content], image=path_cell(image), fingerprint=str(each))
        for image, each in prints.items()
        if each.content in known
    }


def _of_others(earlier: Sequence[Findings], prints: dict[Path, Fingerprint]) -> list[Findings]:
    """The rows that none of these photographs takes over. A deleted file's error goes too."""
    places, contents = {p.place for p in prints.values()}, {p.content for p in prints.values()}

    def stays(row: Findings) -> bool:
        _, content, place = Fingerprint.of_row(row)
        is_all_that_is_left = content not in contents and row.status != "error"
        return place not in places and (_is_there(row) or is_all_that_is_left)

    return list(filter(stays, earlier))


def _is_there(row: Findings) -> bool:
    """A relative path may be from another working folder."""
    return os.path.exists(row.image) and place_of(row.image) == Fingerprint.of_row(row).place
