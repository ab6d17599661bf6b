"""Figures as text. Tables are Markdown with aligned columns, which suits a terminal too."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fundus_tf.evaluation.model_scores import kind_of
from fundus_tf.outputs.kinds import KINDS
from fundus_tf.outputs.scores import Details


def figure_text(figure: Mapping[str, Any] | None, signed: bool = False) -> str:
    if figure is None or figure["value"] is None:
        return "undefined"
    if None in figure["ci95"]:
        return f"{figure['value']:{'+' * signed}.4f} (too few for an interval)"
    value, low, high = (f"{x:{'+' * signed}.4f}" for x in (figure["value"], *figure["ci95"]))
    return f"{value} ({low}, {high})"


def _plain(text: str) -> str:
    return re.sub(r"([\\|<\[`*])", r"\\\1", " ".join(text.split()))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Cells stay text, whatever characters they hold."""
    cells = [list(map(_plain, row)) for row in rows]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def report_text(report: Mapping[str, Any]) -> str:
    folds = f", pooled over {report['folds']} folds" if "folds" in report else ""
    heading = (
        f"{' + '.join(report['datasets'])}, {report['split']} split{folds}: {report['n']} images"
    )
    outputs = {name: {**report, **own} for name, own in report.get("outputs", {"": {}}).items()}
    details = {k: KINDS[kind_of(facts)].scores_type.details(facts) for k, facts in outputs.items()}
    heading += "".join(each.scope for each in details.values())
    apart = {
        _called(outputs[name], figure, member)
        for name, each in details.items()
        for member in each.members
        for figure in each.figures
    }
    parts = report.get("by_dataset", {})
    columns = {"Value (95% interval)": report} | {f"{k} ({v['n']})": v for k, v in parts.items()}
    rows = [
        [name, *(figure_text(part["metrics"].get(name)) for part in columns.values())]
        for name in report["metrics"]
        if name not in apart
    ]
    text = [f"{heading}.", report.get("note"), markdown_table([["Metric", *columns], *rows])]
    if failed := report.get("failed"):
        text.insert(1, f"{len(failed)} more could not be scored. `failed` in the JSON names them.")
    text += [part for name in outputs for part in _details_text(name, outputs[name], details[name])]
    return "\n\n".join(filter(None, text))


def _called(facts: Mapping[str, Any], figure: str, member: str) -> str:
    return facts.get("renamed", {}).get(f"{figure}_{member}", f"{figure}_{member}")


def _details_text(name: str, facts: Mapping[str, Any], details: Details) -> list[str]:
    rows = []
    for member, count in details.members.items():
        values = [facts["metrics"][_called(facts, x, member)]["value"] for x in details.figures]
        rows.append([member, str(count), *("-" if x is None else f"{x:.3f}" for x in values)])
    header = [name or details.heading, "Images", *details.figures]
    return [markdown_table([header, *rows]) if rows else "", _plain(" ".join(details.notes))]
