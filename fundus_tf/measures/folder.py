"""Writes `measure`'s folder, and takes it up again where an earlier call stopped."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fundus_tf.files import remove_drafts, require_replaceable, write_csv
from fundus_tf.images.finding import bare_stem, find_photographs
from fundus_tf.inference import resumable
from fundus_tf.inference.pictures import write_picture
from fundus_tf.measures import catalogue, picture
from fundus_tf.measures.base import TEXT, Column
from fundus_tf.measures.measurer import Measurer, Measures
from fundus_tf.measures.own_masks import MaskSet, OwnMasks
from fundus_tf.threads import map_ahead

TABLE, DICTIONARY, PICTURES = "measures.csv", "measures_dictionary.csv", "measures_pictures"
_OTHER_COLUMNS = [
    Column("image", TEXT, "The photograph's path, as it was given"),
    Column("status", TEXT, "ok, not_fundus, unsupported or error. Only an ok row has measures"),
    Column("detail", TEXT, "Why the status is not ok"),
    Column(
        "p_good",
        "probability",
        "The quality model's. Below 0.5, screen would ask for a new photograph",
    ),
    Column("masks", TEXT, "With --masks, a short hash of those that were measured"),
    Column("picture", TEXT, "The file that shows what was measured"),
    Column(
        "fingerprint",
        TEXT,
        "Short hashes of the models, the file, its path and the row, for resuming",
    ),
]
_LONGEST_STEM = 50


def measure_paths(
    measurer: Measurer, paths: Sequence[Path], out: Path | None, masks: OwnMasks | None
) -> list[Measures]:
    """Returns the rows for `paths`. The folder also keeps those of earlier photographs."""
    images = _photographs(
        paths, lambda path: _is_own_picture(path) or bool(masks and masks.holds(path))
    )
    sets = masks.of(images) if masks else {}
    if out is None:
        return list(map_ahead(lambda image: measurer.examine(image, sets.get(image))[0], images))
    with resumable.sole_writer(out):
        return _measure_into(measurer, images, out, sets)


def _photographs(paths: Sequence[Path], is_passed_over: Callable[[Path], bool]) -> list[Path]:
    found: dict[str, Path] = {}
    for path in paths:
        for image in find_photographs(path):
            if image == path or not is_passed_over(image):
                found.setdefault(os.path.abspath(image), image)
    return list(found.values())


def _is_own_picture(path: Path) -> bool:
    return path.parent.name == PICTURES and bool(re.fullmatch(r".*-[0-9a-f]{10}\.jpg", path.name))


def _measure_into(
    measurer: Measurer, images: Sequence[Path], out: Path, sets: dict[Path, MaskSet]
) -> list[Measures]:
    require_replaceable(out / DICTIONARY, "column,unit,definition\n")
    earlier = resumable.finished_rows(out / TABLE, Measures, measurer.fingerprint)
    prints = resumable.fingerprints(images, measurer.fingerprint)

    def picture_of(image: Path, masks: str | None) -> str:
        """The hash keeps two photographs of one name apart."""
        mark = resumable.short_hash(repr((prints[image][:2], masks)), 10)
        stem = re.sub(r"[^\w-]+", "_", bare_stem(image)[:_LONGEST_STEM])
        return f"{PICTURES}/{stem}-{mark}.jpg"

    def holds(row: Measures, image: Path) -> bool:
        if row.masks != (sets[image].digest if sets else None) or row.status == "error":
            return False
        return row.status != "ok" or (out / row.picture).exists()

    def process(image: Path) -> Measures:
        row, layers = measurer.examine(image, sets.get(image))
        if layers:
            row = replace(row, picture=picture_of(image, row.masks))
            write_picture(out / row.picture, picture.draw(*layers))
        return prints[image].stamp(row)

    remove_drafts([*out.iterdir(), *out.glob(f"{PICTURES}/*")])
    defined = {column.name: column for column in (*_OTHER_COLUMNS, *catalogue.COLUMNS)}
    header = ("column", "unit", "definition")
    write_csv(
        out / DICTIONARY,
        (dict(zip(header, defined[name], strict=True)) for name in Measures.columns()),
    )
    rows = dict.fromkeys(images) | resumable.still_true(earlier, prints, holds)
    others = resumable.of_others(earlier, prints)
    done = resumable.completed(out / TABLE, Measures, others, rows, process, "Measuring")
    shown = {out / row.picture for row in (*others, *done) if row.picture}
    for outdated in filter(_is_own_picture, set(out.glob(f"{PICTURES}/*")) - shown):
        outdated.unlink()
    return done
