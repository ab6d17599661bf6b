"""Shows that time grows in step with the job, and memory does not grow.

Each size runs as a process of its own: `predict` on 1,000 and 10,000 files, and one epoch on 413
and 4,130 photographs, which is IDRiD's training set and ten times that. The photographs are turned
copies of the sample. The network is a tiny one, so that the data path is what is measured.
"""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from timing import python, show

from fundus_tf.assets import SAMPLE
from fundus_tf.files import read_csv

SIDE, BATCH = 448, 8


def write_photographs(folder: Path, count: int) -> Path:
    """Warped at random as well, so that none is a duplicate of another."""
    sample = cv2.resize(cv2.imread(str(SAMPLE)), (SIDE, SIDE), None, 0, 0, cv2.INTER_AREA)
    random, grid = np.random.default_rng(0), np.mgrid[:SIDE, :SIDE][::-1].astype("float32")
    fade = np.clip(1 - np.hypot(*(grid - SIDE / 2)) / (0.45 * SIDE), 0, 0.3)
    for index in range(count):
        turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), random.uniform(0, 360), 1)
        shifts = random.normal(0, 50, (2, 6, 6)).astype("float32")
        x, y = grid + fade * [cv2.resize(shift, (SIDE, SIDE)) for shift in shifts]
        warped = cv2.remap(cv2.warpAffine(sample, turn, (SIDE, SIDE)), x, y, cv2.INTER_LINEAR)
        (folder / "train" / str(index % 5)).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / "train" / str(index % 5) / f"{index}.jpg"), warped)
    return folder


def measured(cache: Path, *words: object) -> tuple[float, float]:
    """A command's seconds, and its peak memory in GB."""
    return python("-m", "fundus_tf", *words, FUNDUS_TF_CACHE=cache)[:2]


def main() -> None:
    rows = [["Work", "Photographs", "Whole command (s)", "Steps alone (s)", "Peak memory (GB)"]]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for count in (413, 4130):
            data, run = write_photographs(scratch / f"data{count}", count), scratch / f"run{count}"
            changes = (f"frame_size={SIDE}", f"steps={count // BATCH}", "validations=1")
            changes += ("validation=0.05", "ablation=m1", "enhancement=none")
            options = ("--preset=smoke", f"--data={data}", f"--out={run}")
            seconds, memory = measured(
                scratch / f"cache{count}",
                "train",
                "ammf-idrid",
                *options,
                *(f"--set={c}" for c in changes),
            )
            steps = read_csv(run / "history.csv")[-1]["seconds"]
            rows.append(["One epoch", f"{count:,}", f"{seconds:.0f}", steps, f"{memory:.2f}"])
        photographs = sorted(data.rglob("*.jpg"))
        for count in (1000, 10_000):
            (folder := scratch / f"files{count}").mkdir()
            for index in range(count):
                (folder / f"{index}.jpg").hardlink_to(photographs[index % len(photographs)])
            options = (f"--weights={run}", f"--out={scratch / f'answers{count}'}")
            seconds, memory = measured(scratch, "predict", folder, *options)
            rows.append(["predict", f"{count:,}", f"{seconds:.0f}", "", f"{memory:.2f}"])
    show("Scale", rows[0], rows[1:])


if __name__ == "__main__":
    main()
