"""No photograph or patient that a model has met is ever called held out."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from drawings import draw_graded, save

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.datasets.audit import Audit
from fundus_tf.datasets.sample import Sample
from fundus_tf.datasets.splits import SplitRule
from fundus_tf.files import read_csv
from fundus_tf.training.splitting import new_split

RULE = SplitRule(("own",))


def unsplit(folder, labels, patient=str):
    samples = []
    for number, label in enumerate(labels):
        (path := folder / f"{number}.jpg").write_text(str(number))
        labels = {"dr": str(label)}
        samples.append(Sample("own", path.name, path, patient(number), "unsplit", labels=labels))
    return samples


@pytest.mark.parametrize("seed", range(5))
def test_each_class_is_on_each_side_in_its_share(tmp_path, seed):
    sizes = np.random.default_rng(seed).integers(3, 40, 5)
    samples = replace(RULE, seed=seed).apply(unsplit(tmp_path, np.repeat(range(5), sizes)))
    counts = Counter((int(s.labels["dr"]), s.split) for s in samples)
    for label, size in enumerate(sizes):
        assert counts[label, "test"] == max(round(size / 5), 1)
        assert counts[label, "validation"] and counts[label, "train"]


def test_names_do_not_move_a_split_and_more_data_move_few(tmp_path):
    def splits(count, patient=str):
        samples = unsplit(tmp_path, np.arange(count) // 2 % 2, lambda n: patient(n // 2))
        return [sample.split for sample in RULE.apply(samples)]

    assert splits(200) == splits(200, "P{:04}".format)
    assert np.mean(np.array(splits(200)) == splits(220)[:200]) > 0.9


def test_a_patient_is_one_with_or_without_zeros(tmp_path):
    samples = RULE.apply(unsplit(tmp_path, [0] * 60, lambda n: "00" * (n % 2) + str(n // 2)))
    assert [s.split for s in samples[::2]] == [s.split for s in samples[1::2]]


def test_a_set_of_augmented_copies_keeps_its_training_data(tmp_path):
    samples = unsplit(tmp_path, [0] * 200)
    copies = [(n - 1, n) for n in range(200) if n % 8]
    parted = new_split(samples, RULE, Audit({}, copies, {}), [])
    assert Counter(s.split for s in parted) == {"train": 128, "validation": 32, "test": 40}
    assert all(parted[one].split == parted[other].split for one, other in copies)


def write_table(folder, count, patient="{:03}".format):
    rows = [f"{n}.png,{('normal', 'dr')[n % 2]},{patient(n)}" for n in range(count)]
    (folder / "labels.csv").write_text("\n".join(["image,label,patient", *rows]))
    return folder


def train(data, out, **settings):
    settings = {"steps": 2, "validations": 1} | settings
    return fundus_tf.train("ammf-idrid", data, preset="smoke", settings=settings, out=out)


def names_in(run, split):
    return {row["name"] for row in read_csv(run / "splits.csv") if row["split"] == split}


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clinic")
    for number in range(30):
        save(folder / f"{number}.png", draw_graded(800 + number, 4 * (number % 2)))
    return write_table(folder, 30)


@pytest.fixture(scope="module")
def trained(clinic, tmp_path_factory):
    return train(clinic, tmp_path_factory.mktemp("runs") / "first")


def scored(weights, data, out):
    fundus_tf.evaluate(weights, data, out=out)
    return {row["image"] for row in read_csv(out / "per_image.csv")}


def test_held_out_photographs_are_known_whatever_they_are_called(trained, clinic, tmp_path):
    data = write_table(shutil.copytree(clinic, tmp_path / "data"), 30, lambda n: f"X{99 - n}")
    weights = shutil.copyfile(trained / "model.keras", tmp_path / "alone.keras")
    assert scored(weights, data, tmp_path / "out") == names_in(trained, "test")
    # Nor does a folder's name make them test data.
    for name in names_in(trained, "train"):
        label = ("normal", "dr")[int(name[:-4]) % 2]
        (tmp_path / "test" / label).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(data / name, tmp_path / "test" / label / f"new-{name}")
    with pytest.raises(FundusError, match="--split train"):
        fundus_tf.evaluate(weights, tmp_path / "test")


def test_a_new_photograph_is_held_out_unless_its_patient_or_original_was_met(
    trained, clinic, tmp_path
):
    data, met = shutil.copytree(clinic, tmp_path / "data"), min(names_in(trained, "train"))[:-4]
    save(data / "30.png", draw_graded(900, 0))
    save(data / "31.png", draw_graded(901, 4))
    save(data / "32.png", draw_graded(800 + int(met), 4 * (int(met) % 2))[:, ::-1])
    write_table(data, 33, lambda n: met if n == 31 else f"{n:03}")
    assert scored(trained, data, tmp_path / "out") == names_in(trained, "test") | {"30.png"}


def test_a_run_holds_out_nothing_that_its_start_was_trained_on(trained, clinic, tmp_path, capsys):
    run = train(clinic, tmp_path / "second", init=str(trained), split_seed=5)
    assert names_in(run, "test") == names_in(trained, "test")
    assert names_in(run, "validation") == names_in(trained, "validation")
    card = (run / "MODEL_CARD.md").read_text()
    assert "init=first" in card and str(trained.parent) not in card


def test_a_start_from_other_sets_raises_no_alarm(grader, clinic, tmp_path, capsys):
    settings = {"init": str(grader), "validation": 0.3, "classes": "dr,normal"}
    run = train(clinic, tmp_path / "run", **settings)
    assert "DeepDRiD" not in capsys.readouterr().err
    report = json.loads((run / "evaluation/metrics.json").read_text())
    assert report["positive_class"] == "normal"  # As `classes` says.
