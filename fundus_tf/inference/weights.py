"""Opens any kind of weights: a bundled name, a run folder, a `.keras` file or a SavedModel."""

import os
import re
from pathlib import Path

from fundus_tf import assets, runtime
from fundus_tf.digests import file_digest
from fundus_tf.errors import FundusError
from fundus_tf.inference.predictor import Predictor

Weights = str | os.PathLike[str]
BUNDLED = {
    "vessels": "Vessels, for any camera (the default). Trained on CHASE_DB1 and HRF",
    "vessels-drive": "Vessels, RCAR-UNet trained on DRIVE",
    "anatomy": "Arteries, veins, optic disc, cup and fovea",
    "quality": "Whether a photograph can be read: good or poor",
    "dr": "Retinopathy grade, 0 to 4",
    "disease": "Normal, retinopathy, glaucoma, cataract or AMD",
}
# It marks the SavedModel of a whole screening.
SCREENING_FILE = Path("assets.extra", "screening.json")
# These are heads of one file.
_SCREENER, _HEADS = "screening.keras", ("quality", "dr", "disease")


def load(weights: Weights = "vessels", stride: int | None = None) -> Predictor:
    """`stride` overrides the model's own way: patches that far apart, or whole images if 0."""
    path = locate(weights)
    if (path / SCREENING_FILE).exists():
        raise FundusError(f"{path} is a whole screening, for TF Serving. Here, use `screen`.")
    runtime.start()
    if path.is_file():
        from fundus_tf.inference.keras_file import open_model, predictor_of

        return predictor_of(open_model(path), path, stride, bundled_head(weights))
    if stride is not None:
        raise FundusError("A SavedModel's stride is fixed. Use its run folder or .keras file.")
    from fundus_tf.inference.saved_model import load_saved_model

    return load_saved_model(path)


def bundled_head(weights: Weights) -> str | None:
    return str(weights) if weights in _HEADS else None


def model_card(weights: Weights) -> str:
    """The card that lies with these weights, or a note that there is none."""
    path = assets.FOLDER / f"{weights}.md" if weights in _HEADS else locate(weights)
    card = (
        path.with_name("MODEL_CARD.md") if path.name == "model.keras" else path.with_suffix(".md")
    )
    if card.is_file():
        return card.read_text(encoding="utf-8", errors="replace")
    return "These weights came without a model card. For research only: not a medical device.\n"


def locate(weights: Weights) -> Path:
    """A `.keras` file, or the folder of one SavedModel version."""
    if isinstance(weights, str) and weights in BUNDLED:
        return assets.FOLDER / (_SCREENER if weights in _HEADS else f"{weights}.keras")
    path = Path(weights).expanduser()
    if not path.exists():
        raise FundusError(f"{path} does not exist, and is no bundled name ({', '.join(BUNDLED)}).")
    if path.is_file() or (path / "saved_model.pb").is_file():
        return path
    if (path / "model.keras").is_file():
        return path / "model.keras"
    if versions := saved_versions(path):
        return path / str(max(versions))
    if (path / "fold-1").is_dir():
        raise FundusError(f"{path} is cross-validated. Name one fold, such as {path / 'fold-1'}.")
    if (path / "recipe.json").is_file():
        raise FundusError(f"{path} has not finished training. Run its command again to resume.")
    raise FundusError(f"{path} is neither a run folder nor a SavedModel.")


def digests_of(weights: Weights) -> list[str]:
    path = locate(weights)
    return [file_digest(file) for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]


def saved_versions(folder: Path) -> list[int]:
    return [int(path.name) for path in folder.glob("*") if path.name.isdecimal()]


def short_name(weights: Weights) -> str:
    """For what users pass on: without the folders above, which tell of the machine and its user."""
    *above, name = Path(os.path.abspath(Path(weights).expanduser())).parts
    kept = [name]
    # These are called the same in every run.
    while len(above) > 1 and re.fullmatch(r"model\.keras|saved_model|fold-\d+|\d+", kept[0]):
        kept.insert(0, above.pop())
    return "/".join(kept).encode(errors="replace").decode()
