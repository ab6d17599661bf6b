import json
import shutil
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
from drawings import draw_fundus

import fundus_tf
from fundus_tf import FundusError
from fundus_tf.models.backbones import backbone


def test_every_kind_of_weights_gives_one_answer(run):
    kinds = (run, run / "model.keras", run / "saved_model", run / "saved_model/1")
    first, *others = (fundus_tf.load(kind).predict(draw_fundus()[0])[0] for kind in kinds)
    for other in others:
        np.testing.assert_allclose(other.probability, first.probability, atol=1e-4)
        assert other.answers["vessels"].thresholds == first.answers["vessels"].thresholds


@pytest.mark.parametrize(
    ("layer", "message"),
    [(keras.layers.Lambda(lambda x: x), "carries code"), (keras.layers.Dense(1), "not trained by")],
)
def test_other_keras_files_are_refused(tmp_path, layer, message):
    keras.Sequential([keras.Input((1,)), layer]).save(tmp_path / "other.keras")
    with pytest.raises(FundusError, match=message):
        fundus_tf.load(tmp_path / "other.keras")


def test_a_cut_off_file_is_refused(run, tmp_path):
    (tmp_path / "cut.keras").write_bytes((run / "model.keras").read_bytes()[:5000])
    with pytest.raises(FundusError, match=r"not a whole \.keras"):
        fundus_tf.load(tmp_path / "cut.keras")


def test_a_newer_format_asks_for_an_upgrade(run, tmp_path):
    with (
        zipfile.ZipFile(run / "model.keras") as old,
        zipfile.ZipFile(tmp_path / "new.keras", "w") as new,
    ):
        config = json.loads(old.read("config.json"))
        config["config"]["layers"][-1]["config"]["description"]["format_version"] = 99
        new.writestr("config.json", json.dumps(config))
    with pytest.raises(FundusError, match="Upgrade fundus-tf"):
        fundus_tf.load(tmp_path / "new.keras")


def test_a_saved_model_that_writes_files_is_refused(run, tmp_path):
    @tf.function(input_signature=[tf.TensorSpec(None, tf.uint8, "frames")])
    def framed(frames):
        if tf.size(frames) > 0:
            tf.io.write_file(str(tmp_path / "written"), "x")
        return {"probability": frames}

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), {"framed": framed})
    shutil.copytree(run / "saved_model/1/assets.extra", tmp_path / "model/assets.extra")
    with pytest.raises(FundusError, match="WriteFile"):
        fundus_tf.load(tmp_path / "model")


@pytest.mark.parametrize("place", np.linspace(0.001, 0.999, 12))
def test_a_file_that_is_damaged_anywhere_is_refused(run, tmp_path, place):
    contents = bytearray((run / "model.keras").read_bytes())
    start = int(place * len(contents))
    contents[start : start + 8] = bytes(255 - byte for byte in contents[start : start + 8])
    (tmp_path / "damaged.keras").write_bytes(contents)
    with pytest.raises(FundusError, match=r"damaged\.keras"):
        fundus_tf.load(tmp_path / "damaged.keras")


@pytest.mark.parametrize("name", ["variables.data-00000-of-00001", "variables.index"])
@pytest.mark.parametrize("kept", [0, 20])
def test_truncated_variables_are_refused(run, tmp_path, name, kept):
    path = shutil.copytree(run / "saved_model/1", tmp_path / "1") / "variables" / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(FundusError, match="not a whole SavedModel"):
        fundus_tf.load(tmp_path)


def test_a_dropped_download_is_an_error_with_its_cause(monkeypatch):
    class Dropped(Exception):
        pass

    def download(*names, **options):
        raise Dropped("peer closed connection")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for name in ("timm/resnet18.a1_in1k", "timm/resnest50d.in1k"):
        with pytest.raises(FundusError, match="peer closed connection"):
            backbone(name)
