"""Times `predict` through each interface, as ratios to stock Keras in the same run.

The baseline is the usual way to classify the same files: `load_img`, DenseNet-121 at 448 px and
`model.predict`. Its weights are random, which does not change its speed. Without `--photographs`,
the sample photograph is enlarged to 12 megapixels.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import fundus_tf
from fundus_tf import runtime
from fundus_tf.data.photographs import find_photographs
from fundus_tf.evaluation.tables import markdown_table
from fundus_tf.inference.output_folder import write_predictions
from fundus_tf.inference.weights import asset

COUNT = 32
ROUNDS = 5


def median_seconds(ways: dict[str, Callable[[], object]]) -> dict[str, float]:
    """The ways take turns, so that a slow moment of the machine falls on all. Round 0 warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(1 + ROUNDS):
        for name, way in ways.items():
            started = time.perf_counter()
            way()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def throughput(files: list[Path], weights: str, scratch: Path) -> None:
    runtime.start()
    import keras
    import tensorflow as tf

    stock = keras.applications.DenseNet121(weights=None, input_shape=(448, 448, 3), classes=5)
    predictor = fundus_tf.load(weights)
    saved = tf.saved_model.load(str(fundus_tf.export(weights, scratch / "saved")))

    def stock_keras() -> object:
        images = [keras.utils.load_img(path, target_size=(448, 448)) for path in files]
        return stock.predict(np.stack(images).astype("float32"), verbose=0)

    def serve() -> object:
        encoded = tf.constant([path.read_bytes() for path in files])
        return saved.signatures["serving_default"](image_bytes=encoded)

    seconds = median_seconds(
        {
            "Stock Keras (baseline)": stock_keras,
            "Command, after start-up": lambda: write_predictions(
                predictor.examine_all, files, scratch / "out", False, []
            ),
            "Python, full-size masks": lambda: [r.mask.any() for r in predictor.stream(files)],
            "SavedModel, PNG masks": serve,
        }
    )
    show("ms a photograph", {name: value * 1000 / len(files) for name, value in seconds.items()})


def start_up(file: Path, weights: str, scratch: Path) -> None:
    def process(*words: object) -> Callable[[], object]:
        return lambda: subprocess.run(
            [sys.executable, *map(str, words)], capture_output=True, check=True
        )

    predict = ("predict", file, "--weights", weights, "--out", scratch / "one")
    seconds = median_seconds(
        {
            "import tensorflow (baseline)": process("-c", "import tensorflow"),
            "predict, one photograph": process("-m", "fundus_tf", *predict),
            "--help": process("-m", "fundus_tf", "--help"),
        }
    )
    show("ms a process", {name: value * 1000 for name, value in seconds.items()})


def show(unit: str, times: dict[str, float]) -> None:
    baseline = next(iter(times.values()))
    rows = [(name, f"{value:.0f}", f"{value / baseline:.2f}") for name, value in times.items()]
    print(markdown_table([("Way", unit, "Time / baseline"), *rows]), end="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photographs", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("--weights", default="vessels")
    parser.add_argument("--skip-start-up", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        if not options.photographs:
            ImageOps.pad(Image.open(asset("sample.jpg")), (4288, 2848)).save(scratch / "large.jpg")
        sources = islice(cycle(find_photographs(options.photographs or scratch)), COUNT)
        files = [
            Path(shutil.copyfile(path, scratch / f"{n}.jpg")) for n, path in enumerate(sources)
        ]
        print(f"{COUNT} photographs of {' x '.join(map(str, Image.open(files[0]).size))}\n")
        throughput(files, options.weights, scratch)
        if not options.skip_start_up:
            start_up(files[0], options.weights, scratch)


if __name__ == "__main__":
    main()
