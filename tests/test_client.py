import io
import re
import shlex
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
import skimage.data
from drawings import dice, draw_graded, save
from PIL import ExifTags, Image
from stand_in_server import StandIn
from tensorflow_serving.apis.prediction_service_pb2_grpc import (
    add_PredictionServiceServicer_to_server,
)

import fundus_tf
from fundus_tf.assets import SAMPLE
from fundus_tf.files import read_csv
from fundus_tf.serving import client
from fundus_tf.serving.payload import without_metadata
from fundus_tf.serving.repository import serving_commands

SECRET = "Patient-0451"
protocols = pytest.mark.parametrize("protocol", ["rest", "grpc"])


@pytest.fixture(scope="module")
def running(models):
    stand_in = StandIn(models)
    yield stand_in
    stand_in.stop()


@pytest.fixture
def server(running, monkeypatch):
    monkeypatch.setattr(client, "FIRST_PAUSE", 0)
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    running.received.clear()
    running.faults.clear()
    return running


def exif(orientation):
    tags = Image.Exif()
    tags.update({ExifTags.Base.Orientation: orientation, ExifTags.Base.Artist: SECRET})
    return tags


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, retina = tmp_path_factory.mktemp("photographs"), skimage.data.retina()[100:-100:3, ::3]
    save(folder / "a.jpg", retina, exif=exif(1), comment=SECRET, progressive=True)
    save(folder / "b-turned.jpg", np.rot90(retina), exif=exif(6))
    save(folder / "c.tif", retina, description=SECRET)
    save(folder / "d-face.png", skimage.data.astronaut(), exif=exif(1))
    save(folder / "e-grey.png", retina[..., 1])
    (folder / "f-cut.jpg").write_bytes((folder / "a.jpg").read_bytes()[:3000])
    return folder


@protocols
@pytest.mark.parametrize("model", ["vessels", "dr"])
def test_a_server_gives_the_files_of_local_predict(
    server, folder, grader, cli, tmp_path, protocol, model
):
    options = (folder, "--probability", "--out")
    local = cli(
        "predict", "--weights", grader if model == "dr" else model, *options, tmp_path / "a"
    )
    asked = ("--server", server.urls[protocol], "--model", model, "--batch-size", 4)
    remote = cli("predict", *asked, *options, tmp_path / "b")
    assert (local.exit_code, remote.exit_code) == (1, 1)
    assert sorted(map(len, server.received)) == [1, 1, 4]
    assert not any(SECRET.encode() in file for files in server.received for file in files)

    assert {p.name for p in (tmp_path / "a").iterdir()} == {
        p.name for p in (tmp_path / "b").iterdir()
    }
    # A turned JPEG is sent at full size, where `predict` decodes a file at a quarter.
    turned = fundus_tf.load(grader).predict(Image.open(folder / "b-turned.jpg"))[0].probabilities
    for here, there in zip(
        *(read_csv(tmp_path / n / "predictions.csv") for n in "ab"), strict=True
    ):
        assert list(here) == list(there)
        for column, cell in here.items():
            if column.startswith("p_") and cell:
                turned["referable"] = sum(turned[grade] for grade in "234")
                own = turned[column[2:]] if "turned" in here["image"] else float(cell)
                assert float(there[column]) == pytest.approx(own, abs=1e-4)
            else:
                assert there[column] == cell
        if here.get("mask"):
            assert dice(*(np.asarray(Image.open(tmp_path / n / here["mask"])) for n in "ab")) > 0.99


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"keep_rgb": True}]
)
def test_dropping_metadata_changes_no_pixel(options):
    file = io.BytesIO()
    extras = {"exif": exif(1), "comment": SECRET, "xmp": SECRET.encode()}
    Image.fromarray(draw_graded(0, 2)).save(file, "JPEG", **extras, **options)
    bare = without_metadata(file.getvalue() + SECRET.encode())
    assert SECRET.encode() not in bare
    np.testing.assert_array_equal(Image.open(io.BytesIO(bare)), Image.open(file))


@protocols
def test_retries_are_bounded_and_a_rejected_file_fails_alone(server, protocol):
    served = fundus_tf.connect(server.urls[protocol], "dr")
    pictures = [draw_graded(seed, 0) for seed in range(2)]
    server.faults += ["UNAVAILABLE", "UNAVAILABLE"]
    assert [result.status for result in served.predict(pictures)] == ["ok", "ok"]
    server.faults += ["INVALID_ARGUMENT", None, "INVALID_ARGUMENT"]
    assert [result.status for result in served.predict(pictures)] == ["ok", "error"]
    server.faults += ["UNAVAILABLE"] * 5
    with pytest.raises(fundus_tf.FundusError, match="a planned fault"):
        served.predict(pictures)
    assert len(server.faults) == 2


@protocols
def test_wrong_calls_name_their_cause(server, protocol, cli, tmp_path):
    def failure(*words):
        result = cli("predict", "--out", tmp_path / "out", *words)
        assert (result.exit_code, (tmp_path / "out").exists()) == (2, False)
        return result.stderr

    url = server.urls[protocol]
    assert "Servable not found" in failure("--server", url, "--model", "other")
    assert len(server.received) == 1
    assert "go together" in failure("--server", url)
    assert "must be a URL" in failure("--server", "localhost:8501", "--model", "dr")
    server.faults += ["SLOW"] * 3
    slow = failure("--server", url, "--model", "dr", "--timeout", 0.1)
    assert re.search("within 0.1 s|Deadline", slow)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"{url.rpartition(':')[0]}:{closed.getsockname()[1]}"
        assert re.search("gave no answer.*refused", failure("--server", nowhere, "--model", "dr"))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_documented_curl_call_works(server, tmp_path):
    page = (Path(__file__).parents[1] / "docs/serving.md").read_text()
    (call,) = (block for block in re.findall(r"```sh\n(.*?)```", page, re.S) if "curl" in block)
    shutil.copyfile(SAMPLE, tmp_path / "left.jpg")
    call = call.replace("http://localhost:8501", server.urls["rest"])
    assert '"status": "ok"' in subprocess.check_output(call, shell=True, cwd=tmp_path, text=True)


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs TF Serving's binary")
def test_the_real_server_gives_the_local_answers(models, grader, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with subprocess.Popen(shlex.split(serving_commands(models).splitlines()[-1])) as process:
        try:
            for _ in range(120):  # The socket opens once the models are loaded.
                time.sleep(not Path("serving.sock").exists())
            (expected,) = fundus_tf.load(grader).predict(SAMPLE)
            (found,) = fundus_tf.connect("unix:serving.sock", "dr").predict(SAMPLE)
            assert found.probabilities == pytest.approx(expected.probabilities, abs=0.01)
            assert fundus_tf.connect("unix:serving.sock", "vessels").predict(SAMPLE)[0].mask.any()
        finally:
            process.terminate()


def test_the_client_asks_through_a_socket(running, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    on_socket = grpc.server(ThreadPoolExecutor(1))
    add_PredictionServiceServicer_to_server(running, on_socket)
    on_socket.add_insecure_port("unix:serving.sock")
    on_socket.start()
    (found,) = fundus_tf.connect("unix:serving.sock", "dr").predict(draw_graded(2, 4))
    on_socket.stop(0).wait()
    assert found.refer is True
