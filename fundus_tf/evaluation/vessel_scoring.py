"""Scores a vessel model's answers, and draws where they went wrong."""

from pathlib import Path

import numpy as np
from PIL import Image

from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.vessel_labels import Truth, read_truth
from fundus_tf.evaluation.vessel_metrics import VesselScores, score_image
from fundus_tf.files import written_aside
from fundus_tf.images.field import FieldOfView
from fundus_tf.images.photographs import read_photograph

# Okabe and Ito's sky blue and vermilion stay apart for colour-blind readers.
_FALSE, _MISSED, _FOUND = (86, 180, 233), (213, 94, 0), (255, 255, 255)


def score_vessels(
    sample: Sample,
    field: FieldOfView,
    probability: np.ndarray,
    mask: np.ndarray,
    observer: int,
    out: Path | None,
) -> VesselScores:
    truth = read_truth(sample, field, observer)
    if out:
        path = error_overlay_path(out, sample.dataset, sample.name)
        _write_error_overlay(path, read_photograph(sample.image).pixels, mask, truth)
    return score_image(sample.dataset, sample.name, sample.group, probability, mask, truth)


def error_overlay_path(out: Path, dataset: str, name: str) -> Path:
    return out / "errors" / f"{dataset}_{name}.png".replace("/", "_")


def _write_error_overlay(path: Path, pixels: np.ndarray, mask: np.ndarray, truth: Truth) -> None:
    """Found vessels in white, false ones in blue and missed ones in orange, on the photograph."""
    picture = (pixels[..., 1:2] // 2).repeat(3, axis=-1)
    picture[mask & truth.inside] = _FALSE
    picture[truth.vessels] = _MISSED
    picture[truth.vessels & mask] = _FOUND
    with written_aside(path) as draft:
        Image.fromarray(picture).save(draft, compress_level=1)
