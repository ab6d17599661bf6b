"""Exports a whole screening as one SavedModel."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from fundus_tf.datasets.targets import ARTERY, FOVEA, VEIN
from fundus_tf.errors import FundusError
from fundus_tf.files import write_json, write_text
from fundus_tf.inference.weights import SCREENING_FILE, model_card
from fundus_tf.measures.eye import Eye
from fundus_tf.measures.model_maps import Map
from fundus_tf.outputs.mask_answers import mask_files
from fundus_tf.outputs.mask_labels import VESSEL
from fundus_tf.screening.examination import Examination, Place, Row, Text
from fundus_tf.screening.models import ANATOMY_MASKS
from fundus_tf.screening.screener import Screener, findings_of
from fundus_tf.serving.export import new_version, require_exportable, save
from fundus_tf.serving.self_check import Limits, on_cpu, payloads, probe
from fundus_tf.serving.signatures import Answerer

_COMPARED = ("p_good", "p_referable", "p_any_disease", "vessel_density", "cup_to_disc")
_MASK_TENSORS = {VESSEL: "mask_png_bytes", **{x: f"mask_{x}_png_bytes" for x in ANATOMY_MASKS}}
_POINT_TENSORS = (f"{FOVEA}_x", f"{FOVEA}_y")


class _Served(Examination, Answerer):
    """Adds the masks and the fovea, in the photograph's own pixels."""

    def refusal(self, status: Text, detail: Text = "") -> Row:
        blanks = dict.fromkeys(_MASK_TENSORS.values(), tf.constant(""))
        return (
            super().refusal(status, detail)
            | blanks
            | dict.fromkeys(_POINT_TENSORS, tf.constant(-1.0))
        )

    def of_anatomy(self, eye: Eye, maps: dict[str, Map], place: Place) -> Row:
        artery, vein = maps[ARTERY], maps[VEIN]
        either = tf.maximum(artery.probabilities, vein.probabilities)
        maps = {VESSEL: Map(either, min(artery.threshold, vein.threshold)), **maps}
        row = {
            tensor: mask_files(*maps[name], place)["mask"] for name, tensor in _MASK_TENSORS.items()
        }
        fovea = tf.where(tf.math.is_nan(eye.fovea), -1.0, tf.nn.relu(eye.in_photograph(eye.fovea)))
        return row | dict(zip(_POINT_TENSORS, tf.unstack(fovea), strict=True))


class _ServedRow(Examination, Answerer):
    """Without the masks, which are slow to encode for a large photograph."""


def export_screening(screener: Screener, out: Path, photographs: Sequence[Path]) -> Path:
    """Adds the next numbered version to `out`, once it has answered as `screener` does."""
    models = screener.models
    for predictor in models.predictors.values():
        require_exportable(predictor)
    signatures = {
        "serving_default": _Served(models).for_files(),
        "without_mask": _ServedRow(models).for_files(),
    }
    with new_version(out) as (draft, version):
        extra = save(draft, models.keras_models, signatures)
        descriptions = {role: models.description(role).to_dict() for role in models.weights}
        write_json(draft / SCREENING_FILE, descriptions)
        write_text(extra / "MODEL_CARD.md", "\n".join(map(model_card, models.weights.values())))
        write_json(extra / "self_check.json", _checked(draft, screener, photographs))
    return version


def _checked(folder: Path, screener: Screener, photographs: Sequence[Path]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as sent, on_cpu():
        files = list(payloads(photographs, Path(sent)).values())
        served = [*probe("screening", folder, (file.read_bytes() for file in files))]
        pairs = list(zip(map(screener.examine, files), map(findings_of, served), strict=True))
    gap = max(
        abs((getattr(own, name) or 0) - (getattr(found, name) or 0))
        for own, found in pairs
        for name in _COMPARED
    )
    if gap > Limits().gap or any(own.status != found.status for own, found in pairs):
        raise FundusError(f"The export is not published, since its answers differ by {gap:.3f}.")
    return {"photographs": len(pairs), "largest_gap": gap}
