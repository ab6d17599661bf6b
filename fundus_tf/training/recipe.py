"""A recipe names a paper's task, its data and its presets. Recipe files list them in `RECIPES`."""

import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from fundus_tf import runtime
from fundus_tf.errors import FundusError
from fundus_tf.training.settings import Settings

if TYPE_CHECKING:
    from fundus_tf.training.task import Task


@dataclass(frozen=True)
class Stage:
    """A model that a run trains before its own, without scoring or exporting it.

    Attributes:
        setting: The run's task gets that model's path as this setting.
    """

    setting: str
    settings: Settings
    task: Callable[[Any], "Task"]


@dataclass(frozen=True)
class Recipe:
    """
    Attributes:
        summary: One line for `fundus-tf list`.
        citation: The method's paper.
        datasets: The published sets that it is meant for. Any set of the same task works too.
        presets: Settings by name. `quick` is the default.
        task: Builds the task from settings. Import Keras inside it, to keep `list` quick.
        file: Set when the recipe is read from a user's own file.
        first_stage: What to train first on the same photographs, if these settings need it.
        runs_apart: Each output becomes a run of its own, in a subfolder.
    """

    name: str
    summary: str
    citation: str
    datasets: tuple[str, ...]
    presets: Mapping[str, Settings]
    task: Callable[[Any], "Task"]
    file: Path | None = None
    first_stage: Callable[[Any], Stage | None] = lambda settings: None
    runs_apart: bool = False

    def settings(self, preset: str, changes: Mapping[str, object]) -> Settings:
        if preset not in self.presets:
            raise FundusError(
                f"{self.name} has no preset {preset!r}. It has: {', '.join(self.presets)}."
            )
        return self.presets[preset].changed(changes)


def builtin_recipes() -> dict[str, Recipe]:
    package = importlib.import_module("fundus_tf.recipes")
    scripts = pkgutil.iter_modules(package.__path__, "fundus_tf.recipes.")
    return {r.name: r for script in scripts for r in importlib.import_module(script.name).RECIPES}


def find_recipe(name_or_path: str | Path) -> Recipe:
    """A built-in recipe, or the one in a user's Python file, which is run to get it."""
    recipes, path = builtin_recipes(), Path(name_or_path).expanduser()
    if str(name_or_path) in recipes:
        return recipes[str(name_or_path)]
    if path.suffix != ".py" or not path.is_file():
        raise FundusError(f"{path} is neither a recipe ({', '.join(recipes)}) nor a .py file.")
    runtime.start()
    own = getattr(_import_file(path), "RECIPES", [])
    if len(own) != 1 or not isinstance(own[0], Recipe):
        raise FundusError(f"{path} must set RECIPES to a list of one Recipe.")
    return replace(own[0], file=path)


def _import_file(path: Path) -> ModuleType:
    """As a script would be, it can import the files beside it."""
    name = f"fundus_tf_recipe_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
