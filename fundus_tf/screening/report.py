"""Writes `index.html`, which needs no server and no network."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import jinja2

from fundus_tf import __version__
from fundus_tf.files import write_text
from fundus_tf.inference.weights import short_name
from fundus_tf.screening.findings import PRIORITIES, Findings
from fundus_tf.screening.patients import Patient

if TYPE_CHECKING:
    from fundus_tf.screening.models import ScreeningModels

REPORT, PICTURES = "index.html", "screening_pictures"
REPORT_START = r'(?s).{0,500}<meta name="generator" content="fundus-tf'
_KINDS = ("photograph", "vessels", "heat")
_PRIORITY_WORDS = ("None found", "Mild signs", "Not assessed", "Refer", "Urgent")
_DISEASE_WORDS = {"dr": "diabetic retinopathy", "amd": "macular degeneration"}


def picture_path(row: Findings, kind: str) -> str:
    """Named by content, so that no file's name or second photograph can clash with another."""
    return f"{PICTURES}/{'-'.join(row.fingerprint.split('-')[:2])}_{kind}.jpg"


def file_name(image: str, given: Path | None = None) -> str:
    """What the report calls a file. It is passed on, so it shows no folder above those `given`."""
    path = PureWindowsPath(image)  # Splits at either kind of slash.
    if not (path.anchor or ".." in path.parts):
        return image
    if given and given != Path(image):
        return (
            Path(os.path.abspath(image)).relative_to(Path(os.path.abspath(given)).parent).as_posix()
        )
    return path.name


def is_own_picture(path: Path) -> bool:
    return path.parent.name == PICTURES and bool(re.fullmatch(r"[0-9a-f-]{23}_\w+\.jpg", path.name))


def write_report(
    out: Path,
    rows: Sequence[Findings],
    patients: Sequence[Patient],
    models: "ScreeningModels",
    names: Mapping[str, str],
) -> None:
    """`names` are what to call the rows, by their fingerprints."""
    normal, *ill = models.output("disease").classes
    diseases = {name: _DISEASE_WORDS.get(name, name.replace("_", " ")) for name in ill}
    count = {1: "", 2: "two", 3: "three", 4: "four"}.get(len(ill), len(ill))
    none_found = (
        f"none of these {count} diseases found" if count else f"no {diseases[ill[0]]} found"
    )
    words = diseases | {normal: none_found}

    def shown(row: Findings) -> dict[str, Any]:
        cells = {name: value for name, value in asdict(row).items() if name != "fingerprint"}
        cells["image"] = names.get(row.fingerprint) or file_name(row.image)
        if row.disease == normal and row.dr_grade:  # The two models disagree.
            cells["disease"] = "retinopathy by its grade; no other disease found"
        elif row.disease:
            cells["disease"] = words.get(row.disease, row.disease)
        paths = {kind: picture_path(row, kind) for kind in _KINDS}
        return cells | {"pictures": {k: path for k, path in paths.items() if (out / path).exists()}}

    counts = Counter(row.priority for row in rows)
    priorities = dict(reversed([*zip(PRIORITIES, _PRIORITY_WORDS, strict=True)]))
    data = {
        "priorities": list(priorities.items()),
        "photographs": list(map(shown, sorted(rows, key=lambda row: row.urgency, reverse=True))),
        "patients": [vars(p) | shown(p.worse) | {"worse": None} for p in patients],
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = templates.get_template("report.html").render(
        version=__version__,
        data=data,
        priorities=[(name, text, counts[name]) for name, text in priorities.items()],
        statuses=Counter(row.status for row in rows),
        diseases=list(diseases.values()),
        none_found=none_found,
        grader=models.output("dr"),
        own_models={
            role: short_name(each) for role, each in models.weights.items() if each != role
        },
    )
    write_text(out / REPORT, page)
