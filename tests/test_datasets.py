import shutil
from dataclasses import replace

import numpy as np
import pytest
from drawings import draw_chase, draw_fundus, draw_stare, save

from fundus_tf import FundusError
from fundus_tf.datasets.cache import read_frame
from fundus_tf.datasets.catalogue import read_datasets
from fundus_tf.datasets.pipeline import batch_indices
from fundus_tf.datasets.sample import fingerprint
from fundus_tf.datasets.splits import SplitRule, labelled
from fundus_tf.images.degradation import degrade
from fundus_tf.outputs.mask_labels import widened
from fundus_tf.outputs.masks import Masks


def test_nesting_and_letter_case_change_nothing(drive, tmp_path):
    for path in drive.rglob("*.*"):
        copy = tmp_path / "download" / str(path.relative_to(drive)).upper()
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    assert fingerprint(read_datasets([tmp_path])) == fingerprint(read_datasets([drive]))


def test_two_different_files_in_one_role_are_an_error(drive, tmp_path):
    shutil.copytree(drive, tmp_path / "DRIVE")
    save(tmp_path / "DRIVE" / "edited" / "21_manual1.png", draw_fundus(99)[1])
    with pytest.raises(FundusError, match=r"21_manual1\.png and .*21_manual1\.gif differ"):
        read_datasets([tmp_path])


def test_artery_and_vein_labels_are_not_taken_for_photographs(drive, tmp_path):
    save(shutil.copytree(drive, tmp_path / "DRIVE") / "test/av/01_test.png", draw_fundus()[1])
    bare = [replace(sample, class_masks={}) for sample in read_datasets([tmp_path])]
    assert fingerprint(bare) == fingerprint(read_datasets([drive]))


def test_one_missing_label_is_named(drive, tmp_path):
    shutil.copytree(drive, tmp_path / "DRIVE")
    (tmp_path / "DRIVE/test/1st_manual/02_manual1.gif").unlink()
    with pytest.raises(FundusError, match=r"02_test\.tif"):
        labelled(read_datasets([tmp_path]), "test")


def test_a_folder_of_several_sets_is_ambiguous(tmp_path):
    draw_chase(tmp_path / "a")
    draw_stare(tmp_path / "b")
    with pytest.raises(FundusError, match="STARE and CHASE_DB1"):
        read_datasets([tmp_path])


def test_no_patient_is_on_two_sides(tmp_path):
    samples = read_datasets([draw_chase(tmp_path)])
    held_out = set()
    for seed in range(20):
        split = SplitRule(("CHASE_DB1",), 0.3, seed).apply(samples)
        assert len({(s.patient, s.split) for s in split}) == 4
        assert [s.name for s in split if s.split == "test"] == ["Image_11L", "Image_11R"]
        (patient,) = {s.patient for s in split if s.split == "validation"}
        held_out.add(patient)
    assert held_out == {"01", "02", "03"}


def test_folds_test_each_photograph_once(tmp_path):
    samples = read_datasets([draw_stare(tmp_path)])
    folds = [SplitRule(("STARE",), fold=fold).apply(samples) for fold in range(1, 5)]
    tested = [sample.name for fold in folds for sample in labelled(fold, "test")]
    assert tested == [sample.name for sample in samples]
    assert len(labelled(SplitRule(("DRIVE",)).apply(samples), "test")) == 8
    for path in [*tmp_path.rglob("im0001.*"), *tmp_path.rglob("im0005.*")]:
        path.unlink()
    assert read_datasets([tmp_path]) == samples[2:]


@pytest.mark.parametrize("label", ["manual1/01_h.tif", "labels/01_h.png", "01_h.tif"])
def test_hrf_labels_are_told_from_photographs(tmp_path, label):
    pixels, vessels, _ = draw_fundus()
    image, mask = save(tmp_path / "images/01_h.jpg", pixels), save(tmp_path / label, vessels)
    (sample,) = read_datasets([tmp_path])
    assert (sample.image, sample.masks) == (image, {1: mask})


@pytest.mark.parametrize(("batch_size", "count"), [(4, 10), (8, 3), (1, 1)])
def test_each_pass_uses_each_image_once(batch_size, count):
    stream = np.concatenate([batch_indices(7, step, batch_size, count) for step in range(count)])
    assert (np.sort(stream.reshape(-1, count)) == np.arange(count)).all()


def test_widening_moves_only_the_walls_of_wide_vessels():
    label = np.tile(np.float32([0, 0, 1, 1, 1, 0, 0, 0, 1, 0]), (5, 1))
    assert widened(label, 0.25)[2].tolist() == [0, 0.25, 1, 1, 1, 0.25, 0, 0, 1, 0]


@pytest.mark.parametrize("seed", range(10))
def test_a_degraded_copys_label_stays_on_its_vessels(drive, seed):
    sample = read_datasets([drive])[0]
    large = read_frame(sample.image, 232)
    framed = Masks().encode(sample, large)[0][..., 0]
    (copy, label), (again, _) = (
        degrade(large.pixels, framed, 144, np.random.default_rng(seed)) for _ in range(2)
    )
    assert (copy.shape, copy.dtype) == ((144, 144, 3), np.uint8)
    assert np.array_equal(copy, again)
    assert np.array_equal(copy.all(axis=-1), copy.any(axis=-1))
    beside = np.roll(label > 0.9, 4, axis=0) & (label < 0.1) & copy.all(axis=-1)
    assert copy[label > 0.9, 1].mean() < copy[beside, 1].mean()
