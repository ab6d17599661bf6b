"""Takes up a folder that has no ledger: one of 0.3.0, or a copy without its hidden files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fundus_tf.datasets.files.tables import cell_text
from fundus_tf.files import is_ours, read_csv
from fundus_tf.inference.resumable import Fingerprint, edited, photograph_of
from fundus_tf.screening.findings import TABLE, Findings
from fundus_tf.screening.ledger import Ledger
from fundus_tf.screening.patients import PATIENT_HEADER, PATIENT_TABLE, Listed
from fundus_tf.screening.report import REPORT, file_name

# The report words the disease in its own way.
_COMPARED = ("status", "priority", "p_good", "dr_grade", "p_referable", "p_any_disease")


def recovered_ledger(out: Path, rows: Sequence[Findings]) -> Ledger:
    _require_as_reported(out, [row for row in rows if not Fingerprint.of_row(row).checksum])
    return Ledger({photograph_of(row): file_name(row.image) for row in rows}, [*_listed(out, rows)])


def _require_as_reported(out: Path, rows: Sequence[Findings]) -> None:
    """A row without a checksum is held to its copy in the report."""
    page = (out / REPORT).read_text("utf-8", "replace") if (out / REPORT).exists() else ""
    if not (rows and (data := re.search(r'id="data">(.*?)</script>', page, re.DOTALL))):
        return
    reported: dict[str, list[list[object]]] = {}
    for shown in json.loads(data[1])["photographs"]:
        reported.setdefault(shown["image"], []).append([shown[name] for name in _COMPARED])
    for row in rows:
        cells = [getattr(row, name) for name in _COMPARED]
        if cells not in reported.get(row.image, [cells]):
            raise edited(out / TABLE, row.image)


def _listed(out: Path, rows: Sequence[Findings]) -> Iterator[Listed]:
    """That table names only each patient's worse eye, and counts their other photographs."""
    table = out / PATIENT_TABLE
    # A file's name may have been reused, so the answers must agree too.
    by_cells = {_identity(row.cells()): row for row in rows}
    for row in read_csv(table) if is_ours(table, PATIENT_HEADER) else ():
        image, worse = row["image"], by_cells.get(_identity(row))
        yield Listed(
            cell_text(row["patient"]),
            row["worse_eye"],
            image,
            photograph_of(worse) if worse else None,
            others=int(row["photographs"]) - 1,
            others_not_assessed=int(row["not_assessed"]) - (row["status"] != "ok"),
        )


def _identity(cells: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(str(cells[name] or "") for name in ("image", "status", "p_referable"))
