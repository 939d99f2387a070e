"""Two processes on the loopback interface give the result of one."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import invented
import jax
import numpy as np
import pytest
import rehearsing
import test_engine
import test_ima_tasks
from host import TREE, crops
from PIL import Image

import jaffect
from jaffect.data import synthetic
from jaffect.engine import checkpoints
from jaffect.tasks import saved


@pytest.fixture
def start():
    started = []

    def both(job, folder, devices, slurm=False):
        with socket.create_server(("localhost", 0)) as probe:
            port = probe.getsockname()[1]
        for host in range(2):
            own = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
            own["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Compiling is nearly all their time.
            own["JAFFECT_CACHE"] = str(folder / f"cache-{host}")
            if slurm:
                own |= {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "localhost"}
                own |= {"SLURM_NTASKS": "2", "SLURM_PROCID": f"{host}", "SLURM_LOCALID": f"{host}"}
            words = [sys.executable, Path(__file__).with_name("host.py"), job, folder, port, host]
            options = {"env": os.environ | own, "stdout": subprocess.PIPE, "text": True}
            started.append(subprocess.Popen(list(map(str, words)), **options))
        return started[-2:]

    yield both
    for process in started:
        process.kill()
        process.communicate()


def test_a_killed_host_loses_only_the_steps_since_the_last_checkpoint(start, tmp_path):
    survivor, killed = start("die", tmp_path, 2)
    assert killed.wait(200) == 9
    survivor.kill()
    survivor.wait()
    last = max(int(path.name) for path in tmp_path.glob("checkpoints/fit/*") if path.name.isdigit())
    assert [host.wait(200) for host in start("live", tmp_path, 2, slurm=True)] == [0, 0]
    alone = test_engine.train(layout=test_engine.ONE_DEVICE).state.params["w"]
    for host in range(2):
        assert 8 <= int((tmp_path / f"first-{host}").read_text()) == last < 30
        shared, spread = np.load(tmp_path / f"weights-{host}.npz").values()
        np.testing.assert_allclose(shared, alone, atol=1e-5)
        np.testing.assert_allclose(spread, alone[[0, 1, 2, 0, 1]], atol=1e-5)
        assert any((tmp_path / f"together/1/ocdbt.process_{host}/d").iterdir())
    # What they wrote together opens here, on other devices.
    np.testing.assert_equal(checkpoints.restore(tmp_path / "together/1", TREE), TREE)
    again = test_engine.train(workdir=tmp_path, batches=None)
    np.testing.assert_allclose(again.state.params["w"], alone, atol=1e-5)


@pytest.mark.slow
def test_tasks_train_the_same_on_two_hosts(start, tmp_path, quick_compilation):
    speech = synthetic.write_corpus(tmp_path / "speech", speakers=4, takes=1)
    np.savez(tmp_path / "pairs.npz", **{k: test_ima_tasks.pairs(400)[k] for k in ("face", "voice")})
    (tmp_path / "text.txt").write_text("\n".join(map(invented.sentence, range(300))))
    words = rehearsing.tiny("affect_lm") | {"train.batch_size": 8, "train.precision": "float32"}
    jobs = {
        "ser_blstm": (str(speech), rehearsing.tiny("ser_blstm") | {"train.epochs": 2}),
        "ima": (str(tmp_path / "pairs.npz"), rehearsing.tiny("ima")),
        "affect_lm": (str(tmp_path / "text.txt"), words),
    }
    (tmp_path / "jobs.json").write_text(json.dumps(jobs))
    for i, pixels in enumerate(np.random.default_rng(0).integers(256, size=(5, 40, 40), dtype="B")):
        Image.fromarray(pixels).save(tmp_path / f"{i}.png")
    rows = "".join(f"{i}.png,{i},{i % 2}\n" for i in range(5))
    (tmp_path / "faces.csv").write_text(f"file,subject,AU12\n{rows}")
    hosts = start("tasks", tmp_path, 1)
    for name, (data, overrides) in jobs.items():
        jaffect.train(name, data, tmp_path / "alone" / name, quick=True, overrides=overrides)
    for host in hosts:
        assert "different settings or data" in host.communicate(timeout=500)[0]
        assert host.returncode == 0
    for name in jobs:
        together, alone = (saved.read(tmp_path / run / name)[1] for run in ("", "alone"))
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), together, alone)
        assert len(json.loads((tmp_path / name / "config.json").read_text())["devices"]) == 2
    for k in (0, 1):
        np.testing.assert_array_equal(np.load(tmp_path / f"faces-{k}.npy"), crops(tmp_path))
    extracted = [{f.name for f in tmp_path.glob(f"cache-{k}/features/*/*/*.npz")} for k in (0, 1)]
    assert len(extracted[0]) == len(extracted[1]) > 0 and not extracted[0] & extracted[1]


def test_half_of_the_host_flags_are_refused(command, tmp_path):
    done = command("train", "--config=ser_mlp", "--data=x", f"--workdir={tmp_path}", "--hosts=2")
    assert done.returncode == 2
    assert "ADDRESS:PORT" in done.stderr
