"""Figures as text. Tables are Markdown with aligned columns, which suits a terminal too."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def figure_text(figure: Mapping[str, Any], signed: bool = False) -> str:
    if figure["value"] is None or None in figure["ci95"]:
        return "undefined"
    value, low, high = (f"{x:{'+' * signed}.4f}" for x in (figure["value"], *figure["ci95"]))
    return f"{value} ({low}, {high})"


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Cells stay text, whatever characters they hold."""
    cells = [
        [re.sub(r"([\\|<\[`*])", r"\\\1", " ".join(cell.split())) for cell in row] for row in rows
    ]
    widths = [max(len(cell) for cell in column) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def report_text(report: Mapping[str, Any]) -> str:
    folds = f", pooled over {report['folds']} folds" if "folds" in report else ""
    heading = (
        f"{' + '.join(report['datasets'])}, {report['split']} split{folds}: {report['n']} images, "
        f"inside the field of view, against observer {report['observer']}."
    )
    rows = [(name, figure_text(figure)) for name, figure in report["metrics"].items()]
    table = markdown_table([("Metric", "Value (95% interval)"), *rows])
    return "\n\n".join(filter(None, [heading, report.get("note"), table]))
