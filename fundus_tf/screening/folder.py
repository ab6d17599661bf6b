"""Writes `screen`'s folder, and takes it up again where an earlier call stopped."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import filelock

from fundus_tf.data.digests import file_digest
from fundus_tf.data.photographs import find_photographs
from fundus_tf.errors import FundusError
from fundus_tf.files import DRAFT_PREFIX, path_cell, remove
from fundus_tf.inference.pictures import write_picture
from fundus_tf.progress import notice, progress_bar
from fundus_tf.screening import report
from fundus_tf.screening.findings import Findings
from fundus_tf.screening.patients import by_patient, read_patients, write_patients
from fundus_tf.screening.table import TABLE, appending, fingerprint, finished_rows, write_rows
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
    prints = dict(zip(images, _fingerprints(images, models), strict=True))
    done, others = _sort_out(earlier, prints, out)
    listed = (
        read_patients(patients, [*(Path(r.image) for r in others), *images]) if patients else []
    )
    if done:
        notice(f"{len(done)} of {len(images)} photographs were screened before.")
    if others:
        notice(f"{out / TABLE} also keeps its {len(others)} earlier photograph(s).")
    for draft in [*out.glob(f"{DRAFT_PREFIX}*"), *out.glob(f"{report.PICTURES}/{DRAFT_PREFIX}*")]:
        remove(draft)

    def process(image: Path) -> Findings:
        findings, pictures = screener.illustrate(image)
        findings = replace(findings, fingerprint=prints[image])
        for kind, pixels in pictures.items():
            write_picture(out / report.pictures_of(findings)[kind], pixels)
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


def _fingerprints(images: Sequence[Path], models: str) -> list[str]:
    with progress_bar("Reading", len(images)) as advance:
        prints = []
        for digest in map_ahead(file_digest, images):
            prints.append(fingerprint(models, digest))
            advance()
    return prints


def _sort_out(
    earlier: Sequence[Findings], prints: dict[Path, str], out: Path
) -> tuple[dict[Path, Findings], list[Findings]]:
    """The earlier rows that still hold for these photographs, and those of other photographs.

    A photograph is known by its name and content, so that its folder may have moved.
    """
    known = {(Path(row.image).name, row.fingerprint): row for row in earlier}
    done = {
        image: replace(row, image=path_cell(image))
        for image, each in prints.items()
        if (row := known.get((image.name, each)))
        and all((out / path).exists() for path in report.pictures_of(row).values())
    }
    places, named = set(map(os.path.abspath, prints)), {(i.name, p) for i, p in prints.items()}

    def is_superseded(row: Findings) -> bool:
        has_moved = (Path(row.image).name, row.fingerprint) in named
        return has_moved or os.path.abspath(row.image) in places

    return done, [row for row in earlier if not is_superseded(row)]
