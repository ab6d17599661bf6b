"""Times 1,000 bootstrap samples of the vessel figures against scikit-learn on each sample.

The images are random, with DRIVE's count, size and share of vessels. scikit-learn is timed on a
few samples and scaled up, since all 1,000 would take it most of an hour.
"""

import time

import numpy as np
from sklearn import metrics

from fundus_tf.evaluation.intervals import RESAMPLES, bootstrap_weights, with_intervals
from fundus_tf.outputs.mask_labels import Truth
from fundus_tf.outputs.mask_scores import MaskScores, counts, histogram

BASELINE_SAMPLES = 3


def main() -> None:
    random = np.random.default_rng(0)
    inside = np.hypot(*np.mgrid[-292:292, -282:283]) < 270
    vessels = (random.random((20, *inside.shape)) < 0.127) & inside
    probability = (1 / (1 + np.exp(-random.normal(vessels * 6 - 4, 2)))).astype("float32")

    started = time.perf_counter()
    truths, names = [Truth(mask, inside) for mask in vessels], np.arange(20).astype(str)
    counted = np.array([*map(counts, probability > 0.5, truths)])[:, None]
    binned = np.array([*map(histogram, probability, truths)])[:, None]
    scores = MaskScores(names, names, names, counted, binned)
    with_intervals(scores.figures(bootstrap_weights(scores.groups.tolist())))
    ours = time.perf_counter() - started

    started = time.perf_counter()
    for drawn in random.integers(20, size=(BASELINE_SAMPLES, 20)):
        true, p = vessels[drawn][:, inside].ravel(), probability[drawn][:, inside].ravel()
        metrics.confusion_matrix(true, p > 0.5)
        metrics.roc_auc_score(true, p)
        metrics.average_precision_score(true, p)
    baseline = (time.perf_counter() - started) * RESAMPLES / BASELINE_SAMPLES
    print(f"Bootstrap: {ours:.2f} s against {baseline:.0f} s, {baseline / ours:.0f} times as fast")


if __name__ == "__main__":
    main()
