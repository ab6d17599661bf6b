"""Several devices and machines, mixed precision, and runs that are cut short."""

import errno
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fundus_tf
from fundus_tf.files import read_csv
from fundus_tf.training.loop import checkpoint

# Trains, then stores which batches this process read and the weights that each replica ended with.
TRAIN = """
import json, os, sys
import numpy as np
import tensorflow as tf
import fundus_tf
from fundus_tf.training import class_task
from fundus_tf.training.loop import stepping, trainer

data, out, report, devices, settings = sys.argv[1:]
cpu = tf.config.list_physical_devices("CPU")[0]
logical = [tf.config.LogicalDeviceConfiguration()] * int(devices)
tf.config.set_logical_device_configuration(cpu, logical)
trainer.CHECKPOINT_SECONDS = 0
read, batch, update = set(), class_task.ClassTask.batch, stepping.Stepper.update_task
class_task.ClassTask.batch = lambda task, step: read.add(step) or batch(task, step)

def store(stepper):
    parts = [getattr(w.value, "values", [w.value]) for w in stepper.model.weights]
    weights = [np.concatenate([np.ravel(w) for w in replica]) for replica in zip(*parts)]
    np.savez(report, read=sorted(read), weights=weights)
    update(stepper)

stepping.Stepper.update_task = store
fundus_tf.train("ammf-idrid", data, preset="smoke", settings=json.loads(settings), out=out)
"""
SMALL = {"ablation": "m4", "steps": 60, "backbone_rate": 0.9}


def start(data, out, report, devices=1, environment=None, **settings):
    words = [data, out, report, devices, json.dumps(SMALL | settings)]
    command = [sys.executable, "-c", TRAIN, *map(str, words)]
    return subprocess.Popen(command, env=os.environ | (environment or {}))


def figure(run, name):
    return json.loads((run / "evaluation/metrics.json").read_text())["metrics"][name]["value"]


def test_two_devices_learn_together_in_mixed_precision(deepdrid, tmp_path):
    assert start(deepdrid, tmp_path / "run", tmp_path / "a.npz", 2, precision="mixed").wait() == 0
    stored = np.load(tmp_path / "a.npz")
    np.testing.assert_array_equal(*stored["weights"])
    assert stored["read"].tolist() == list(range(120))
    assert figure(tmp_path / "run", "qwk") > 0.6
    assert "bfloat16" not in str(fundus_tf.load(tmp_path / "run").model.get_config())


def test_two_workers_read_their_own_shards_and_only_the_chief_writes(deepdrid, tmp_path):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
    processes = []
    try:
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            paths = (tmp_path / f"run{index}", tmp_path / f"{index}.npz")
            processes.append(start(deepdrid, *paths, environment={"TF_CONFIG": config}))
        assert [process.wait(240) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    chief, other = (np.load(tmp_path / f"{index}.npz") for index in range(2))
    assert [chief["read"].tolist(), other["read"].tolist()] == [[*range(n, 120, 2)] for n in (0, 1)]
    np.testing.assert_array_equal(chief["weights"], other["weights"])
    assert figure(tmp_path / "run0", "qwk") > 0.6
    assert not (tmp_path / "run1").exists()


def test_kills_and_a_full_disk_change_nothing_in_the_end(deepdrid, tmp_path, monkeypatch, cli):
    settings, broken = SMALL | {"steps": 150, "validations": 5}, tmp_path / "broken"
    for rows in (1, 2):
        with start(deepdrid, broken, tmp_path / "a.npz", **settings) as process:
            history = broken / "history.csv"
            while process.poll() is None and not (
                history.exists() and len(read_csv(history)) >= rows
            ):
                time.sleep(0.01)
            process.kill()
    assert not (broken / "model.keras").exists()

    def fill_disk(path, *arrays, **named):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = (broken / "checkpoint.npz").read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint.np, "savez", fill_disk)
        changes = [f"--set={name}={value}" for name, value in settings.items()]
        result = cli(
            "train", "ammf-idrid", "--preset=smoke", "--data", deepdrid, "--out", broken, *changes
        )
    assert (result.exit_code, "No space left" in result.stderr) == (2, True)
    assert (broken / "checkpoint.npz").read_bytes() == before

    runs = [
        fundus_tf.train("ammf-idrid", deepdrid, preset="smoke", settings=settings, out=out)
        for out in (broken, tmp_path / "unbroken")
    ]
    np.testing.assert_equal(*(fundus_tf.load(run).model.get_weights() for run in runs))
    assert not list(broken.rglob(".draft*"))


def test_tensorboard_gets_the_history(run):
    events = EventAccumulator(str(run / "tensorboard")).Reload().Tensors("validation/f1")
    for event, row in zip(events, read_csv(run / "history.csv"), strict=True):
        assert event.step == int(row["step"])
        assert tf.make_ndarray(event.tensor_proto) == pytest.approx(float(row["validation_f1"]))
