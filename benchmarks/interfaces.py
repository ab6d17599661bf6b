"""Times `vessels`, `dr`, `screen` and `measure` through the command, Python and the SavedModel.

The baseline is the usual way to classify the same files: `load_img`, DenseNet-121 at 448 px and
`model.predict`. Its weights are random, which does not change its speed. Each way runs in a process
of its own, after a first call that is not timed.
"""

import argparse
import json
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from timing import LARGE, SMALL, copies, python, seconds, show

import fundus_tf
from fundus_tf import runtime

FEATURES, BATCH = ("vessels", "dr", "screen", "measure"), 8
# A screening's SavedModel holds the main measures, so `measure` has none of its own.
EXPORTED = FEATURES[:3]
Way = Callable[[Sequence[Path]], object]


def stock_keras() -> Way:
    import keras

    model = keras.applications.DenseNet121(weights=None, input_shape=(448, 448, 3), classes=5)

    def classify(files: Sequence[Path]) -> object:
        images = [keras.utils.load_img(path, target_size=(448, 448)) for path in files]
        return model.predict(np.stack(images).astype("float32"), verbose=0)

    return classify


def in_python(feature: str) -> Way:
    if feature == "screen":
        return fundus_tf.screener().screen
    if feature == "measure":
        return fundus_tf.measurer().measure
    model = fundus_tf.load(feature)
    return lambda files: [r.label or r.mask.any() for r in model.stream(files)]


def as_saved_model(folder: str) -> Way:
    import tensorflow as tf

    model = tf.saved_model.load(folder)

    def serve(files: Sequence[Path]) -> None:
        for start in range(0, len(files), BATCH):
            encoded = tf.constant([path.read_bytes() for path in files[start : start + BATCH]])
            model.signatures["serving_default"](image_bytes=encoded)

    return serve


WAYS = {"stock": stock_keras, "python": in_python, "saved": as_saved_model}


def time_here(folder: str, kind: str, *arguments: str) -> None:
    if kind != "stock":
        runtime.start()
    way, files = WAYS[kind](*arguments), sorted(Path(folder).iterdir())
    # Keras traces again for each size of batch.
    for count in (1, 32 + len(files) % 32 if kind == "stock" else BATCH):
        way(files[:count])
    one = statistics.median(seconds(lambda path=path: way([path])) for path in files[:9])
    print(json.dumps([one, seconds(lambda: way(files)) / len(files)]))


def time_apart(*words: object) -> tuple[float, float, float]:
    """Seconds for one photograph, seconds for each of many, and peak memory."""
    done = python(__file__, "--here", *words)
    return *json.loads(done.output.splitlines()[-1]), done.gigabytes


def time_command(feature: str, files: Sequence[Path]) -> tuple[float, float, float]:
    """One photograph's time is a whole process's. It is taken off that of many."""
    call = (feature,) if feature in ("screen", "measure") else ("predict", "--weights", feature)
    with tempfile.TemporaryDirectory() as out:
        one, many = (
            python("-m", "fundus_tf", *call, path, "--out", Path(out, path.name))
            for path in (files[0], files[0].parent)
        )
    return one.seconds, (many.seconds - one.seconds) / (len(files) - 1), many.gigabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=Path, help="a folder of 12-megapixel JPEG photographs")
    parser.add_argument("--small", type=Path, help="a folder of small ones")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--here", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        time_here(*options.here)
        return
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        exported = [f"--weights={feature}={feature}" for feature in EXPORTED]
        python("-m", "fundus_tf", "export", *exported, "--out", scratch)
        for kind, source, size in (
            ("large", options.large, LARGE),
            ("small", options.small, SMALL),
        ):
            files = copies(source, size, options.count, folder := scratch / kind)
            times = {("Stock Keras", "Python"): time_apart(folder, "stock")}
            for feature in FEATURES:
                times[feature, "Command"] = time_command(feature, files)
                times[feature, "Python"] = time_apart(folder, "python", feature)
                if feature in EXPORTED:
                    times[feature, "SavedModel"] = time_apart(
                        folder, "saved", scratch / feature / "1"
                    )
            report(f"{options.count} {kind} photographs", times)


def report(title: str, times: dict[tuple[str, str], tuple[float, float, float]]) -> None:
    stock_one, stock_each, _ = next(iter(times.values()))
    rows = [
        (
            *names,
            f"{1000 * one:.0f}",
            "-" if "Command" in names else f"{stock_one / one:.1f}",
            f"{1000 * each:.0f}",
            f"{stock_each / each:.1f}",
            f"{memory:.2f}",
        )
        for names, (one, each, memory) in times.items()
    ]
    header = ("Work", "Through", "One (ms)", "Times as fast", "Each of many (ms)", "Times as fast")
    show(title, (*header, "Peak (GB)"), rows)


if __name__ == "__main__":
    main()
