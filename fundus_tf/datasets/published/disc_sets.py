"""The published sets with masks of the optic disc and its cup."""

import re
from collections.abc import Iterator
from pathlib import Path

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.files.names import name_stem
from fundus_tf.datasets.published.by_name import by_key, split_of_file
from fundus_tf.datasets.sample import Layout, MaskFile, Sample
from fundus_tf.datasets.targets import CUP, DISC

DISC_CROPS, PADDLE_DISCS = "REFUGE-crops", "PaddleSeg-disc"
# A soft map has a level for each number of its four experts. Truth is three or more.
_MOST_EXPERTS = ("191", "255")
_PADDLE_LISTS = {"train_list.txt": "train", "val_list.txt": "validation", "test_list.txt": "test"}


def _read_drishti(listing: Listing) -> Iterator[Sample]:
    stem = r"(drishtigs_\d{3})"
    discs, cups = (by_key(listing.pictures, f"{stem}_{x}segsoftmap") for x in ("od", "cup"))
    if not discs or listing.named_table:
        return
    diagnoses = {
        name_stem(row["image"]).casefold(): row["diagnosis"].casefold()
        for row in listing.rows("image", "diagnosis")
    }
    for name, image in by_key(listing.pictures, stem).items():
        files = {DISC: discs.get(name), CUP: cups.get(name)}
        masks = {mask: MaskFile(path, _MOST_EXPERTS) for mask, path in files.items() if path}
        labels = {"disease": diagnoses[name]} if diagnoses.get(name) else {}
        split = split_of_file(image, listing)
        yield Sample("Drishti-GS", name, image, name, split, labels=labels, class_masks=masks)


def _pairs(
    listing: Listing, dataset: str, stem: str, *folders: str
) -> Iterator[tuple[str, Path, Path]]:
    """Such a layout could be anyone's, so it is this set only for a model that is meant for it."""
    images, masks = (
        [path for path in listing.pictures if path.parent.name.lower() == folder]
        for folder in folders
    )
    is_named_so = all(re.fullmatch(stem, path.stem, re.IGNORECASE) for path in images)
    if dataset in listing.expected and is_named_so:
        labels = by_key(masks, stem)
        for name, image in by_key(images, stem).items():
            if name in labels:
                yield name, image, labels[name]
            else:
                listing.missing.append(f"the mask of {image.name}")


def _read_refuge_crops(listing: Listing) -> Iterator[Sample]:
    for name, image, mask in _pairs(listing, DISC_CROPS, r"([gn]\d{4})", "image", "mask"):
        masks = {DISC: MaskFile(mask, ("0", "128")), CUP: MaskFile(mask, ("0",))}
        yield Sample(DISC_CROPS, name, image, name, "train", class_masks=masks)


def _read_paddle_discs(listing: Listing) -> Iterator[Sample]:
    stem = r"([hnp]\d{4})"
    pairs = list(_pairs(listing, PADDLE_DISCS, stem, "jpegimages", "annotations"))
    splits = {
        name: _PADDLE_LISTS[path.name]
        for path in listing.files
        if pairs and path.name in _PADDLE_LISTS
        for name in re.findall(stem, path.read_text("utf-8", "replace").lower())
    }
    for name, image, mask in pairs:
        split = splits.get(name, "train")
        yield Sample(PADDLE_DISCS, name, image, name, split, class_masks={DISC: MaskFile(mask)})


DISC_LAYOUTS = (
    Layout(
        "Drishti-GS",
        _read_drishti,
        "https://cvit.iiit.ac.in/projects/mip/drishti-gs/mip-dataset2/Home.php",
        "  Training/Images/drishtiGS_002.png ...\n"
        "  Training/GT/drishtiGS_002/SoftMap/drishtiGS_002_ODsegSoftmap.png, "
        "..._cupsegSoftmap.png\n"
        "  Test/, likewise",
        "Sivaswamy et al., ISBI, 2014",
        "for research",
        optional=("disease",),
    ),
    Layout(
        DISC_CROPS,
        _read_refuge_crops,
        "https://github.com/emma-sjwang/pOSAL (data/refuge/train0/disc_small)",
        "  image/g0001.png ...\n  mask/g0001.png ...",
        "Orlando et al., Medical Image Analysis, 2020",
        "for research",
    ),
    Layout(
        PADDLE_DISCS,
        _read_paddle_discs,
        "https://github.com/PaddlePaddle/PaddleSeg (its sample data, optic_disc_seg)",
        "  JPEGImages/N0001.jpg ...\n  Annotations/N0001.png ...\n"
        "  train_list.txt, val_list.txt, test_list.txt",
        "PaddleSeg; the names suggest the PALM challenge",
        "none stated",
    ),
)
