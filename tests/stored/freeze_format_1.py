"""Made `format_1.tar.xz`. It runs only with fundus-tf 0.3.0 (commit e2ae186), in an empty folder.

The archive holds what a user may have stored with that release, and the answers that it gave.
"""

import json
import shutil
import sys
from contextlib import chdir, suppress
from pathlib import Path
from unittest import mock

import numpy as np

import fundus_tf

sys.path.append(str(Path(__file__).parents[1]))
from drawings import draw_deepdrid, draw_drive, draw_graded, draw_odir, save

assert fundus_tf.__version__ == "0.3.0"
drive, deepdrid = draw_drive(Path("drive")), draw_deepdrid(Path("deepdrid"))
odir = draw_odir(Path("odir"))
kept = Path("format_1")
rows = ["image,label,patient"]
for number in range(30):
    save(kept / f"clinic/{number}.jpg", draw_graded(number, 4 * (number % 2)), quality=60)
    rows.append(f"{number}.jpg,{('nodr', 'dr')[number % 2]},{number:03}")
(kept / "clinic/labels.csv").write_text("\n".join(rows))
for number in range(3):
    save(kept / f"photographs/{number}_left.png", draw_graded(100 + number, 2 * number))


def train(recipe, data, out, **settings):
    return fundus_tf.train(recipe, data, preset="smoke", settings=settings, out=out)


for name, recipe, data, settings in (
    ("rcar", "rcar-drive", drive, {}),
    ("fgmas", "fgmas-idrid", deepdrid, {}),
    ("ammf", "ammf-idrid", deepdrid, {}),
    ("melcnet", "melcnet-odir", odir, {"scale": 0.1}),
    ("svm", "quality-deepdrid", deepdrid, {}),
    ("screening", "screening", [deepdrid, odir], {"steps": 300}),
):
    run = train(recipe, data, Path("runs", name), **settings)
    shutil.copyfile(run / "model.keras", kept / f"{name}.keras")
shutil.copytree("runs/rcar/saved_model", kept / "rcar_saved_model")
train("ammf-idrid", kept / "clinic", kept / "run")
with (
    mock.patch("fundus_tf.training.class_task.ClassTask.finish", side_effect=KeyboardInterrupt),
    suppress(KeyboardInterrupt),
):
    train("ammf-idrid", kept / "clinic", kept / "unfinished_run")

answers = {}
for name in ("rcar", "fgmas", "ammf", "melcnet", "svm", "run"):
    results = fundus_tf.load(kept / (name if name == "run" else f"{name}.keras")).predict(
        kept / "photographs"
    )
    answers[name] = [
        result.probability[::4, ::4] if name == "rcar" else list(result.probabilities.values())
        for result in results
    ]
np.savez(kept / "answers.npz", **answers)

(kept / "patients.csv").write_text("image,patient\n0_left,Ann\n1_left,Bo\n2_left,Bo")
weights = dict.fromkeys(("quality", "dr", "disease"), "screening.keras") | {"vessels": "rcar.keras"}
with chdir(kept):
    found = fundus_tf.screen("photographs", "screened", patients="patients.csv", **weights)
    Path("screened.json").write_text(json.dumps([vars(row) for row in found]))
shutil.make_archive(str(Path(__file__).with_name("format_1")), "xztar", kept)
