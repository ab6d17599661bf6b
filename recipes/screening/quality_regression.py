"""Fits the network's quality answer after the fit, and sets its threshold.

A fine-tuned head soon learns by heart the noisy verdicts on a thousand photographs. A ridge
regression on the textures of the backbone's middle stages ranks new ones better.
"""

import keras
import numpy as np
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler, scale

from fundus_tf.models.multi_head import QUALITY_REGRESSION, score_layer
from fundus_tf.outputs.base import Samples
from fundus_tf.recipes.screening.partial_labels import QUALITY_SCORES, READABLE, possible_classes

# Only the head has seen photographs with drawn defects, so it keeps a small weight.
_HEAD_SHARE = 0.06
_PENALTY_FOR_EACH_FEATURE = 5


def quality_layer(textures: np.ndarray, samples: Samples) -> keras.layers.Dense:
    """From textures and the head's two logits, side by side, to logits for good and poor."""
    scaler, count = StandardScaler().fit(textures), textures.shape[1]
    ridge = Ridge(_PENALTY_FOR_EACH_FEATURE * count).fit(
        scaler.transform(textures), _merit(samples)
    )
    slopes = np.r_[ridge.coef_ / scaler.scale_, _HEAD_SHARE, -_HEAD_SHARE]
    return score_layer(slopes, -slopes[:count] @ scaler.mean_, QUALITY_REGRESSION)


def _merit(samples: Samples) -> np.ndarray:
    """1 for good and -1 for poor, made finer by the graders' other scores where there are any."""
    merit = np.array([1.0 if sample.labels["quality"] == "good" else -1.0 for sample in samples])
    labels = list(map(possible_classes, samples))
    if scored := [i for i, each in enumerate(labels) if set(QUALITY_SCORES) <= set(each)]:
        scores = [[int(labels[i][name][0]) for name in QUALITY_SCORES] for i in scored]
        merit[scored] += scale(LinearRegression().fit(scores, merit[scored]).predict(scores)) / 2
    return merit


def quality_threshold(scores: np.ndarray, samples: Samples, pass_rate: float) -> float:
    """The highest score above which `pass_rate` of each set's readable photographs lie."""
    readable: dict[str, list[float]] = {}
    for sample, score in zip(samples, scores, strict=True):
        if possible_classes(sample).get(READABLE) == ("good",):
            readable.setdefault(sample.dataset, []).append(score)
    return float(min((np.quantile(each, 1 - pass_rate) for each in readable.values()), default=0))
