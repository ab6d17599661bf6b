"""Times decoding and framing a 12-megapixel JPEG, one after another, against a published tool."""

import argparse
import statistics
import tempfile
from pathlib import Path

from timing import LARGE, copies, python, seconds, show_times

from fundus_tf import runtime
from fundus_tf.datasets.cache import read_frame

SIZE, COUNT = 448, 32
# It runs in an environment of its own, which has nothing of ours.
PEER = f"""
import pathlib, statistics, sys, timeit
from rtnls_fundusprep.preprocessor import FundusPreprocessor
from rtnls_fundusprep.utils import open_image

crop, files = FundusPreprocessor(square_size={SIZE}), pathlib.Path(sys.argv[1]).iterdir()
print(statistics.median(timeit.timeit(lambda: crop(open_image(f)), number=1) for f in files))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=Path, help="a folder of 12-megapixel JPEG photographs")
    parser.add_argument("--peer", required=True, help="a Python that has retinalysis-fundusprep")
    options = parser.parse_args()
    runtime.start()
    with tempfile.TemporaryDirectory() as scratch:
        files = copies(options.large, LARGE, COUNT, folder := Path(scratch, "large"))
        theirs = float(python("-c", PEER, folder, program=options.peer).output.split()[-1])
        ours = statistics.median(seconds(lambda f=f: read_frame(f, SIZE)) for f in files)
    times = {"retinalysis-fundusprep": 1000 * theirs, "fundus-tf": 1000 * ours}
    show_times("Decode and frame", "ms a photograph", times)


if __name__ == "__main__":
    main()
