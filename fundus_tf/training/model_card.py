"""Writes a run's `MODEL_CARD.md` from the run's own files."""

import json
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import PureWindowsPath

from fundus_tf.datasets.catalogue import LAYOUTS
from fundus_tf.datasets.targets import LabelOptions
from fundus_tf.evaluation.report import read_evaluation
from fundus_tf.evaluation.tables import markdown_table, report_text
from fundus_tf.files import read_csv
from fundus_tf.inference.weights import short_name
from fundus_tf.training.recipe import Recipe
from fundus_tf.training.run_folder import RunFolder

_CARD = """\
# {name} ({preset})

Trained on {datasets} by the recipe `{name}`{changes}. For research only: this is not a medical
device.

The recipe's method: {citation}.

## Data

{data}

The labels are the work of each data set's own graders. The weights follow the data's terms, not
the code's licence.

## Figures

{figures}

The checkpoint, calibration and thresholds were settled without the test images. Intervals come from
1,000 bootstrap samples of patients.

## Limits

- The figures hold for the cameras and people above. Evaluate on your own data before relying on it.
- Photographs are scaled by their field of view to {frame_size} px, so finer detail is lost, and
  ultra-wide-field images are at the wrong scale.

## Reproduce

```sh
{command}
```

Training took {minutes:.1f} minutes on {device}, with {versions}.

{settings}
"""


def _as_typed(value: object) -> str:
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    path = PureWindowsPath(value)  # Splits at either kind of slash.
    is_elsewhere = path.anchor or value.startswith("~") or ".." in path.parts
    return short_name(path.as_posix()) if is_elsewhere else value


def model_card(recipe: Recipe, run: RunFolder, parts: Sequence[RunFolder]) -> str:
    """`parts` are the runs that trained: `run` itself, or its folds."""
    record = run.read_record()
    settings = {name: _as_typed(value) for name, value in record["settings"].items()}
    sizes = Counter((row["dataset"], row["split"]) for row in read_csv(parts[0].splits))
    data = [
        [
            name,
            *(str(sizes[name, split]) for split in ("train", "validation", "test")),
            LAYOUTS[name].credit,
            LAYOUTS[name].terms,
        ]
        for name in record["datasets"]
    ]
    heading = "Set" if len(parts) == 1 else "Set (in each fold)"
    command = [
        "fundus-tf",
        "train",
        recipe.file.name if recipe.file else recipe.name,
        "--preset",
        record["preset"],
    ]
    command += [word for name in record["datasets"] for word in ("--data", name)]
    changes = [f"{name}={settings[name]}" for name in record["changed"]]
    command += [word for change in changes for word in ("--set", change)]
    command += LabelOptions(record.get("relabel", {}), record.get("labels", {})).as_typed()
    timed = [each for part in parts for each in (part.first_stage, part) if each.history.exists()]
    return _CARD.format(
        name=recipe.name,
        preset=record["preset"],
        datasets=" and ".join(record["datasets"]),
        changes=f", with `{' '.join(changes)}`" if changes else "",
        citation=recipe.citation,
        data=markdown_table(
            [[heading, "Training", "Validation", "Test", "Credit", "Terms"], *data]
        ),
        figures=report_text(read_evaluation(run.evaluation)[0]),
        frame_size=settings["frame_size"],
        command=shlex.join(command),
        minutes=sum(float(read_csv(part.history)[-1]["seconds"]) for part in timed) / 60,
        device=record["device"],
        versions=", ".join(f"{name} {version}" for name, version in record["versions"].items()),
        settings="Settings: "
        + ", ".join(f"`{name}={value.replace('`', '?')}`" for name, value in settings.items())
        + ".",
    )
