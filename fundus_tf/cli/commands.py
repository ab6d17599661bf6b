"""The `fundus-tf` command. Each subcommand imports what it needs, so that `--help` is instant."""

import json
from pathlib import Path
from typing import Any

import click

import fundus_tf

PATH = click.Path(path_type=Path, readable=False)
WEIGHTS_HELP = "A bundled name, a run folder, a .keras file or a SavedModel folder."
data_option = click.option(
    "--data", type=PATH, multiple=True, metavar="DIR", help="A data set's folder. May be repeated."
)
stride_option = click.option(
    "--stride",
    type=click.IntRange(0),
    metavar="N",
    help="Segment by overlapping patches N pixels apart, or whole images if 0. "
    "Default: as the model was saved.",
)


class _WrongCall(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except fundus_tf.FundusError as error:
            raise _WrongCall(str(error)) from None
        except ModuleNotFoundError as error:
            raise _WrongCall(f"This needs {error.name}, which is not installed.") from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _WrongCall(
                f"{error.filename}: {error.strerror}" if error.filename else str(error)
            ) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(fundus_tf.__version__, prog_name="fundus-tf")
def main() -> None:
    """Train, score and serve models of retinal photographs. For research, not diagnosis."""


@main.command("list")
def list_() -> None:
    """Show the recipes and the bundled weights."""
    from fundus_tf.inference.weights import BUNDLED
    from fundus_tf.training.recipe import builtin_recipes

    formatter = click.HelpFormatter(max_width=100)
    with formatter.section("Recipes (presets: smoke, quick, best, paper)"):
        formatter.write_dl([(name, recipe.summary) for name, recipe in builtin_recipes().items()])
    with formatter.section("Bundled weights"):
        formatter.write_dl(list(BUNDLED.items()))
    click.echo(formatter.getvalue(), nl=False)


@main.command()
@click.argument("recipe")
@data_option
@click.option("--preset", default="quick", show_default=True, help="smoke, quick, best or paper.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@click.option("--out", type=PATH, metavar="RUN", help="Default: runs/RECIPE-PRESET.")
def train(
    recipe: str, data: tuple[Path, ...], preset: str, changes: tuple[str, ...], out: Path | None
) -> None:
    """Train, evaluate and export RECIPE. Run it again to resume.

    RECIPE is a name from `fundus-tf list`, or the path of your own recipe file.
    """
    from fundus_tf.evaluation.evaluator import read_evaluation
    from fundus_tf.evaluation.tables import report_text

    if malformed := [change for change in changes if "=" not in change]:
        raise click.BadParameter(f"expected KEY=VALUE, not {malformed[0]!r}.", param_hint="--set")
    settings = {
        key.strip(): value for key, _, value in (change.partition("=") for change in changes)
    }
    run = fundus_tf.train(recipe, data, preset=preset, settings=settings, out=out)
    click.echo(f"{report_text(read_evaluation(run / 'evaluation')[0])}\n\nRun folder: {run}")


@main.command()
@click.option("--weights", required=True, metavar="W", help=WEIGHTS_HELP)
@data_option
@click.option(
    "--split",
    metavar="S",
    help="test, validation, train or all. Default: test, or validation if test has no labels.",
)
@click.option(
    "--observer",
    type=click.IntRange(1),
    default=1,
    show_default=True,
    metavar="N",
    help="Whose labels count.",
)
@stride_option
@click.option("--out", type=PATH, metavar="DIR", help="Gets tables, plots and error overlays.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
def evaluate(as_json: bool, **options: Any) -> None:
    """Score weights on a labelled data set."""
    from fundus_tf.evaluation.tables import report_text

    report = fundus_tf.evaluate(**options)
    click.echo(json.dumps(report, indent=2) if as_json else report_text(report))


@main.command()
@click.argument("paths", metavar="[PATH]...", type=PATH, nargs=-1)
@click.option("--weights", default="vessels", show_default=True, metavar="W", help=WEIGHTS_HELP)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets predictions.csv and the pictures."
)
@click.option("--probability", is_flag=True, help="Also write each 8-bit probability map.")
@stride_option
def predict(
    paths: tuple[Path, ...], weights: str, out: Path, probability: bool, stride: int | None
) -> None:
    """Segment photographs, or folders of them. Without PATH, the sample photograph."""
    from fundus_tf.inference.output_folder import TABLE, write_predictions
    from fundus_tf.inference.weights import asset

    predictor = fundus_tf.load(weights, stride=stride)
    rows = write_predictions(predictor, paths or [asset("sample.jpg")], out, probability)
    failed = [row for row in rows if row["status"] != "ok"]
    for row in failed:
        click.echo(f"{click.format_filename(row['image'])}: {row['detail']}", err=True)
    click.echo(f"Segmented {len(rows) - len(failed)} of {len(rows)}: {out / TABLE}")
    if failed:
        raise SystemExit(1)
    if len(rows) == 1:
        click.echo(f"Overlay: {out / rows[0]['overlay']}")


@main.command()
@click.option(
    "--weights", required=True, metavar="W", help="A bundled name, a run folder or a .keras file."
)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets the next numbered version."
)
@click.option(
    "--format", type=click.Choice(["savedmodel"]), default="savedmodel", show_default=True
)
def export(**options: Any) -> None:
    """Write a SavedModel for TF Serving."""
    click.echo(fundus_tf.export(**options))


@main.command()
@click.argument("runs", metavar="RUN...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    help="Gets the table as CSV and Markdown, and overlaid curves.",
)
def compare(runs: tuple[Path, ...], out: Path | None) -> None:
    """Tabulate runs, with paired differences from the first.

    Each RUN is a run folder, or a folder written by `evaluate --out`.
    """
    from fundus_tf.evaluation.comparison import comparison_text

    click.echo(comparison_text(fundus_tf.compare(runs, out=out)))
