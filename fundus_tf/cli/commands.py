"""The `fundus-tf` command. Each subcommand imports what it needs, so that `--help` is instant."""

import json
import signal
import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import click

import fundus_tf
from fundus_tf import runtime
from fundus_tf.cli.options import (
    PATH,
    WEIGHTS_HELP,
    data_option,
    label_option,
    once,
    relabel_option,
    screening_options,
    stride_option,
)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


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
@click.pass_context
def main(context: click.Context) -> None:
    """Train, score and serve models of retinal photographs. For research, not diagnosis."""
    if context.invoked_subcommand != "train":  # A user's recipe may want all of Keras.
        runtime.own_the_process()
    if context.invoked_subcommand in ("measure", "screen"):
        runtime.share_cores_between_photographs()


@main.command("list")
@click.argument("recipe", required=False)
def list_(recipe: str | None) -> None:
    """Show the recipes and the bundled weights, or the settings of RECIPE's presets."""
    from fundus_tf.inference.weights import BUNDLED
    from fundus_tf.training.recipe import builtin_recipes, find_recipe

    if recipe:
        from fundus_tf.evaluation.tables import markdown_table

        presets = find_recipe(recipe).presets
        names = vars(next(iter(presets.values())))
        rows = [[name, *(str(getattr(s, name)) for s in presets.values())] for name in names]
        click.echo(markdown_table([["Setting", *presets], *rows]))
        return
    formatter = click.HelpFormatter(max_width=100)
    with formatter.section("Recipes (presets: smoke, quick, best, paper)"):
        formatter.write_dl([(name, recipe.summary) for name, recipe in builtin_recipes().items()])
    with formatter.section("Bundled weights"):
        formatter.write_dl(list(BUNDLED.items()))
    click.echo(formatter.getvalue(), nl=False)


@main.command()
@click.argument("recipe")
@data_option
@label_option
@relabel_option
@click.option("--preset", default="quick", show_default=True, help="smoke, quick, best or paper.")
@click.option("--set", "changes", multiple=True, metavar="KEY=VALUE", help="Change one setting.")
@click.option("--out", type=PATH, metavar="RUN", help="Default: runs/RECIPE-PRESET.")
def train(
    recipe: str, data: tuple[Path, ...], preset: str, changes: tuple[str, ...], **options: Any
) -> None:
    """Train, evaluate and export RECIPE. Run it again to resume.

    RECIPE is a name from `fundus-tf list`, or the path of your own recipe file.
    """
    from fundus_tf.evaluation.report import read_evaluation
    from fundus_tf.evaluation.tables import report_text
    from fundus_tf.training.loop.cluster import cluster
    from fundus_tf.training.run_folder import RunFolder

    if malformed := [change for change in changes if "=" not in change]:
        raise click.BadParameter(f"expected KEY=VALUE, not {malformed[0]!r}.", param_hint="--set")
    settings = {
        key.strip(): value for key, _, value in (change.partition("=") for change in changes)
    }
    run = fundus_tf.train(recipe, data, preset=preset, settings=settings, **options)
    if not cluster().is_chief:
        return
    reports = [read_evaluation(folder)[0] for folder in RunFolder(run).evaluations]
    for report in reports:
        heading = f"{report['task']}: " if len(reports) > 1 else ""
        click.echo(f"{heading}{report_text(report)}\n")
    click.echo(f"Run folder: {run}")
    if any("failed" in report for report in reports) or RunFolder(run).left_out_unreadable():
        raise SystemExit(1)


@main.command()
@once("--weights", metavar="W", help=WEIGHTS_HELP)
@once("--predictions", type=PATH, metavar="DIR", help="Another tool's output, to score instead.")
@data_option
@label_option
@relabel_option
@once(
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
    """Score weights, or predictions, on a labelled data set."""
    from fundus_tf.evaluation.tables import report_text

    report = fundus_tf.evaluate(**options)
    click.echo(json.dumps(report, indent=2) if as_json else report_text(report))
    if "failed" in report:
        raise SystemExit(1)


@main.command()
@click.argument("paths", metavar="[PATH]...", type=PATH, nargs=-1)
@once("--weights", metavar="W", help=f"{WEIGHTS_HELP} Default: vessels.")
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets predictions.csv and the pictures."
)
@click.option("--probability", is_flag=True, help="Also write each 8-bit probability map.")
@click.option("--explain", is_flag=True, help="Also draw where a classifier looked.")
@stride_option
@once(
    "--server",
    metavar="URL",
    help="Ask TF Serving, at http://HOST:PORT, grpc://HOST:PORT or unix:SOCKET.",
)
@once("--model", metavar="NAME", help="The model's name on the server.")
@click.option("--batch-size", default=8, show_default=True, help="Photographs in one request.")
@click.option("--timeout", default=60.0, show_default=True, help="Seconds to wait for an answer.")
def predict(
    paths: tuple[Path, ...],
    weights: str | None,
    out: Path,
    probability: bool,
    explain: bool,
    stride: int | None,
    **remote: Any,
) -> None:
    """Answer for photographs, or folders of them. Without PATH, the sample photograph."""
    from fundus_tf.assets import SAMPLE
    from fundus_tf.inference.output_folder import TABLE, write_predictions

    if remote["server"] is None and remote["model"] is None:
        predictor = fundus_tf.load("vessels" if weights is None else weights, stride=stride)
        if explain:
            predictor.require_explainable()
        description = predictor.description
        examine_all: Any = partial(predictor.examine_all, explain=explain)
    elif not (remote["server"] and remote["model"]):
        raise click.UsageError("--server and --model go together.")
    elif weights or explain or stride is not None:
        raise click.UsageError("--weights, --explain and --stride do not apply to a server.")
    else:
        client = fundus_tf.connect(**remote, probability=probability)
        description, examine_all = client.description, client.examine_all
    rows = write_predictions(examine_all, description, paths or [SAMPLE], out, probability)
    failed = [row for row in rows if row["status"] != "ok"]
    for row in failed:
        click.echo(f"{click.format_filename(row['image'])}: {row['detail']}", err=True)
    click.echo(f"Answered {len(rows) - len(failed)} of {len(rows)}: {out / TABLE}")
    if failed:
        raise SystemExit(1)
    if len(rows) == 1:
        (row,) = rows
        if f"p_{row.get('label')}" in row:
            click.echo(f"Label: {row['label']} ({float(row['p_' + row['label']]):.0%})")
        if "refer" in row and "p_referable" in row:
            decision = "yes" if row["refer"] == "1" else "no"
            click.echo(f"Refer: {decision} ({float(row['p_referable']):.0%} for grade 2 and up)")
        for output, shown in description.columns().items():
            if output in shown and output != "label":  # A number, or a list of findings.
                click.echo(f"{output}: {row[shown[output]]}")
        for picture in {"overlay", "heatmap"} & set(row):
            click.echo(f"{picture.capitalize()}: {out / row[picture]}")


@main.command()
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets screening.csv and index.html."
)
@once(
    "--patients", type=PATH, metavar="TABLE", help="With the columns image, patient and maybe eye."
)
@screening_options
def screen(paths: tuple[Path, ...], out: Path, **options: Any) -> None:
    """Quality, retinopathy grade, disease and vessel measures, with a report.

    PATH is a photograph or a folder. Run it again to resume.
    """
    from fundus_tf.screening.findings import PRIORITIES, TABLE
    from fundus_tf.screening.report import REPORT

    rows = fundus_tf.screen(paths, out, **_given(options))
    failed = [row for row in rows if row.status not in ("ok", "ungradable")]
    for row in failed:
        click.echo(f"{click.format_filename(row.image)}: {row.detail}", err=True)
    counts = Counter(row.priority for row in rows)
    summary = (f"{counts[p]} {p.replace('_', ' ')}" for p in reversed(PRIORITIES) if counts[p])
    click.echo(f"Screened {len(rows)}: {', '.join(summary)}.")
    click.echo(f"Table: {out / TABLE}\nReport: {out / REPORT}")
    if failed:
        raise SystemExit(1)


@main.command()
@click.argument("paths", metavar="PATH...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets measures.csv and the pictures."
)
@once("--masks", type=PATH, metavar="DIR", help="Your own masks, or a folder that predict wrote.")
@once("--weights", metavar="W", help=f"{WEIGHTS_HELP} Default: anatomy.")
@once(
    "--micrometres-per-pixel",
    type=float,
    metavar="SIZE",
    help="Of a photograph's pixel on the retina. It fills the columns that end in _um.",
)
def measure(paths: tuple[Path, ...], out: Path, **options: Any) -> None:
    """CRAE, CRVE, AVR, cup-to-disc ratio, and the vessels' shape by zone.

    PATH is a photograph or a folder. Run it again to resume.
    """
    rows = fundus_tf.measure(paths, out, **options)
    from fundus_tf.measures.folder import DICTIONARY, PICTURES, TABLE

    failed = [row for row in rows if row.status != "ok"]
    for row in failed:
        click.echo(f"{click.format_filename(row.image)}: {row.detail}", err=True)
    click.echo(f"Measured {len(rows) - len(failed)} of {len(rows)}: {out / TABLE}")
    if poor := sum(row.p_good is not None and row.p_good < 0.5 for row in rows):
        click.echo(
            f"{poor} are of poor quality (p_good below 0.5), so their measures are less sure."
        )
    click.echo(f"Columns: {out / DICTIONARY}\nPictures: {out / PICTURES}")
    if failed:
        raise SystemExit(1)


@main.command()
@click.option(
    "--weights",
    required=True,
    multiple=True,
    metavar="[NAME=]W",
    help="A bundled name, a run folder, a .keras file, or `screen` for a whole screening. "
    "Several, or named ones, go to DIR/NAME.",
)
@click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Gets the next numbered version."
)
@click.option(
    "--format",
    type=click.Choice(["savedmodel", "litert", "openvino"]),
    default="savedmodel",
    show_default=True,
)
@click.option(
    "--data", type=PATH, multiple=True, metavar="PATH", help="Photographs to check the export on."
)
@click.option(
    "--int8", is_flag=True, help="Quantise a LiteRT model, and measure the loss on --data."
)
@screening_options
def export(
    weights: tuple[str, ...],
    out: Path,
    format: str,
    data: tuple[Path, ...],
    int8: bool,
    **own_weights: Any,
) -> None:
    """Write a model for TF Serving, or for devices, and check it."""
    from fundus_tf.serving.publishing import by_name
    from fundus_tf.serving.repository import serving_commands

    chosen: Any = by_name(weights)
    if own := _given(own_weights):
        if chosen != "screen":
            raise click.UsageError(f"--{next(iter(own))} goes with --weights screen alone.")
        chosen = fundus_tf.screener(**own)
    # As an exception, it lets the draft be removed. After a SIGKILL, the next export does that.
    usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        click.echo(fundus_tf.export(chosen, out, format=format, data=data, int8=int8))
    finally:
        signal.signal(signal.SIGTERM, usual)
    if format == "savedmodel":
        click.echo(serving_commands(out.expanduser()))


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


@main.command()
@click.argument("data", metavar="DIR", type=PATH)
@click.option("--out", type=PATH, metavar="DIR", help="Gets the contact sheet. Default: the cache.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
@label_option
@relabel_option
def check(data: Path, as_json: bool, **options: Any) -> None:
    """Audit a data set: counts, damaged and missing files, leaks, duplicates and shortcuts."""
    from fundus_tf.evaluation.data_check import findings_text

    findings = fundus_tf.check(data, **options)
    click.echo(json.dumps(findings, indent=2) if as_json else findings_text(findings))
    if findings["unreadable"] or findings["missing"] or not findings["labelled"]:
        raise SystemExit(1)
