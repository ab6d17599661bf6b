"""The `export` command: one model or several, in any format."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from fundus_tf.errors import FundusError
from fundus_tf.images.finding import find_photographs
from fundus_tf.inference.weights import Weights, load, model_card
from fundus_tf.progress import notice
from fundus_tf.serving.repository import FORMATS, model_name, write_configuration

_MAX_PHOTOGRAPHS = 100


# Adds a version to a folder, and checks it on these photographs.
Writer = Callable[[Path, Sequence[Path]], Path]
Exportable = Weights | Writer


def by_name(options: Sequence[str]) -> Weights | dict[str, Weights]:
    """Reads `--weights [NAME=]W` options. A single one without a name stays as it is."""
    named: dict[str, Weights] = {}
    for option in options:
        name, equals, weights = option.partition("=")
        if not equals or Path(option).expanduser().exists():
            if len(options) == 1:
                return option
            path = Path(option).absolute()
            name = model_name(path.parent.name if path.name == "model.keras" else path.stem)
            weights = option
        if name in named:
            raise FundusError(f"Two models are named {name}. Name each, as --weights NAME=W.")
        named[name] = weights
    return named


def publish(
    weights: Exportable | Mapping[str, Exportable],
    out: Path,
    kind: str,
    data: Sequence[Path],
    int8: bool,
) -> Path:
    if kind not in FORMATS:
        raise FundusError(f"The format must be one of {', '.join(FORMATS)}, not {kind!r}.")
    if int8 and kind != "litert":
        raise FundusError("int8 is for the litert format.")
    several = isinstance(weights, Mapping)
    jobs = (
        {_subfolder(out, k): w for k, w in weights.items()}
        if isinstance(weights, Mapping)
        else {out: weights}
    )
    for folder in jobs:
        # TF Serving would take the highest number for its model, whatever that holds.
        if other := [
            k for k, f in FORMATS.items() if k != kind and any(folder.glob(f"[0-9]*/{f}"))
        ]:
            raise FundusError(f"{folder} holds {other[0]} versions. Choose another --out.")
    photographs = _spread(data)
    # All are loaded first, so that a wrong name leaves no half of the models behind.
    writers = {folder: _writer(each, kind, int8) for folder, each in jobs.items()}
    version = out
    for folder, write in writers.items():
        version = write(folder, photographs)
        report = json.loads(next(version.rglob("self_check.json")).read_bytes())
        figures = (f"{name.replace('_', ' ')} {value:.4g}" for name, value in report.items())
        notice(f"Checked {version} against the Keras model: {', '.join(figures)}.")
    if kind == "savedmodel":
        write_configuration(out)
    return out if several else version


def _writer(weights: Exportable, kind: str, int8: bool) -> Writer:
    if callable(weights):
        if kind != "savedmodel":
            raise FundusError(f"A whole screening exports only as a SavedModel, not for {kind}.")
        return weights
    predictor, card = load(weights), model_card(weights)
    from fundus_tf.serving.devices import export_for_device
    from fundus_tf.serving.export import export

    if kind == "savedmodel":
        return lambda out, photographs: export(predictor, out, card, photographs)
    return lambda out, photographs: export_for_device(kind, predictor, out, card, photographs, int8)


def _subfolder(out: Path, name: str) -> Path:
    if model_name(name) != name:
        raise FundusError(f"{name!r} cannot name a served model. Try {model_name(name)}.")
    return out / name


def _spread(data: Sequence[Path]) -> list[Path]:
    """An even choice of the photographs in `data`."""
    if missing := [path for path in data if not path.exists()]:
        raise FundusError(f"{missing[0]} does not exist.")
    found = [photograph for path in data for photograph in find_photographs(path)]
    return found[:: -(-len(found) // _MAX_PHOTOGRAPHS) or 1]
