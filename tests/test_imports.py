"""Imports run one way, wherever in a file they stand."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removeprefix("fundus_tf."): path
    for folder in ("fundus_tf", "recipes")
    for path in (ROOT / folder).rglob("[!_]*.py")
}


def imported_by(path):
    names = set()
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
        elif isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
    own = {name.removeprefix("fundus_tf.") for name in names if name.startswith("fundus_tf.")}
    return own & FILES.keys()


IMPORTS = {module: imported_by(path) for module, path in FILES.items()}


def test_no_module_imports_itself_by_way_of_others():
    assert "images.framing" in IMPORTS["datasets.cache"]  # Inside a function.
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_a_folder_imports_only_from_those_above_it_in_the_manual():
    table = (ROOT / "docs/architecture.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    rank = {
        name: place
        for place, row in enumerate(rows)
        for name in re.findall(r"`(?:fundus_tf/)?(\w+)", row)
    }
    wrong = [
        (module, other)
        for module, others in IMPORTS.items()
        for other in others
        if rank[other.partition(".")[0]] > rank[module.partition(".")[0]]
    ]
    assert wrong == []
