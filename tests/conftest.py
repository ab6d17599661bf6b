import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from drawings import draw_deepdrid, draw_drive

import fundus_tf
from fundus_tf import runtime
from fundus_tf.cli.commands import main

runtime.start()
# Building graphs makes millions of objects, and the default collector keeps walking them all.
gc.freeze()
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["FUNDUS_TF_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    if "FUNDUS_TF_DATA" not in os.environ:
        pytest.skip("FUNDUS_TF_DATA names no folder of public data sets")
    return Path(os.environ["FUNDUS_TF_DATA"])


@pytest.fixture(scope="session")
def drive(tmp_path_factory):
    return draw_drive(tmp_path_factory.mktemp("drive"))


@pytest.fixture(scope="session")
def run(drive, tmp_path_factory):
    """A finished run on drawn photographs. Tests must not change it."""
    out = tmp_path_factory.mktemp("runs") / "smoke"
    return fundus_tf.train("rcar-drive", drive, preset="smoke", out=out)


@pytest.fixture(scope="session")
def deepdrid(tmp_path_factory):
    return draw_deepdrid(tmp_path_factory.mktemp("deepdrid"))


@pytest.fixture(scope="session")
def grader(deepdrid, tmp_path_factory):
    """A finished FGMAS run on drawn photographs. Tests must not change it."""
    out = tmp_path_factory.mktemp("runs") / "grader"
    return fundus_tf.train("fgmas-idrid", deepdrid, preset="smoke", out=out)


@pytest.fixture(scope="session")
def models(grader, tmp_path_factory):
    """Two exported models, as TF Serving is given them."""
    out = tmp_path_factory.mktemp("models")
    return fundus_tf.export({"vessels": "vessels", "dr": grader}, out)


@pytest.fixture(scope="session")
def screener():
    return fundus_tf.screener()


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def python():
    """Runs a fresh interpreter, which has to succeed."""

    def run_python(*words, **options):
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stderr
        return done

    return run_python
