"""What the benchmarks share: photographs to time, ways to time them, and tables."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageOps

from fundus_tf.assets import SAMPLE
from fundus_tf.evaluation.tables import markdown_table
from fundus_tf.images.finding import find_photographs

LARGE, SMALL = (4288, 2848), (448, 448)


class Process(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def copies(source: Path | None, size: tuple[int, int], count: int, folder: Path) -> list[Path]:
    """`count` JPEG files in `folder`: those below `source` in turn, or the sample at `size`."""
    folder.mkdir()
    if source is None:
        source = folder.with_suffix(".jpg")
        ImageOps.pad(Image.open(SAMPLE), size).save(source, quality=90)
    found = [path for path in find_photographs(source) if path.suffix.lower() in (".jpg", ".jpeg")]
    chosen = enumerate(islice(cycle(found), count))
    return [Path(shutil.copyfile(path, folder / f"{n:04}.jpg")) for n, path in chosen]


def seconds(way: Callable[[], object]) -> float:
    started = time.perf_counter()
    way()
    return time.perf_counter() - started


def median_seconds(ways: dict[str, Callable[[], object]], rounds: int = 5) -> dict[str, float]:
    """The ways take turns, so that a slow moment of the machine falls on all. Round 0 warms up."""
    times = [{name: seconds(way) for name, way in ways.items()} for _ in range(1 + rounds)]
    return {name: statistics.median(each[name] for each in times[1:]) for name in ways}


def python(*words: object, program: object = sys.executable, **environment: object) -> Process:
    """Runs a process of its own, so that its peak memory is its own."""
    started = time.perf_counter()
    with subprocess.Popen(
        list(map(str, (program, *words))),
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(output)
    return Process(time.perf_counter() - started, usage.ru_maxrss / 1e6, output)


def show(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"{title}\n\n{markdown_table([header, *rows])}\n", flush=True)


def show_times(title: str, unit: str, times: dict[str, float]) -> None:
    """The first is the baseline."""
    baseline = next(iter(times.values()))
    rows = [(name, f"{value:.0f}", f"{baseline / value:.2f}") for name, value in times.items()]
    show(title, ("Way", unit, "Times as fast"), rows)
