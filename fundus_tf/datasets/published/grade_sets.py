"""The published sets with retinopathy grades or quality labels. Tables are known by header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fundus_tf.datasets.files import columns
from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import name_stem
from fundus_tf.datasets.files.tables import Row
from fundus_tf.datasets.sample import Layout, Sample
from fundus_tf.datasets.targets import binary_labels
from fundus_tf.digests import split_by_name

_EYEPACS_NAME = r"\d+_(left|right)"
_DEEPDRID_SCORES = {"clarity": "Clarity", "field": "Field definition", "artifact": "Artifact"}
# The errata that ADCIS published on 31 August and 24 October 2016. The workbooks may lack them.
_MESSIDOR_CORRECTIONS = {
    "20051020_63045_0100_pp": 0,
    "20051020_63936_0100_pp": 1,
    "20051020_64007_0100_pp": 3,
    "20060523_48477_0100_pp": 3,
}


def graded(row: Row, column: str) -> dict[str, str]:
    grade = row.whole_number(column, range(5))
    return {"dr": str(grade), **binary_labels(grade)}


def split_of_table(row: Row, listing: Listing, **patterns: str) -> str:
    """The split whose pattern the table's name, or else its nearest folder's, matches."""
    for name in reversed(row.table.relative_to(listing.root).parts):
        found = [s for s, pattern in patterns.items() if re.search(pattern, name, re.IGNORECASE)]
        if len(found) == 1:
            return found[0]
    raise row.error("the table's name does not say which split it holds. Restore its own name")


def _read_deepdrid(listing: Listing) -> Iterator[Sample]:
    eyes = ("left_eye_DR_Level", "right_eye_DR_Level")
    for row in listing.rows("patient_id", "image_id", "Overall quality", *eyes):
        name = name_stem(row["image_id"]).casefold()
        own, other = eyes if "_l" in name else eyes[::-1]
        # A few rows hold the grade in the other eye's column.
        labels = graded(row, own if row[own] or not row[other] else other)
        labels["quality"] = ("poor", "good")[row.whole_number("Overall quality", range(2))]
        split = split_of_table(row, listing, train="train", test="val")
        if image := listing.picture(row, name):
            notes = {name: row[column] for name, column in _DEEPDRID_SCORES.items()}
            patient = row["patient_id"]
            yield Sample("DeepDRiD", name, image, patient, split, labels=labels, notes=notes)


def _published_rows(listing: Listing, names: str, *wanted: str) -> Iterator[Row]:
    """Not those of a user's own table with the same columns, which has more or other names."""
    for table in listing.tables:
        rows = table.rows(*wanted)
        is_own = any(row.has_any(columns.PATIENT + columns.SPLIT) for row in rows[:1])
        # Kaggle's sample submission has the same columns, and grade 0 throughout.
        if is_own or "submission" in table.path.name.lower():
            continue
        if all(re.fullmatch(names, name_stem(row[wanted[0]]), re.IGNORECASE) for row in rows):
            yield from rows


def _eye_of_patient(row: Row) -> tuple[str, str]:
    name = name_stem(row["image"]).casefold()
    return name, name.partition("_")[0]


def _is_no_preview(path: Path) -> bool:
    """The download holds ten of the photographs a second time."""
    return path.parent.name.lower() != "sample"


def _read_eyepacs(listing: Listing) -> Iterator[Sample]:
    for row in _published_rows(listing, _EYEPACS_NAME, "image", "level"):
        name, patient = _eye_of_patient(row)
        split = "test" if "Usage" in row or "test" in row.table.name.lower() else "train"
        if image := listing.picture(row, name, prefer=_is_no_preview):
            yield Sample("EyePACS", name, image, patient, split, labels=graded(row, "level"))


def _read_eyeq(listing: Listing) -> Iterator[Sample]:
    for row in _published_rows(listing, _EYEPACS_NAME, "image", "quality", "DR_grade"):
        if "eyeq" not in row.table.name.lower():  # Its numbers mean other things elsewhere.
            continue
        name, patient = _eye_of_patient(row)
        quality = ("good", "good", "poor")[row.whole_number("quality", range(3))]
        split = split_of_table(row, listing, train="train", test="test")
        if image := listing.picture(row, name, prefer=_is_no_preview):
            yield Sample("EyeQ", name, image, patient, split, labels={"quality": quality})


def with_quality(with_grades: Sequence[Sample], judged: Sequence[Sample]) -> list[Sample]:
    """EyeQ judges some of EyePACS's photographs, so together they are one set."""
    joined: dict[str, Sample] = {}
    for sample in (*with_grades, *judged):
        first = joined.get(sample.name, sample)
        labels = first.labels | sample.labels
        joined[sample.name] = replace(first, dataset=EYEPACS_WITH_EYEQ.name, labels=labels)
    return [joined[name] for name in sorted(joined)]


def _read_aptos(listing: Listing) -> Iterator[Sample]:
    for row in _published_rows(listing, "[0-9a-f]{12}", "id_code", "diagnosis"):
        name = name_stem(row["id_code"]).casefold()
        if image := listing.picture(row, name):
            labels = graded(row, "diagnosis")
            yield Sample("APTOS", name, image, name, split_by_name(name), labels=labels)


def _read_messidor(listing: Listing) -> Iterator[Sample]:
    for row in listing.rows("Image name", "Ophthalmologic department", "Retinopathy grade"):
        name = name_stem(row["Image name"]).casefold()
        # Its four grades are not the international five, so they answer only yes or no.
        labels = binary_labels(
            _MESSIDOR_CORRECTIONS.get(name, row.whole_number("Retinopathy grade", range(4)))
        )
        # Names run date_number_field_PP, and one day's examinations hold both of a patient's eyes.
        day = name.partition("_")[0]
        if image := listing.picture(row, name):
            yield Sample("Messidor", name, image, day, split_by_name(day, 6), labels=labels)


GRADE_LAYOUTS = (
    Layout(
        "DeepDRiD",
        _read_deepdrid,
        "https://github.com/deepdrdoc/DeepDRiD (regular_fundus_images)",
        "  regular-fundus-training/regular-fundus-training.csv, Images/1/1_l1.jpg ...\n"
        "  regular-fundus-validation/regular-fundus-validation.csv, Images/265/265_l1.jpg ...",
        "Liu et al., Patterns, 2022",
        "CC BY-SA 4.0",
    ),
    Layout(
        "EyePACS",
        _read_eyepacs,
        "https://www.kaggle.com/c/diabetic-retinopathy-detection",
        "  train/10_left.jpeg ..., trainLabels.csv\n"
        "  test/1_left.jpeg ..., retinopathy_solution.csv (optional)",
        "EyePACS and the California Health Care Foundation, Kaggle, 2015",
        "the competition's rules",
    ),
    Layout(
        "EyeQ",
        _read_eyeq,
        "https://github.com/HzFu/EyeQ (labels) and the EyePACS competition (photographs)",
        "  Label_EyeQ_train.csv, Label_EyeQ_test.csv, train/*.jpeg, test/*.jpeg",
        "Fu et al., MICCAI, 2019; photographs from EyePACS",
        "EyeQ's own, and the EyePACS competition's rules",
    ),
    Layout(
        "APTOS",
        _read_aptos,
        "https://www.kaggle.com/c/aptos2019-blindness-detection",
        "  train.csv, train_images/000c1434d8d7.png ...",
        "Asia Pacific Tele-Ophthalmology Society, Kaggle, 2019",
        "the competition's rules",
    ),
    Layout(
        "Messidor",
        _read_messidor,
        "https://www.adcis.net/en/third-party/messidor/",
        "  Base11/Annotation_Base11.xls, Base11/*.tif ... Base34/",
        "Decencière et al., Image Analysis & Stereology, 2014",
        "its download agreement",
    ),
)
_EYEPACS, _EYEQ = GRADE_LAYOUTS[1:3]
EYEPACS_WITH_EYEQ = replace(
    _EYEQ,
    name="EyePACS+EyeQ",
    tree=f"{_EYEPACS.tree}\n{_EYEQ.tree}",
    credit=f"{_EYEPACS.credit}; Fu et al., MICCAI, 2019",
)
