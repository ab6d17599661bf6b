"""How well each column of `measure` repeats: on a copy of a photograph, and on a second one.

A copy is mirrored, shrunk to 1,000 px across and saved as JPEG. DeepDRiD has two photographs of
each eye, one centred on the disc and one on the macula, and its graders' verdict on their quality.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from scipy.stats import spearmanr
from timing import show

import fundus_tf
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.files import write_csv
from fundus_tf.images.finding import find_photographs

COPY_WIDTH, COPY_QUALITY, FEWEST_PAIRS = 1000, 85, 10
SHOWN = (
    *("avr", "crae_dd", "crve_dd", "cup_to_disc", "disc_to_fovea_dd", "disc_fovea_angle"),
    *(f"vessel_{name}_zone_c" for name in ("density", "fractal_dimension", "tortuosity")),
    *(f"vessel_{name}_zone_c" for name in ("branch_points", "branching_angle")),
    *("vessel_calibre_zone_c_dd", "vessel_curvature_zone_c_dd"),
    *("vessel_density", "vessel_calibre_dd", "vessel_branch_points"),
)


def intraclass_correlation(pairs: np.ndarray) -> float:
    """Shrout and Fleiss's ICC(1,1), of (eyes, 2) values. A steady offset counts against it."""
    between, within = 2 * pairs.mean(axis=1).var(ddof=1), pairs.var(axis=1, ddof=1).mean()
    return (between - within) / (between + within)


def values(pairs: Sequence[Sequence[Any]], name: str) -> np.ndarray:
    """(pairs, 2), of those in which both have one."""
    both = np.array([[getattr(row, name) for row in pair] for pair in pairs], float).reshape(-1, 2)
    return both[~np.isnan(both).any(axis=1)]


def agreement(pairs: Sequence[Sequence[Any]], name: str) -> float | None:
    both = values(pairs, name)
    return (
        round(intraclass_correlation(both), 3) if len(both) >= FEWEST_PAIRS and both.std() else None
    )


def with_copies(measurer: Any, folders: Sequence[Path], count: int) -> list[tuple[Any, Any]]:
    originals = [path for folder in folders for path in find_photographs(folder)[:count]]
    with tempfile.TemporaryDirectory() as folder:
        copies = [Path(folder, f"{number}.jpg") for number in range(len(originals))]
        for original, copy in zip(originals, copies, strict=True):
            picture = ImageOps.contain(
                Image.open(original).convert("RGB"), (COPY_WIDTH,) * 2, Image.LANCZOS
            )
            ImageOps.mirror(picture).save(copy, quality=COPY_QUALITY)
        return list(zip(measurer.measure(originals), measurer.measure(copies), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deepdrid", type=Path, required=True, help="its test split is measured")
    parser.add_argument("--large", type=Path, nargs="+", required=True, help="folders to copy from")
    parser.add_argument("--count", type=int, default=30, help="of each of those folders")
    parser.add_argument("--out", type=Path, required=True, help="a CSV file for all columns")
    options = parser.parse_args()
    measurer = fundus_tf.measurer()
    from fundus_tf.measures import base, catalogue

    copied = with_copies(measurer, options.large, options.count)
    samples = [s for s in read_datasets([options.deepdrid], (), "quality") if s.split == "test"]
    rows = measurer.measure(sample.image for sample in samples)
    eyes, poor = defaultdict(list), set()
    for sample, row in zip(samples, rows, strict=True):
        eyes[eye := sample.name[:-1]].append(row)
        if sample.labels["quality"] == "poor":
            poor.add(eye)
    pairs = {eye: pair for eye, pair in eyes.items() if len(pair) == 2}

    table = []
    for name, unit, _ in catalogue.COLUMNS:
        if unit == base.TEXT or name.endswith(("_um", "_x", "_y", "_in_view", "_vessels")):
            continue
        # A copy's pixels are larger, so lengths are compared in disc diameters.
        both = values(copied if unit not in base.POWERS else [], name)
        moved = np.median(np.abs(both[:, 0] - both[:, 1])) if len(both) else None
        with_quality = np.array([(getattr(x, name), x.p_good) for x in rows], float)
        with_quality = with_quality[~np.isnan(with_quality).any(axis=1)]
        table.append(
            {
                "column": name,
                "copy_change": moved and float(f"{moved:.2g}"),
                "copy_percent": moved and round(100 * moved / np.abs(both[:, 0]).mean(), 1),
                "eyes": len(values([*pairs.values()], name)),
                "icc": agreement([*pairs.values()], name),
                "icc_both_good": agreement(
                    [x for eye, x in pairs.items() if eye not in poor], name
                ),
                "icc_either_poor": agreement([x for eye, x in pairs.items() if eye in poor], name),
                "spearman_with_p_good": round(spearmanr(with_quality).statistic, 2),
            }
        )
    write_csv(options.out, table)
    shown = ([*map(str, row.values())] for row in table if row["column"] in SHOWN)
    show(
        f"{len(copied)} copies; {len(pairs)} eyes, {len(poor)} with a poor photograph",
        [*table[0]],
        shown,
    )
    told = [(row.eye, sample.name) for sample, row in zip(samples, rows, strict=True) if row.eye]
    right = sum(f"_{eye[0]}" in name for eye, name in told)
    print(
        f"The eye is named for {len(told)} of {len(rows)}, and as in the file's name for {right}."
    )


if __name__ == "__main__":
    main()
