import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile

import jaffect


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


def test_help_does_not_import_jax(command):
    done = command("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert "predict" in done.stdout
    assert " absl.app\n" in done.stderr and " jax\n" not in done.stderr


def test_importing_changes_no_setting_and_needs_only_the_array_libraries():
    done = python(
        "import os, sys, jax\n"
        "absent = ['tensorflow', 'librosa', 'soundfile', 'ml_collections', 'tensorboard']\n"
        "sys.modules.update(dict.fromkeys(absent))\n"
        "before = dict(os.environ), dict(jax.config.values)\n"
        "import jaffect.dsp, jaffect.engine, jaffect.metrics, jaffect.models\n"
        "assert before[0] == dict(os.environ)\n"
        "assert before[1].items() <= jax.config.values.items()\n"
        "jax.config.update('jax_num_cpu_devices', 3)\n"  # Fails once JAX has started.
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --config=ser_blstm", "--data"),
        ("train --config=ser --data=a --workdir=b", "ser_blstm"),
        (
            "train --config=ser_mlp --config.train.epochs -3 --data=a --workdir=b",
            "train.epochs must",
        ),
        ("predict --model=nowhere --output=o.csv a.wav", "no model.json"),
        ("features --kind=other --output=o.npz a.wav", "choose from spectrogram"),
    ],
)
def test_wrong_usage_exits_2_with_a_message(command, tmp_path, words, message):
    done = command(*words.split(), cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr and "Traceback" not in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_demo_trains_a_model_that_embeds(command, tmp_path):
    done = command("demo", f"--workdir={tmp_path}")
    assert done.returncode == 0, done.stderr
    assert "synthetic" in (tmp_path / "report.html").read_text()
    assert done.stdout.splitlines()[-1].strip().startswith("jaffect train")
    clips = tmp_path / "synthetic-speech/voice01"
    done = command("embed", f"--model={tmp_path}", f"--output={tmp_path / 'e.npz'}", clips)
    assert done.returncode == 0, done.stderr
    with np.load(tmp_path / "e.npz") as arrays:
        embeddings, angry = arrays["embedding"], np.char.find(arrays["file"], "angry_") >= 0
    distances = np.linalg.norm(embeddings[angry] - embeddings[:, None], axis=-1)
    assert distances[angry].mean() < distances[~angry].mean()


def test_features_are_the_same_in_every_output_form(tmp_path):
    rng = np.random.default_rng(0)
    files = [tmp_path / "p/a.wav", tmp_path / "missing.wav", tmp_path / "q/a.wav"]
    for file in files[::2]:
        file.parent.mkdir()
        soundfile.write(file, rng.normal(0, 0.1, 4000), 16000)
    expected = jaffect.features("mfcc", files)[2].values
    for name in ("out.npz", "out.csv", "out"):
        statuses = jaffect.features("mfcc", files, output=tmp_path / name)["status"]
        assert (statuses == "ok").tolist() == [True, False, True]
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_array_equal(arrays[arrays["array"][2]], expected)
    name = pd.read_csv(tmp_path / "out/index.csv")["array"][2]
    np.testing.assert_array_equal(np.load(tmp_path / f"out/{name}.npy"), expected)
    table = pd.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(table.filter(like="MFCC")[25:], expected, rtol=1e-6)
    assert table["status"][24].startswith("missing")
    with pytest.raises(jaffect.InputError, match="not an empty folder"):
        jaffect.features("mfcc", files, output=tmp_path / "p")
