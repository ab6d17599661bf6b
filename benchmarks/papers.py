"""Times each paper's model on 12-megapixel photographs against the obvious way to run it.

The obvious way decodes the whole file, crops it to its bright part and resizes it. It then calls
`model.predict`, or turns the image for a training step. Networks are the `quick` presets'. They are
not trained first, which does not change their speed.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from timing import LARGE, copies, median_seconds, seconds, show

import fundus_tf
from fundus_tf import runtime
from fundus_tf.datasets.cache import cached_frame
from fundus_tf.datasets.pipeline import batches
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.datasets.targets import CLASSES
from fundus_tf.outputs.classes import Classes
from fundus_tf.training.recipe import find_recipe

RECIPES = {
    "FGMAS": "fgmas-idrid",
    "AMMF": "ammf-idrid",
    "MELCNet": "melcnet-odir",
    "Quality": "quality-deepdrid",
}
PREDICTED, EPOCH = 16, 64


def plain_crop(path: Path, size: int) -> Image.Image:
    image = Image.open(path).convert("RGB")
    box = image.getchannel("R").point(lambda level: level > 20).getbbox()
    return image.crop(box).resize((size, size), Image.Resampling.BILINEAR)


def prediction_row(weights: object, files: list[Path]) -> list[str]:
    predictor = fundus_tf.load(weights)
    description = predictor.description

    def obvious() -> object:
        frames = np.stack([plain_crop(path, description.frame_size) for path in files])
        return predictor.model.predict(frames.astype("float32"), verbose=0)

    times = median_seconds({"obvious": obvious, "ours": lambda: predictor.predict(files)}, 2)
    plain, ours = (1000 * value / len(files) for value in times.values())
    return [f"{plain:.0f}", f"{ours:.0f}", f"{plain / ours:.1f}"]


def epoch_row(task: object, files: list[Path]) -> list[str]:
    from fundus_tf.training.loop.optimizers import optimizer

    s, model = task.settings, task.training_model
    model.compile(optimizer=optimizer(s, model))
    steps, random = range(len(files) // s.batch_size), np.random.default_rng(0)
    example = task.batch(0)

    def obvious() -> None:
        for step in steps:
            chosen = files[step * s.batch_size :][: s.batch_size]
            images = [plain_crop(x, s.frame_size).rotate(random.uniform(0, 360)) for x in chosen]
            model.train_on_batch(example | {"frames": np.stack(images)})

    def ours() -> tuple[float, float]:
        fed, waited = iter(batches(task.batch, steps, 1, range(1))), 0.0
        started = time.perf_counter()
        for _ in steps:
            asked = time.perf_counter()
            batch = next(fed)
            waited += time.perf_counter() - asked
            model.train_on_batch(batch)
        return time.perf_counter() - started, waited

    model.train_on_batch(next(iter(batches(task.batch, steps, 1, range(1)))))
    plain, (total, waited) = seconds(obvious), ours()
    each = [f"{1000 * value / len(files):.0f}" for value in (plain, total)]
    return [*each, f"{plain / total:.1f}", f"{waited / total:.1%}"]


def prepared_task(recipe_name: str, files: list[Path]) -> object:
    recipe = find_recipe(recipe_name)
    settings = recipe.settings("quick", {})
    classes = CLASSES[settings.target]
    samples = [
        Sample("", path.name, path, "", "", labels={settings.target: classes[n % len(classes)]})
        for n, path in enumerate(files)
    ]
    for path in files:
        cached_frame(path, settings.frame_size)
    task = recipe.task(replace(settings, classes=classes))
    task.prepare(samples, samples[:10], [Classes(settings.target, classes)])
    return task


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=Path, help="a folder of 12-megapixel JPEG photographs")
    large = parser.parse_args().large
    runtime.start()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FUNDUS_TF_CACHE"] = scratch
        files = copies(large, LARGE, EPOCH, Path(scratch, "large"))
        predictions = [["RCAR-UNet", *prediction_row("vessels-drive", files[:PREDICTED])]]
        epochs = []
        for paper, recipe in RECIPES.items():
            task = prepared_task(recipe, files)
            task.finish(SplitRule()).save(saved := Path(scratch, "model.keras"))
            predictions.append([paper, *prediction_row(saved, files[:PREDICTED])])
            epochs.append([paper, *epoch_row(task, files)])
    header = ["Model", "Obvious (ms)", "Ours (ms)", "Times as fast"]
    show("Prediction with the same weights, for each photograph", header, predictions)
    show("An epoch, for each photograph", [*header, "Waiting on input"], epochs)


if __name__ == "__main__":
    main()
