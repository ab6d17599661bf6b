"""The published vessel sets. Files are known by name, so folders may be renamed or nested."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fundus_tf.datasets.files.listing import Listing
from fundus_tf.datasets.published.by_name import by_key
from fundus_tf.datasets.sample import Layout, MaskFile, Sample
from fundus_tf.datasets.targets import ARTERY, VEIN
from fundus_tf.images.finding import bare_stem

# Four folds of five, fixed by name so that a missing file moves no other to another fold.
_LAST_IN_STARE_FOLD = ("im0005", "im0139", "im0239")


def _observers(
    files: Sequence[Path], images: dict[str, Path], *patterns: str
) -> dict[str, dict[int, Path]]:
    masks: dict[str, dict[int, Path]] = {key: {} for key in images}
    for observer, pattern in enumerate(patterns, 1):
        for key, path in by_key(files, pattern).items():
            if key in masks:
                masks[key][observer] = path
    return masks


def _is_kind_label(path: Path) -> bool:
    """Artery and vein labels in `av/` repeat the photographs' names."""
    return path.parent.name.lower() == "av" or path.stem.lower().endswith("_avmanual")


def _vessel_files(listing: Listing) -> list[Path]:
    return [path for path in listing.pictures if not _is_kind_label(path)]


def _with_kinds(samples: list[Sample], listing: Listing) -> list[Sample]:
    """Arteries are red and veins blue. Crossings and vessels of unknown kind are green or white."""
    labels = [path for path in listing.pictures if _is_kind_label(path)]
    files = by_key(labels, r"(\d\d_(?:training|test|dr|g|h))(?:_avmanual)?")

    def kinds(path: Path) -> dict[str, MaskFile]:
        colours = {ARTERY: "red", VEIN: "blue"}
        return {name: MaskFile(path, (own,), ("green", "255")) for name, own in colours.items()}

    return [replace(s, class_masks=kinds(files[s.name])) if s.name in files else s for s in samples]


def _read_drive(listing: Listing) -> list[Sample]:
    files = _vessel_files(listing)
    images = by_key(files, r"(\d\d)_(?:training|test)")
    masks = _observers(files, images, r"(\d\d)_manual1", r"(\d\d)_manual2")
    fields = by_key(files, r"(\d\d)_(?:training|test)_mask")
    samples = []
    for key, path in images.items():
        name = bare_stem(path).lower()
        split = "test" if name.endswith("test") else "train"
        samples.append(Sample("DRIVE", name, path, key, split, masks[key], fields.get(key)))
    return _with_kinds(samples, listing)


def _read_stare(listing: Listing) -> list[Sample]:
    files = listing.pictures
    images = by_key(files, r"(im\d{4})")
    masks = _observers(files, images, r"(im\d{4})\.ah", r"(im\d{4})\.vk")
    # The whole STARE collection has about 400 photographs, of which 20 are labelled.
    keys = [key for key in images if masks[key]] or list(images)
    folds = {key: 1 + bisect_left(_LAST_IN_STARE_FOLD, key) for key in keys}
    return [Sample("STARE", k, images[k], k, "test", masks[k], fold=folds[k]) for k in keys]


def _read_chase(listing: Listing) -> list[Sample]:
    files = listing.pictures
    images = by_key(files, r"image_(\d\d[lr])")
    masks = _observers(files, images, r"image_(\d\d[lr])_1stho", r"image_(\d\d[lr])_2ndho")
    samples = []
    for key, path in images.items():
        child = key[:2]
        split = "train" if int(child) <= 10 else "test"
        samples.append(Sample("CHASE_DB1", f"Image_{key.upper()}", path, child, split, masks[key]))
    return samples


def _is_hrf_label(path: Path) -> bool:
    """A photograph and its label share a stem, and differ by folder or by format."""
    folder = path.parent.name.lower()
    is_photograph = folder.startswith("image") or path.suffix.lower() in (".jpg", ".jpeg")
    return "manual" in folder or not is_photograph


def _read_hrf(listing: Listing) -> list[Sample]:
    files = _vessel_files(listing)
    stem = r"(\d\d_(?:dr|g|h))"
    labels = [path for path in files if _is_hrf_label(path)]
    images = by_key(sorted(set(files) - set(labels)), stem)
    masks = _observers(labels, images, stem)
    fields = by_key(files, stem + "_mask")
    samples = [
        Sample(
            "HRF",
            key,
            path,
            key,
            "train" if int(key[:2]) <= 5 else "test",
            masks[key],
            fields.get(key),
        )
        for key, path in images.items()
    ]
    return _with_kinds(samples, listing)


VESSEL_LAYOUTS = (
    Layout(
        "DRIVE",
        _read_drive,
        "https://drive.grand-challenge.org (free registration)",
        "  training/images/21_training.tif ...\n"
        "  training/1st_manual/21_manual1.gif ...\n"
        "  training/mask/21_training_mask.gif ...\n"
        "  test/images/01_test.tif, test/mask/01_test_mask.gif ...\n"
        "  test/1st_manual/01_manual1.gif ... (optional: today's download has no test labels)\n"
        "  training/av/21_training.png ... (for arteries and veins: from the RITE set)",
        "Staal et al., IEEE Transactions on Medical Imaging, 2004",
        "for research and education; the images may not be redistributed",
    ),
    Layout(
        "STARE",
        _read_stare,
        "https://cecas.clemson.edu/~ahoover/stare/probing/",
        "  stare-images/im0001.ppm.gz ...\n"
        "  labels-ah/im0001.ah.ppm.gz ...\n"
        "  labels-vk/im0001.vk.ppm.gz ... (optional)",
        "Hoover et al., IEEE Transactions on Medical Imaging, 2000",
        "none stated",
    ),
    Layout(
        "CHASE_DB1",
        _read_chase,
        "https://researchdata.kingston.ac.uk/96/",
        "  Image_01L.jpg, Image_01L_1stHO.png, Image_01L_2ndHO.png ...",
        "Fraz et al., IEEE Transactions on Biomedical Engineering, 2012",
        "CC BY 4.0",
    ),
    Layout(
        "HRF",
        _read_hrf,
        "https://www5.cs.fau.de/research/data/fundus-images/",
        "  images/01_h.jpg ...\n  manual1/01_h.tif ...\n  mask/01_h_mask.tif ...\n"
        "  av/01_h_AVmanual.png ... (for arteries and veins: from Hemelings et al., 2019)",
        "Budai et al., International Journal of Biomedical Imaging, 2013",
        "CC BY 4.0",
    ),
)
