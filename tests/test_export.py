import io

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from drawings import dice, save
from PIL import Image

import fundus_tf
from fundus_tf.inference.weights import asset

SERVE = """
import sys, numpy, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
answer = serve(image_bytes=tf.constant([open(sys.argv[2], "rb").read()]))
numpy.save(sys.argv[3], tf.io.decode_png(answer["mask_png_bytes"][0]))
assert "fundus_tf" not in sys.modules
"""


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return fundus_tf.export("vessels", tmp_path_factory.mktemp("export"))


def decoded(tensor):
    return np.asarray(Image.open(io.BytesIO(tensor.numpy())))


def test_a_process_without_this_package_gets_the_same_mask(exported, python, tmp_path):
    python("-c", SERVE, exported, asset("sample.jpg"), tmp_path / "mask.npy")
    (expected,) = fundus_tf.load("vessels").predict(asset("sample.jpg"))
    assert dice(np.load(tmp_path / "mask.npy")[..., 0] == 255, expected.mask) > 0.99


def test_each_row_of_a_mixed_batch_has_its_own_status(exported, tmp_path):
    cut_off = save(tmp_path / "cut.png", skimage.data.retina()[200:-200:2, ::2])
    face = save(tmp_path / "face.jpg", skimage.data.astronaut())
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (20_000).to_bytes(4) * 2
    batch = [cut_off.read_bytes(), face.read_bytes(), b"not an image", b"", huge]
    serve = tf.saved_model.load(str(exported)).signatures["with_probability"]
    answer = serve(image_bytes=tf.constant(batch))
    assert answer["status"].numpy().tolist() == [b"ok", b"not_fundus", b"error", b"error", b"error"]
    assert answer["mask_png_bytes"].numpy()[1:].tolist() == [b""] * 4
    (expected,) = fundus_tf.load("vessels").predict(cut_off)
    assert dice(decoded(answer["mask_png_bytes"][0]) > 0, expected.mask) > 0.99
    assert (
        np.abs(decoded(answer["probability_png_bytes"][0]) / 255 - expected.probability).max()
        < 0.01
    )


def test_a_new_version_leaves_earlier_ones_alone(run, tmp_path, cli):
    (tmp_path / "7").mkdir()
    assert cli("export", "--weights", run, "--out", tmp_path).stdout.strip() == str(tmp_path / "8")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["7", "8"]
