"""The commands in the README and the manual, as they are written there."""

import re
import shlex
import subprocess
from functools import cache
from pathlib import Path

import cv2
import pytest
from drawings import draw_graded, sample_photograph, save

import fundus_tf
from fundus_tf.cli.commands import main
from fundus_tf.measures import measurer
from fundus_tf.training.recipe import find_recipe

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The README comes first, since the others use its `runs/clinic`.
RUN_PAGES = ("README.md", "docs/own-data.md", "docs/screening.md", "docs/measures.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def calls(page):
    """The words after each `fundus-tf`, with `make` lines replaced by what they would run."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        script = line
        if line.startswith("make "):
            dry = [*shlex.split(line, comments=True), "--dry-run", "--old-file=.venv/.installed"]
            script = subprocess.run(
                dry, cwd=ROOT, capture_output=True, text=True, check=True
            ).stdout
        for call in re.findall(r"fundus-tf ([^|;\n]*)", script.replace("\\\n", "")):
            yield shlex.split(call, comments=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_names_real_settings(page):
    for name, *words in calls(page):
        given = main.commands[name].make_context(name, words).params
        if name == "train":
            changes = dict(change.split("=") for change in given["changes"])
            assert find_recipe(given["recipe"]).settings(given["preset"], changes)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "assets/README.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings}


def test_a_new_user_can_follow_the_pages_at_smoke_size(cli, drive, screener, tmp_path, monkeypatch):
    # Each set of models is loaded once, since tracing their graph takes far longer than using it.
    loaded, load_measurer = cache(fundus_tf.screener), cache(measurer.Measurer)
    monkeypatch.setattr(fundus_tf, "screener", lambda **own: loaded(**own) if own else screener)
    monkeypatch.setattr(measurer, "Measurer", load_measurer)
    monkeypatch.chdir(tmp_path)
    Path("path/to").mkdir(parents=True)
    Path("path/to/DRIVE").symlink_to(drive)
    for number in range(40):
        save(Path(f"clinic/{number % 5}/{number}_left.png"), draw_graded(number, number % 5))
    for grade, name in enumerate(("none", "mild", "moderate", "severe", "proliferative")):
        save(Path(f"study/{name}/{grade}.png"), draw_graded(grade, grade))
    for name, pixels in (("left", eye := sample_photograph()), ("right", cv2.flip(eye, 1))):
        Path(f"{name}.jpg").symlink_to(save(Path(f"photographs/{name}.jpg"), pixels))
    Path("patients.csv").write_text("image,patient\nleft.jpg,1\nright.jpg,1\n")

    for page in map(ROOT.joinpath, RUN_PAGES):
        # Exporting a whole screening is slow, and has a test of its own.
        for words in (w for w in calls(page) if w[:3] != ["export", "--weights", "screen"]):
            small = ("--preset", "smoke", "--set", "steps=2") if words[0] == "train" else ()
            result = cli(*words, *small)
            assert result.exit_code == 0, (words, result.stderr)
        for code in blocks(page, "python"):
            exec(code, {})
    written = ("report/screening_by_patient.csv", "models/clinic/1", "runs/rcar-drive-smoke")
    assert all(Path(name).exists() for name in written)
