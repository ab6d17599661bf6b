import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def test_list_names_recipes_and_weights(cli):
    listed = cli("list").stdout
    assert all(name in listed for name in ("rcar-drive", "rcar-stare", "vessels-drive"))
    rows = [
        line.replace("|", " ").split() for line in cli("list", "rcar-drive").stdout.splitlines()
    ]
    assert ["optimizer", "muon", "muon", "muon", "sgd"] in rows


def test_help_and_list_load_nothing_heavy(python):
    script = """
import sys
from fundus_tf.cli.commands import main
main(["--help"], standalone_mode=False)
assert "numpy" not in sys.modules
main(["list"], standalone_mode=False)
assert not {"keras", "tensorflow"} & set(sys.modules)
"""
    assert "Usage:" in python("-c", script).stdout


def test_a_gpus_memory_is_not_taken_whole_however_keras_was_started(python):
    script = """
import os, sys
sys.modules["keras"] = object()
from fundus_tf import runtime
runtime.start()
print(os.environ["TF_FORCE_GPU_ALLOW_GROWTH"])
"""
    assert python("-c", script, env={"FUNDUS_TF_VERBOSE": "1"}).stdout == "true\n"


def test_without_data_it_says_where_to_get_it(cli, tmp_path):
    for data in ([], ["--data", tmp_path], ["--data", tmp_path / "missing"]):
        result = cli("train", "rcar-drive", *data)
        assert result.exit_code == 2
        assert "drive.grand-challenge.org" in result.stderr
        assert "training/1st_manual" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train nothing", "neither a recipe"),
        ("train rcar-drive --preset fast", "smoke, quick, best, paper"),
        ("train rcar-drive --set steps", "KEY=VALUE"),
        ("predict --weights nothing --out out", "no bundled name"),
        ("predict --weights . --out out", "neither a run folder nor a SavedModel"),
        ("predict --out file", "File exists"),
        ("predict --stride 999 --out out", "between 1 and the patch size"),
        ("predict --weights dr --weights quality --out out", "not both dr and quality"),
        ("evaluate --weights dr --weights quality --data .", "not both"),
        ("screen . --dr a --dr b --out out", "not both"),
        ("evaluate --weights dr --data . --relabel 0", "LABEL=CLASS"),
        ("compare .", "no whole evaluation"),
    ],
)
def test_a_wrong_call_gets_a_message_and_status_2(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    Path("file").touch()
    result = cli(*words.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_make_passes_its_variables_on_as_they_are(tmp_path):
    command = ["make", "-n", "recipe-rcar-drive", "DATA=my data/it's:b", "OUT=a b", "SET=x=1 y=2,3"]
    line = subprocess.check_output(command, cwd=ROOT, text=True).split("fundus-tf train")[1]
    words = subprocess.check_output(f"printf '%s|' {line.splitlines()[0]}", shell=True, text=True)
    assert words == "--data|my data/it's|--data|b|rcar-drive|--set|x=1|--set|y=2,3|--out|a b|"


def test_a_built_wheel_trains_and_predicts_quietly(drive, python, tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "demo", "build", "*.egg-info", "__pycache__")
    source, site = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored), tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", site, source)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("TF_")}
    options = {"cwd": tmp_path, "env": environment | {"PYTHONPATH": str(site)}}
    where = python("-c", "import fundus_tf.assets as a; print(a.__file__)", **options).stdout
    assert where.startswith(str(site))
    assert len(list(site.rglob("*.py"))) == sum(
        len(list((ROOT / folder).rglob("*.py"))) for folder in ("fundus_tf", "recipes", "assets")
    )

    command = site / "bin" / "fundus-tf"
    trained = python(
        command, "train", "rcar-drive", "--preset", "smoke", "--data", drive, **options
    )
    assert all(line.startswith(("Training", "Step")) for line in trained.stderr.splitlines())
    assert (tmp_path / "runs/rcar-drive-smoke/MODEL_CARD.md").exists()
    assert python(command, "predict", "--out", "out", **options).stderr == ""
    assert (tmp_path / "out/sample_overlay.jpg").exists()
