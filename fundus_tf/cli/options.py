"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)
WEIGHTS_HELP = "A bundled name, a run folder, a .keras file or a SavedModel folder."


def once(*names: str, **attributes: Any) -> Any:
    """An option that names an input. Given twice, Click would silently drop the first."""

    def only(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
        if len(set(values)) > 1:
            raise click.BadParameter(f"it takes one, not both {values[0]} and {values[1]}.")
        return values[0] if values else None

    return click.option(*names, multiple=True, callback=only, **attributes)


def _meanings(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    meanings: dict[str, str] = {}
    for value in values:
        # A comma may also be part of a name.
        for pair in value.split(",") if value.count("=") > 1 else [value]:
            label, _, meaning = (part.strip() for part in pair.rpartition("="))
            if not (label and meaning) or meanings.setdefault(label, meaning) != meaning:
                raise click.BadParameter(f"expected LABEL=CLASS, once for a label, not {pair!r}.")
    return meanings


data_option = click.option(
    "--data",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A data set's folder, zip archive or table. May be repeated.",
)
relabel_option = click.option(
    "--relabel",
    multiple=True,
    callback=_meanings,
    metavar="LABEL=CLASS,...",
    help="What your own labels stand for, as in none=0,mild=1.",
)
label_option = click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="COLUMN[:KIND]",
    help="A column of your own table to use. May be repeated. KIND is classes, findings or number.",
)
stride_option = click.option(
    "--stride",
    type=click.IntRange(0),
    metavar="N",
    help="Segment by overlapping patches N pixels apart, or whole images if 0. "
    "Default: as the model was saved.",
)


def screening_options(command: Any) -> Any:
    help_text = "A vessel model, for the measures that do not tell arteries from veins."
    command = once("--vessels", metavar="W", help=help_text)(command)
    for role in ("anatomy", "disease", "dr", "quality"):
        help_text = f"Weights to screen with in place of the bundled `{role}`."
        command = once(f"--{role}", metavar="W", help=help_text)(command)
    return command
