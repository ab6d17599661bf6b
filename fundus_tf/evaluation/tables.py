"""Figures as text. Tables are Markdown with aligned columns, which suits a terminal too."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

PER_CLASS = ("sensitivity", "specificity", "precision", "f1", "roc_auc")


def figure_text(figure: Mapping[str, Any], signed: bool = False) -> str:
    if figure["value"] is None:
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
    if "classes" not in report:
        heading += f", inside the field of view, against observer {report['observer']}"
    by_class = {f"{name}_{label}" for name in PER_CLASS for label in report.get("classes", ())}
    parts = report.get("by_dataset", {})
    columns = {"Value (95% interval)": report} | {f"{k} ({v['n']})": v for k, v in parts.items()}
    rows = [
        [name, *(figure_text(part["metrics"][name]) for part in columns.values())]
        for name in report["metrics"]
        if name not in by_class
    ]
    text = [f"{heading}.", report.get("note"), markdown_table([["Metric", *columns], *rows])]
    if failed := report.get("failed"):
        text.insert(1, f"{len(failed)} more could not be scored. `failed` in the JSON names them.")
    return "\n\n".join(filter(None, [*text, *(_class_text(report) if by_class else [])]))


def _class_text(report: Mapping[str, Any]) -> list[str]:
    rows = []
    for label, counts in zip(report["classes"], report["confusion"], strict=True):
        values = [report["metrics"][f"{name}_{label}"]["value"] for name in PER_CLASS]
        rows.append([label, str(sum(counts)), *("-" if x is None else f"{x:.3f}" for x in values)])
    notes = [f"Perfect calibration would show an ece of about {report['ece_if_calibrated']:.3f}."]
    if len(rows) == 2 and (positive := report.get("positive_class", rows[1][0])):
        notes.append(f"The positive class is {_plain(positive)}.")
    elif len(rows) == 2:
        notes.append(
            "The names do not say which class is the finding, so sensitivity and specificity are "
            "given by class alone. Train with --set positive=CLASS, or rename with --relabel."
        )
    if (threshold := report.get("referral_threshold")) is not None:
        notes.append(f"Referral is scored as it is applied, at a threshold of {threshold:g}.")
    if absent := report["absent_classes"]:
        names = " or ".join(map(_plain, absent))
        notes.append(f"No image is of class {names}, so means over classes leave it out.")
    if "source_only_accuracy" in report:
        notes.append(
            "Guessing each source's commonest class, without looking at the retina, has an "
            f"accuracy of {report['source_only_accuracy']:.4f}."
        )
    return [markdown_table([["Class", "Images", *PER_CLASS], *rows]), " ".join(notes)]
