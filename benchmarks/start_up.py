"""Times the first answer for one photograph, as a new process, against importing TensorFlow."""

import tempfile
from functools import partial

from timing import median_seconds, python, show_times

from fundus_tf.assets import SAMPLE


def command(*words: object) -> None:
    with tempfile.TemporaryDirectory() as out:
        python("-m", "fundus_tf", *words, "--out", out)


def main() -> None:
    call = "import fundus_tf.assets; fundus_tf.load('dr').predict(fundus_tf.assets.SAMPLE)"
    ways = {
        "import tensorflow": partial(python, "-c", "import tensorflow"),
        "predict, vessels": partial(command, "predict"),
        "predict, dr": partial(command, "predict", "--weights", "dr"),
        "Python, dr": partial(python, "-c", call),
        "screen": partial(command, "screen", SAMPLE),
        "--help": partial(python, "-m", "fundus_tf", "--help"),
    }
    times = {name: 1000 * value for name, value in median_seconds(ways, rounds=3).items()}
    show_times("First answer", "ms a process", times)


if __name__ == "__main__":
    main()
