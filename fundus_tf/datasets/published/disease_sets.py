"""The published sets of diseases."""

import re
from collections.abc import Iterator
from pathlib import Path

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import name_stem
from fundus_tf.datasets.published.grade_sets import split_of_table
from fundus_tf.datasets.sample import Layout, Sample
from fundus_tf.datasets.targets import CLASSES, FINDINGS, binary_labels
from fundus_tf.digests import split_by_name
from fundus_tf.images.finding import bare_stem
from fundus_tf.progress import notice

_ODIR_FINDINGS = {
    "normal": "normal fundus",
    "dr": r"((mild|moderate|severe) )?(non ?)?(proliferative )?(diabetic )?retinopathy",
    "glaucoma": "glaucoma",
    "cataract": "cataract",
    "amd": r"((dry|wet) )?age-related macular degeneration",
}
# The findings beyond those classes. Any further keyword is the finding `other`.
_MORE_ODIR_FINDINGS = {
    "dr": "severe proliferative diabetic retinopathy",
    "hypertensive_retinopathy": "hypertensive retinopathy",
    "myopia": r"pathological myopia|myopi[ac] (retinopathy|maculopathy)",
    "epiretinal_membrane": r".*epi(retinal|macular) membrane.*",
}
_ODIR_GRADES = {1: "mild non", 2: "moderate non", 3: "severe non", 4: "(severe )?proliferative"}
# These speak of the photograph, not of the eye.
_ODIR_REMARKS = {"lens dust", "optic disk photographically invisible", "image offset", ""}
_ODIR_UNREADABLE = {"low image quality", "anterior segment image", "no fundus image"}
_RFMID_NAMES = {"dr": "dr", "armd": "amd", "mya": "myopia", "erm": "epiretinal_membrane"}
_CATARACT_FOLDERS = {
    "1_normal": "normal",
    "2_cataract": "cataract",
    "2_glaucoma": "glaucoma",
    "3_retina_disease": "retina_disease",
}


def _odir_labels(keywords: str) -> dict[str, str]:
    words = {w.strip() for w in re.split("[,\N{FULLWIDTH COMMA}]", keywords.casefold())}
    labels = {}
    diseases = {_named(word, _ODIR_FINDINGS) for word in words - {"lens dust", ""}}
    if len(diseases) == 1 and (disease := diseases.pop()):
        labels["disease"] = disease
    if not (words := words - _ODIR_REMARKS - _ODIR_UNREADABLE):
        return labels
    findings = set(map(_odir_finding, words)) - {"normal"}
    labels[FINDINGS] = ";".join(sorted(findings)) or "none"
    grades = [n for n, start in _ODIR_GRADES.items() for word in words if re.match(start, word)]
    # Laser scars are of a retinopathy that was treated, and a haze may hide one.
    if grades or not findings & {"dr", "dr?", "cataract", "other"}:
        grade = max(grades, default=0)
        labels |= {"dr": str(grade), **binary_labels(grade)}
    return labels


def _named(word: str, patterns: dict[str, str]) -> str | None:
    return next((name for name, text in patterns.items() if re.fullmatch(text, word)), None)


def _odir_finding(word: str) -> str:
    plain = re.sub("^(suspected|suspicious) ", "", word)
    name = _named(plain, _ODIR_FINDINGS) or _named(plain, _MORE_ODIR_FINDINGS) or "other"
    return name if plain == word else f"{name}?"


def _is_original(path: Path) -> bool:
    """Kaggle's copy holds each photograph a second time, at 512 px."""
    return "preprocessed" not in path.parent.name.lower()


def _read_odir(listing: Listing) -> Iterator[Sample]:
    rows = list(listing.rows("ID", "Left-Fundus", "Left-Diagnostic Keywords", "Right-Fundus"))
    # Kaggle's copy has a row for each eye, beside the original table's row for each patient.
    rows = [row for row in rows if "filename" in row] or rows
    for row in rows:
        for side in ("Left", "Right"):
            name = name_stem(row[f"{side}-Fundus"]).casefold()
            if "filename" in row and name_stem(row["filename"]).casefold() != name:
                continue
            if not row["ID"].isdecimal():
                raise row.error(f"ID must be a whole number, not {row['ID']!r}")
            # The columns N to O describe the patient, not this eye.
            labels = _odir_labels(row[f"{side}-Diagnostic Keywords"])
            if _is_wanted(labels, listing) and (
                image := listing.picture(row, name, prefer=_is_original)
            ):
                split = "test" if int(row["ID"]) % 5 == 1 else "train"
                yield Sample("ODIR-5K", name, image, row["ID"], split, labels=labels)


def _is_wanted(labels: dict[str, str], listing: Listing) -> bool:
    """A photograph that is not is not missed either."""
    return bool(labels.keys() & set(listing.wanted or labels))


def _read_rfmid(listing: Listing) -> Iterator[Sample]:
    parts = {"training": "train", "validation": "valid|eval", "testing": "test"}
    for row in listing.rows("ID", "Disease_Risk", "DR", "ARMD"):
        part = split_of_table(row, listing, **parts)
        columns = [key for key in row.cells if key not in ("id", "diseaserisk", "")]
        found = [_RFMID_NAMES.get(key, key) for key in columns if row.whole_number(key, range(2))]
        labels = {FINDINGS: ";".join(found) or "none"}
        if len(diseases := {"dr", "amd"}.intersection(found)) == 1:
            labels["disease"] = diseases.pop()
        if _is_wanted(labels, listing) and (
            image := listing.picture(row, row["ID"], folder=parts[part])
        ):
            name, split = f"{part}/{row['ID']}", "test" if part == "testing" else "train"
            yield Sample("RFMiD", name, image, name, split, labels=labels)


def _read_cataract(listing: Listing) -> Iterator[Sample]:
    found = [(path, _CATARACT_FOLDERS.get(path.parent.name.lower())) for path in listing.pictures]
    if {finding for _, finding in found} >= set(_CATARACT_FOLDERS.values()):
        for path, finding in found:
            if finding:
                name, labels = f"{finding}/{bare_stem(path)}", {"cataract_set": finding}
                if finding in CLASSES["disease"]:
                    labels["disease"] = finding
                yield Sample("Cataract", name, path, name, split_by_name(name), labels=labels)


def _read_glaucoma(listing: Listing) -> Iterator[Sample]:
    """Nothing marks this set, so it is any plain folder of pictures, where it is expected."""
    plain = not listing.tables and all(path.parent == listing.root for path in listing.pictures)
    healthy = re.search("no[nt]|no.?gl|neg|normal|healthy|without", listing.root.name.lower())
    if "Glaucoma" in listing.expected and plain and listing.pictures and not healthy:
        notice(f"{listing.root}: all {len(listing.pictures)} photographs are taken as glaucoma.")
        for path in listing.pictures:
            name, labels = path.name, {"disease": "glaucoma"}
            yield Sample("Glaucoma", name, path, name, split_by_name(name), labels=labels)


DISEASE_LAYOUTS = (
    Layout(
        "ODIR-5K",
        _read_odir,
        "https://odir2019.grand-challenge.org",
        "  full_df.csv or the annotation workbook, and a folder of 0_left.jpg ...",
        "Li et al., 2021; Shanggong Medical Technology",
        "none stated",
        optional=(FINDINGS, "dr", "referral", "any_dr"),
    ),
    Layout(
        "RFMiD",
        _read_rfmid,
        "https://riadd.grand-challenge.org",
        "  Training/1.png ..., RFMiD_Training_Labels.csv, and likewise Validation and Testing",
        "Pachade et al., Data, 2021",
        "the set's own",
        optional=(FINDINGS,),
    ),
    Layout(
        "Cataract",
        _read_cataract,
        "Kaggle (the 601-image cataract data set)",
        "  1_normal/, 2_cataract/, 2_glaucoma/, 3_retina_disease/",
        "the Kaggle cataract data set's publishers",
        "the set's own",
    ),
    Layout(
        "Glaucoma",
        _read_glaucoma,
        "Kaggle (the 1,022-image glaucoma data set)",
        "  a folder of its 511 glaucoma photographs alone. Name that folder with --data",
        "the Kaggle glaucoma data set's publishers",
        "the set's own",
    ),
)
