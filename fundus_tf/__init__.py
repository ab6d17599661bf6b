"""A Keras and TensorFlow workbench for retinal photographs. For research, not a medical device.

Each function imports what it needs when called, so that importing the package is instant.
"""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fundus_tf.errors import FundusError

if TYPE_CHECKING:
    from fundus_tf.evaluation.comparison import Compared
    from fundus_tf.inference.predictor import Predictor
    from fundus_tf.measures.measurer import Measurer
    from fundus_tf.screening.findings import Findings
    from fundus_tf.screening.screener import Screener
    from fundus_tf.serving.client import Client

__all__ = [
    "FundusError",
    "check",
    "compare",
    "connect",
    "evaluate",
    "export",
    "load",
    "measure",
    "measurer",
    "screen",
    "screener",
    "train",
]
__version__ = "0.4.0"

StrPath = str | os.PathLike[str]


def load(weights: StrPath = "vessels", *, stride: int | None = None) -> "Predictor":
    """Opens a bundled name, a run folder, a `.keras` file or a SavedModel folder.

    `stride` overrides how a vessel model covers the frame: by overlapping patches that many
    pixels apart, or whole if 0.
    """
    from fundus_tf.inference import weights as loader

    return loader.load(weights, stride)


def measurer(
    weights: StrPath = "anatomy", *, micrometres_per_pixel: float | None = None
) -> "Measurer":
    """Loads the models of `measure`, for many calls."""
    from fundus_tf import runtime

    runtime.start()
    from fundus_tf.measures.measurer import Measurer

    return Measurer(weights, micrometres_per_pixel)


def measure(
    inputs: Any,
    out: StrPath | None = None,
    *,
    masks: StrPath | None = None,
    weights: StrPath | None = None,
    micrometres_per_pixel: float | None = None,
) -> list[Any]:
    """Measures of the vessels, the disc and the cup, for files, folders or RGB arrays.

    A result has the columns of `measures.csv` as attributes. With `out`, it writes or resumes that
    table and the pictures there. `masks` is a folder of masks to measure in place of those of
    `weights`, which default to `anatomy`. With either folder, it takes only paths.
    """
    if masks is not None and weights is not None:
        raise FundusError("Give either --masks or --weights.")
    if masks is None and out is None:
        return measurer(weights or "anatomy", micrometres_per_pixel=micrometres_per_pixel).measure(
            inputs
        )
    from fundus_tf import runtime

    runtime.start()
    from fundus_tf.measures.folder import measure_paths
    from fundus_tf.measures.measurer import Measurer
    from fundus_tf.measures.own_masks import OwnMasks

    own = None if masks is None else OwnMasks(Path(masks).expanduser())
    loaded = Measurer(None if own else weights or "anatomy", micrometres_per_pixel)
    return measure_paths(
        loaded, _paths(inputs), None if out is None else Path(out).expanduser(), own
    )


def screener(
    *,
    quality: StrPath = "quality",
    dr: StrPath = "dr",
    disease: StrPath = "disease",
    anatomy: StrPath = "anatomy",
    vessels: StrPath | None = None,
) -> "Screener":
    """Loads the models of a screening, for many calls or for `export`.

    `vessels` gives the vessel mask, in place of `anatomy`'s arteries and veins together.
    """
    from fundus_tf import runtime

    runtime.start()
    from fundus_tf.screening.screener import Screener

    weights = {"quality": quality, "dr": dr, "disease": disease, "anatomy": anatomy}
    return Screener(weights if vessels is None else {**weights, "vessels": vessels})


def screen(
    inputs: Any, out: StrPath | None = None, *, patients: StrPath | None = None, **weights: StrPath
) -> list["Findings"]:
    """Quality, grade, disease and vessel measures of files, folders or RGB arrays.

    With `out`, it writes or resumes `screening.csv` and the report there, and takes only paths.
    `patients` is a table with the columns `image` and `patient`. `weights` go to `screener`.
    """
    if out is None:
        if patients is not None:
            raise FundusError("Patients are shown in the report, so `patients` needs `out`.")
        return screener(**weights).screen(inputs)
    from fundus_tf.screening.folder import screen_into

    table = Path(patients).expanduser() if patients else None
    return screen_into(screener(**weights), _paths(inputs), Path(out).expanduser(), table)


def train(
    recipe: StrPath,
    data: StrPath | Sequence[StrPath] = (),
    *,
    preset: str = "quick",
    settings: Mapping[str, object] | None = None,
    out: StrPath | None = None,
    relabel: Mapping[Any, Any] | None = None,
    labels: Sequence[str] = (),
) -> Path:
    """Trains, evaluates and exports, or resumes doing so. Returns the run folder.

    `relabel` says what your own labels stand for, as in `{"mild": 1}`. `labels` are the columns to
    use, each perhaps with its kind, as in `["grade", "age:number"]`.
    """
    from fundus_tf.datasets.targets import LabelOptions
    from fundus_tf.training import runner
    from fundus_tf.training.recipe import find_recipe

    folder = Path(out).expanduser() if out else None
    return runner.train(
        find_recipe(os.fspath(recipe)),
        _paths(data),
        preset,
        settings or {},
        folder,
        LabelOptions.of(relabel, labels),
    ).path


def evaluate(
    weights: StrPath | None = None,
    data: StrPath | Sequence[StrPath] = (),
    *,
    predictions: StrPath | None = None,
    split: str | None = None,
    observer: int = 1,
    out: StrPath | None = None,
    stride: int | None = None,
    relabel: Mapping[Any, Any] | None = None,
    labels: Sequence[str] = (),
) -> dict[str, Any]:
    """Scores `weights`, or another tool's `predictions`, and returns what `metrics.json` holds.

    `split` defaults to `test`, if that has labels. `relabel` and `labels` are as in `train`.
    """
    from fundus_tf import runtime
    from fundus_tf.datasets.targets import LabelOptions
    from fundus_tf.evaluation import evaluator, other_tools
    from fundus_tf.inference.weights import locate

    folder = Path(out).expanduser() if out else None
    options = (_paths(data), split, observer, folder, LabelOptions.of(relabel, labels))
    if weights is not None and predictions is None:
        return evaluator.evaluate(load(weights, stride=stride), locate(weights), *options)
    if predictions is None or weights is not None or stride is not None:
        raise FundusError("Give either --weights, or --predictions without --stride.")
    runtime.start()
    return other_tools.evaluate_predictions(Path(predictions).expanduser(), *options)


def check(
    data: StrPath,
    *,
    out: StrPath | None = None,
    relabel: Mapping[Any, Any] | None = None,
    labels: Sequence[str] = (),
) -> dict[str, Any]:
    """Audits a data set, and returns what `check --json` prints. `out` gets the contact sheet."""
    from fundus_tf.datasets.targets import LabelOptions
    from fundus_tf.evaluation import data_check

    return data_check.check(
        Path(data).expanduser(),
        Path(out).expanduser() if out else None,
        LabelOptions.of(relabel, labels),
    )


def export(
    weights: "StrPath | Screener | Mapping[str, StrPath | Screener]",
    out: StrPath,
    *,
    format: str = "savedmodel",
    data: StrPath | Sequence[StrPath] = (),
    int8: bool = False,
) -> Path:
    """Adds a numbered version to `out`, and returns its folder.

    Given several weights by name, it adds one to `out/NAME` for each, and returns `out`. The
    photographs in `data` are added to the self-check. The name `screen`, or a `screener`, gives
    one SavedModel for a whole screening.
    """
    from fundus_tf.serving.publishing import publish

    def named(each: Any) -> Any:
        each = screener() if each == "screen" else each
        if isinstance(each, str | os.PathLike):
            return each
        from fundus_tf.screening.export import export_screening

        return partial(export_screening, each)

    several = isinstance(weights, Mapping) and {k: named(w) for k, w in weights.items()}
    return publish(several or named(weights), Path(out).expanduser(), format, _paths(data), int8)


def connect(
    server: str,
    model: str,
    *,
    batch_size: int = 8,
    timeout: float = 60.0,
    probability: bool = False,
) -> "Client":
    """A model on a TF Serving server, at `http://HOST:PORT`, `grpc://HOST:PORT` or `unix:SOCKET`.

    Masks come with their probability maps only with `probability`.
    """
    from fundus_tf.serving.client import Client

    return Client(server, model, batch_size, timeout, probability)


def compare(runs: Sequence[StrPath], *, out: StrPath | None = None) -> list["Compared"]:
    """Each run's figures, and their paired differences from the first run's."""
    from fundus_tf.evaluation import comparison

    compared = comparison.compare(_paths(runs))
    if out:
        comparison.write_comparison(compared, Path(out).expanduser())
    return compared


def _paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
