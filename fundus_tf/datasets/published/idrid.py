"""IDRiD's three parts: A has masks, B grades, and C the centres of disc and fovea in B."""

from collections.abc import Iterator
from dataclasses import replace

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import name_stem
from fundus_tf.datasets.files.tables import Row
from fundus_tf.datasets.published.by_name import by_key
from fundus_tf.datasets.published.grade_sets import graded, split_of_table
from fundus_tf.datasets.sample import Layout, MaskFile, Sample
from fundus_tf.datasets.targets import DISC, FOVEA

_AXES = {"x": "X- Coordinate", "y": "Y - Coordinate"}
_LAST_TRAINING_MASK = 54


def _sample(row: Row, column: str, listing: Listing) -> Sample | None:
    stem = name_stem(row[column])
    if not stem.casefold().startswith("idrid"):
        return None
    split = split_of_table(row, listing, train="train", test="test")
    # The two splits use the same file names.
    name, image = f"{split}/IDRiD{stem[5:]}", listing.picture(row, stem, folder=split)
    return Sample("IDRiD", name, image, name, split, origin=row.place) if image else None


def _read(listing: Listing) -> Iterator[Sample]:
    located: dict[str, Sample] = {}
    for row in listing.rows("Image No", *_AXES.values()):
        if sample := _sample(row, "Image No", listing):
            sample = located.setdefault(sample.name, sample)
            is_fovea = FOVEA in row.table.name.lower()
            point, cells = (FOVEA, sample.labels) if is_fovea else (DISC, sample.notes)
            cells.update({f"{point}_{axis}": row[column] for axis, column in _AXES.items()})
    for row in listing.rows("Image name", "Retinopathy grade"):
        if sample := _sample(row, "Image name", listing):
            points = located.pop(sample.name, sample)
            labels = graded(row, "Retinopathy grade") | points.labels
            yield replace(sample, labels=labels, notes=points.notes, origin=points.origin)
    yield from located.values()

    discs = by_key(listing.pictures, r"idrid_(\d\d)_od")
    for number, image in by_key(listing.pictures, r"idrid_(\d\d)").items() if discs else ():
        if number in discs:
            name, split = (
                f"IDRiD_{number}",
                "test" if int(number) > _LAST_TRAINING_MASK else "train",
            )
            yield Sample(
                "IDRiD", name, image, name, split, class_masks={DISC: MaskFile(discs[number])}
            )


IDRID = Layout(
    "IDRiD",
    _read,
    "https://idrid.grand-challenge.org (part B for grades, A for the disc, C for the fovea)",
    "  B: 1. Original Images/a. Training Set/IDRiD_001.jpg ..., b. Testing Set/IDRiD_001.jpg ...\n"
    "     2. Groundtruths/a. IDRiD_Disease Grading_Training Labels.csv, b. ..._Testing Labels.csv\n"
    "  A: IDRiD_01.jpg ..., 5. Optic Disc/IDRiD_01_OD.tif ...\n"
    "  C: IDRiD_Fovea_Center_Training Set_Markups.csv, and the other three tables",
    "Porwal et al., Medical Image Analysis, 2020",
    "CC BY 4.0",
    optional=(f"{FOVEA}_x", f"{FOVEA}_y"),
)
