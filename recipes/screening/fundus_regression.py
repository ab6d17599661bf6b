"""Fits the network's answer to "is this a fundus?" after the fit.

In the fit it meets few other pictures, and none as a JPEG file, so it takes compression for a sign
of a fundus. Here both kinds are saved alike.
"""

from collections.abc import Callable

import keras
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fundus_tf.images.defects import with_defect
from fundus_tf.images.degradation import saved_as_jpeg
from fundus_tf.images.non_fundus import non_fundus
from fundus_tf.models.multi_head import FUNDUS_REGRESSION, score_layer
from fundus_tf.outputs.base import Samples
from fundus_tf.training.settings import Settings
from fundus_tf.training.task import frames_of

_BATCHES, _BATCH = 125, 8


def fundus_layer(
    features_of: Callable[[np.ndarray], np.ndarray], samples: Samples, s: Settings
) -> keras.layers.Dense:
    """From those features to logits for a fundus and for anything else."""
    random = np.random.default_rng([s.seed, 2])
    is_fundus = np.arange(_BATCH) >= 3

    def example(place: int, frame: np.ndarray) -> np.ndarray:
        if not is_fundus[place]:
            frame = non_fundus(frame, random)
        elif place == _BATCH - 1:
            frame = with_defect(frame, random)
        return saved_as_jpeg(frame, random) if random.random() < 0.7 else frame

    def batch() -> np.ndarray:
        chosen = [samples[i] for i in random.integers(len(samples), size=_BATCH)]
        frames = frames_of(chosen, s.frame_size)
        return np.array([example(*each) for each in enumerate(frames)], "float32")

    features = np.concatenate([features_of(batch()) for _ in range(_BATCHES)])
    scaler = StandardScaler().fit(features)
    fitted = LogisticRegression(C=0.1, max_iter=1000)
    fitted.fit(scaler.transform(features), np.tile(is_fundus, _BATCHES))
    slopes = fitted.coef_[0] / scaler.scale_
    return score_layer(slopes, fitted.intercept_[0] - slopes @ scaler.mean_, FUNDUS_REGRESSION)
