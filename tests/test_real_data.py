"""Checks on the public data sets, which are never part of this repository."""

from collections import Counter

import numpy as np
import pytest
from drawings import dice

import fundus_tf
from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.splits import labelled
from fundus_tf.images.masks import read_mask
from fundus_tf.outputs import mask_scores
from fundus_tf.outputs.masks import Masks

pytestmark = pytest.mark.real_data


@pytest.mark.parametrize(
    ("name", "splits", "second_observer"),
    [
        ("DRIVE", {"train": 20, "test": 20}, 20),
        ("STARE", {"test": 20}, 20),
        ("CHASE_DB1", {"train": 20, "test": 8}, 28),
        ("HRF", {"train": 15, "test": 30}, 0),
    ],
)
def test_readers_find_the_published_splits(real_data, name, splits, second_observer):
    samples = read_datasets([real_data / name])
    assert Counter(sample.split for sample in labelled(samples, "all")) == splits
    assert len(labelled(samples, "all", observer=2)) == second_observer


@pytest.mark.parametrize("name", ["DRIVE", "HRF"])
def test_framing_matches_the_published_masks(real_data, name):
    for sample in read_datasets([real_data / name]):
        found = read_frame(sample.image, 576).field.mask()
        assert dice(found, read_mask(sample.field_mask)) >= 0.99, sample.name


@pytest.mark.parametrize("pattern", ["IDRiD/**/*.jpg", "DeepDRiD/**/*.jpg", "ODIR-5K/**/*.jpg"])
def test_other_cameras_photographs_fill_their_frames(real_data, pattern):
    paths = sorted(real_data.glob(pattern))[::5]
    filled = [read_frame(path, 64).pixels.any(axis=-1).mean() for path in paths]
    assert len(filled) > 100
    assert min(filled) > 0.55


def test_the_scorer_reproduces_drives_second_observer(real_data):
    counts = []
    for sample in labelled(read_datasets([real_data / "DRIVE"]), "test"):
        (truth,) = Masks().truths(sample, read_frame(sample.image, 64).field)
        counts.append(mask_scores.counts(read_mask(sample.masks[2]), truth))
    each = mask_scores.rates(np.array(counts))
    expected = {"f1": 0.7881, "sensitivity": 0.7760, "specificity": 0.9725, "accuracy": 0.9473}
    assert {name: each[name].mean() for name in expected} == pytest.approx(expected, abs=5e-5)
    assert mask_scores.rates(np.sum(counts, axis=0))["f1"] == pytest.approx(0.7891, abs=5e-5)


@pytest.mark.parametrize(
    ("weights", "split", "least"),
    [("vessels-drive", "validation", 0.81), ("vessels", "train", 0.79)],
)
def test_bundled_weights_still_work(real_data, weights, split, least):
    report = fundus_tf.evaluate(weights, real_data / "DRIVE", split=split)
    assert report["metrics"]["f1"]["value"] > least


@pytest.mark.parametrize(
    ("name", "target"), [("IDRiD", "dr"), ("ODIR-5K", "disease"), ("HRF", None)]
)
def test_the_gate_passes_ordinary_photographs(real_data, screener, name, target):
    samples = read_datasets([real_data / name], (), target or "vessels")
    usual = [
        s for s in samples if s.split == "train" and s.labels.get("disease") in (None, "normal")
    ]
    rows = screener.screen(sample.image for sample in usual[:: len(usual) // 15])
    assert np.mean([row.status == "ok" for row in rows]) >= 0.85


def test_the_bundled_grader_still_works(real_data):
    report = fundus_tf.evaluate("dr", real_data / "IDRiD", split="validation")
    assert report["metrics"]["referable_auc"]["value"] > 0.9
