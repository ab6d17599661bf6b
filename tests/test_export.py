import io
import json
import shlex
import shutil

import numpy as np
import pytest
import skimage.data
import tensorflow as tf
from cpp_loader import CppModel
from drawings import dice, draw_graded, save
from google.protobuf import text_format
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import fundus_tf
from fundus_tf.inference.saved_model import unsafe_ops
from fundus_tf.serving import signatures
from fundus_tf.serving.repository import serving_commands, write_configuration


@pytest.fixture
def exported(models):
    return models / "vessels/1"


def decoded(tensor):
    return np.asarray(Image.open(io.BytesIO(tensor.numpy())))


def test_each_row_of_a_mixed_batch_has_its_own_status(exported, tmp_path):
    cut_off = save(tmp_path / "cut.png", skimage.data.retina()[200:-200:2, ::2])
    face = save(tmp_path / "face.jpg", skimage.data.astronaut())
    huge = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (20_000).to_bytes(4) * 2
    batch = [cut_off.read_bytes(), face.read_bytes(), b"not an image", b"", huge]
    batch += [file[: len(file) // 2] for file in batch[:2]] + [b"\xff\xd8\xff junk"]
    serve = tf.saved_model.load(str(exported)).signatures["with_probability"]
    answer = serve(image_bytes=tf.constant(batch))
    assert answer["status"].numpy().tolist() == [b"ok", b"not_fundus"] + [b"error"] * 6
    assert answer["mask_png_bytes"].numpy()[1:].tolist() == [b""] * 7
    (expected,) = fundus_tf.load("vessels").predict(cut_off)
    assert dice(decoded(answer["mask_png_bytes"][0]) > 0, expected.mask) > 0.99
    assert (
        np.abs(decoded(answer["probability_png_bytes"][0]) / 255 - expected.probability).max()
        < 0.01
    )


def test_a_new_version_leaves_earlier_ones_alone(run, tmp_path, cli):
    (tmp_path / "7").mkdir()
    (tmp_path / f".draft-{'0' * 32}" / "left by a killed export").mkdir(parents=True)
    assert cli("export", "--weights", run, "--out", tmp_path).stdout.split()[0] == str(
        tmp_path / "8"
    )
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["7", "8"]


def test_the_layout_is_tf_servings(models):
    def parsed(name, kind):
        return text_format.Parse((models / name).read_text(), kind())

    for name, root in (("models.config", "/models"), ("models.local.config", models)):
        listed = parsed(name, ModelServerConfig).model_config_list.config
        assert {(c.name, c.base_path) for c in listed} == {
            (n, f"{root}/{n}") for n in ("dr", "vessels")
        }
    assert "max_batch_size { value: 32 }" in (models / "batching.config").read_text()
    extra = models / "dr/1/assets.extra"
    assert (extra / "classes.txt").read_text().split() == list("01234")
    assert "fgmas-idrid" in (extra / "MODEL_CARD.md").read_text()
    model, warmed = CppModel(models / "dr/1"), set()
    for record in tf.data.TFRecordDataset(str(extra / "tf_serving_warmup_requests")):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
        answer = model.run(request.model_spec.signature_name, inputs)
        assert "probability" in answer or answer["status"].tolist() == [b"ok"]
        warmed.add(request.model_spec.signature_name)
    assert warmed == {"serving_default", "with_probability", "pixels", "framed"}


def test_the_server_is_pinned_patient_and_closed_to_other_machines(models):
    lines = serving_commands(models).splitlines()
    docker, binary = lines[2], lines[-1]
    for command in (docker, binary, (models / "compose.yaml").read_text()):
        assert "--rest_api_timeout_in_ms=600000" in command
        assert "--model_config_file_poll_wait_seconds=" in command
        assert command == binary or "tensorflow/serving:2.20.0" in command
    assert " --port=0 " in binary and "rest_api_port" not in binary


def test_framing_is_pinned_to_the_cpu(exported):
    (graph,) = SavedModel.FromString((exported / "saved_model.pb").read_bytes()).meta_graphs
    nodes = [node for function in graph.graph_def.library.function for node in function.node_def]
    products = [node for node in nodes if "MatMul" in node.op or node.op == "MatrixSolve"]
    assert len(products) > 10
    assert all("CPU" in node.device for node in products)


@pytest.mark.parametrize("name", ["dr", "vessels"])
def test_the_graph_only_computes_and_holds_its_weights_once(models, name):
    contents = (models / name / "1/saved_model.pb").read_bytes()
    assert unsafe_ops(SavedModel.FromString(contents)) == []
    assert b"_XlaMustCompile" not in contents
    weights = fundus_tf.load("vessels").model.get_weights() if name == "vessels" else []
    for weight in sorted(weights, key=np.size)[-1:]:
        assert contents.count(weight.tobytes()) == 1


def test_decoded_pixels_get_the_answer_of_their_file(models, grader):
    pixels = np.stack([draw_graded(1, 0), draw_graded(2, 4), np.zeros((160, 176, 3), "uint8")])
    answer = CppModel(models / "dr/1").run("pixels", {"pixels": pixels})
    expected = fundus_tf.load(grader).predict(pixels)
    assert [x.decode() for x in answer["status"]] == [result.status for result in expected]
    assert [x.decode() for x in answer["label"]] == [result.label or "" for result in expected]
    assert [x.decode() for x in answer["detail"]] == [result.detail for result in expected]
    assert (
        answer["refer"].tolist() == [result.refer for result in expected[:2]] + [-1] == [0, 1, -1]
    )
    assert answer["p_referable"][1] == pytest.approx(expected[1].p_referable, abs=1e-4)
    wanted = [list(result.probabilities.values()) for result in expected[:2]] + [[0] * 5]
    np.testing.assert_allclose(answer["probabilities"], wanted, atol=1e-4)


def test_an_export_that_answers_differently_is_not_published(grader, tmp_path, monkeypatch):
    decode = signatures.decode
    monkeypatch.setattr(
        signatures, "decode", lambda *given: (lambda x, shape: (x[::-1], shape))(*decode(*given))
    )
    with pytest.raises(fundus_tf.FundusError, match="not published"):
        fundus_tf.export("vessels", tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []


def test_edited_configuration_is_kept(models, tmp_path):
    out = shutil.copytree(models / "dr", tmp_path / "it's dr")
    (out / "batching.config").write_text("mine")
    write_configuration(out)
    assert (out / "batching.config").read_text() == "mine"
    (listed,) = text_format.Parse(
        (out / "models.config").read_text(), ModelServerConfig()
    ).model_config_list.config
    assert (listed.name, listed.base_path) == ("it-s-dr", "/models")
    assert f"{out}:/models:ro" in shlex.split(serving_commands(out).splitlines()[2])


def test_our_configuration_is_known_with_windows_line_ends(models, tmp_path):
    out = shutil.copytree(models, tmp_path / "models")
    listed = out / "models.config"
    listed.write_bytes(listed.read_bytes().replace(b"\n", b"\r\n"))
    shutil.copytree(out / "dr", out / "second")
    write_configuration(out)
    assert b'"second"' in listed.read_bytes() and b"\r" not in listed.read_bytes()


@pytest.mark.parametrize(
    ("kind", "int8"), [("litert", False), ("litert", True), ("openvino", False)]
)
def test_device_formats_check_themselves(run, drive, tmp_path, kind, int8):
    version = fundus_tf.export(run, tmp_path, format=kind, data=drive, int8=int8)
    report = json.loads((version / "self_check.json").read_text())
    assert report["photographs"] >= 5
    assert report["lowest_dice"] > (0.8 if int8 else 0.99)
    with pytest.raises(fundus_tf.FundusError, match=f"holds {kind} versions"):
        fundus_tf.export(run, tmp_path)


@pytest.mark.real_data
def test_exports_agree_on_real_photographs_of_every_set(real_data, models, grader):
    from fundus_tf.datasets.catalogue import read_datasets
    from fundus_tf.serving.self_check import check_saved_model

    sets = dict.fromkeys(("DRIVE", "STARE", "CHASE_DB1", "HRF"), "vessels")
    sets |= {"IDRiD": "dr", "DeepDRiD": "dr", "ODIR-5K": "disease"}
    paths = [
        read_datasets([real_data / name], (), target)[-1].image for name, target in sets.items()
    ]
    for name, weights in (("vessels", "vessels"), ("dr", grader)):
        report = check_saved_model(models / name / "1", fundus_tf.load(weights), paths)
        assert (report["photographs"], report["largest_gap"] < 0.01) == (8, True)


def test_huge_weights_are_saved_beside_the_graph(grader, tmp_path, monkeypatch):
    monkeypatch.setattr("fundus_tf.inference.frozen._LARGEST_CONSTANT", 1000)
    version = fundus_tf.export(grader, tmp_path)
    largest = max(fundus_tf.load(grader).model.get_weights(), key=np.size).tobytes()
    holders = [
        p.parent.name for p in version.rglob("*") if p.is_file() and largest in p.read_bytes()
    ]
    assert holders == ["variables"]
    frames = {"frames": np.ones((1, 64, 64, 3), "uint8")}
    found = CppModel(version).run("framed", frames)["probability"]
    np.testing.assert_allclose(found, fundus_tf.load(version).forward(frames["frames"]), atol=1e-5)
