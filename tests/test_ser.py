"""Speech emotion from `train` to `predict`, on synthetic speech."""

import dataclasses
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from sklearn.metrics import balanced_accuracy_score

import jaffect
from jaffect import InputError
from jaffect.data import synthetic
from jaffect.tasks import settings
from jaffect.tasks.ser import experiment, pretraining, training

SMALL = {
    "encoder_layers": 2,
    "split.protocol": "kfold",
    "split.folds": 2,
    "train.epochs": 40,
    "train.learning_rate": 0.01,
    "train.crop_frames": 64,
    "train.weight_noise": 0.01,
    "embed.epochs": 4,
}
FLAGS = ["--config=ser_blstm", *(f"--config.{key}={value}" for key, value in SMALL.items())]


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    path = synthetic.write_corpus(tmp_path_factory.mktemp("corpus"), speakers=8, takes=3)
    table = pd.read_csv(path).replace({"label": {"happy": "<b>$happy^$"}})
    table.loc[::12, "label"] = ""
    table.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def result(manifest, tmp_path_factory):
    return jaffect.train("ser_blstm", manifest, tmp_path_factory.mktemp("run"), overrides=SMALL)


@pytest.fixture(scope="module")
def model(result):
    return jaffect.load(result.workdir)


def speech(label, seed=0):
    return synthetic.utterance(np.random.default_rng(seed), synthetic.MANNERS[label], 140, 1.05)


def scores(table):
    return table.filter(like="score_").to_numpy()


def test_it_learns_and_its_files_agree(result):
    table = pd.read_csv(result.workdir / "predictions.csv")
    recall = balanced_accuracy_score(table["label"], table["predicted"])
    assert result.metrics["test"]["unweighted_accuracy"] == pytest.approx(recall)
    assert recall > 0.6
    assert len(table) == 88
    for number, fold in enumerate(json.loads((result.workdir / "splits.json").read_text())):
        assert sorted(set(table["speaker"][table["fold"] == number])) == fold["test"]
    page = result.report.read_text()
    assert page.count('src="data:image/png') == 4
    assert "&lt;b&gt;$happy^$" in page and "<b>" not in page and "http:" not in page
    assert "8 unlabelled rows" in str(result)


@pytest.mark.slow
def test_a_killed_run_resumes_on_other_device_counts_to_the_same_result(result, manifest, tmp_path):
    words = ["train", *FLAGS, f"--data={manifest}", f"--workdir={tmp_path}"]
    eager = (
        "import functools; from jaffect import engine; from jaffect.launch import main; "
        "engine.Stage = functools.partial(engine.Stage, checkpoint_seconds=1); main.main()"
    )

    def start(devices):
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": devices}
        line = [sys.executable, "-c", eager, *words]
        return subprocess.Popen(line, env=environment, stderr=subprocess.PIPE, text=True)

    with start("1") as first:
        while not any(path.name.isdecimal() for path in tmp_path.glob("checkpoints/classify/*")):
            assert first.poll() is None, first.stderr.read()
            time.sleep(0.02)
        first.kill()
    assert "classify: resuming from step" in start("2").communicate()[1]
    ours, theirs = (pd.read_csv(run / "predictions.csv") for run in (tmp_path, result.workdir))
    np.testing.assert_allclose(scores(ours), scores(theirs), atol=2e-3)


def test_a_finished_run_is_returned_and_a_different_one_is_refused(result, manifest, tmp_path):
    before = result.report.stat().st_mtime_ns
    assert jaffect.train("ser_blstm", manifest, result.workdir, overrides=SMALL) == result
    with pytest.raises(InputError, match="seed was 0, and is now 1"):
        jaffect.train("ser_blstm", manifest, result.workdir, overrides=SMALL | {"seed": 1})
    pd.read_csv(manifest)[1:].to_csv(manifest.with_name("fewer.csv"))
    with pytest.raises(InputError, match="data was"):
        jaffect.train("ser_blstm", manifest.with_name("fewer.csv"), result.workdir, overrides=SMALL)
    assert result.report.stat().st_mtime_ns == before
    (tmp_path / "model").mkdir()
    with pytest.raises(InputError, match="it has a model"):
        jaffect.train("ser_blstm", manifest, tmp_path)


def fit(config, data, folds):
    network = experiment.build_network(config, data)
    return training.fit(config, network, data.clips, data.kind, data.labels, folds)


def test_held_out_speakers_leave_no_trace_in_a_fold_s_model(manifest):
    small = SMALL | {"features": "logmel", "autoencoder": "deep", "train.epochs": 3}
    config = settings.resolve("ser_mlp", overrides=small)
    data = experiment.prepare(config, [manifest])
    held_out, clips = ~data.splits.folds[0].train, data.clips
    spoilt = dataclasses.replace(clips, frames=clips.frames.copy())
    for clip in np.flatnonzero(held_out[clips.rows]):
        spoilt[clip][:] *= -2
    labels = np.where(held_out & (data.labels >= 0), 0, data.labels)
    usual = fit(config, data, data.splits.folds).weights
    other = fit(config, dataclasses.replace(data, clips=spoilt, labels=labels), data.splits.folds)
    jax.tree.map(np.testing.assert_array_equal, usual[0], other.weights[0])
    assert not np.allclose(usual[1]["scaler"]["mean"], other.weights[1]["scaler"]["mean"])


def test_the_thesis_s_search_keeps_the_trial_that_validates_best(manifest):
    one = {"momentum": [0.9], "input_noise": [0.1], "weight_noise": [0.05]}
    search = {"trials": 3, "learning_rate": [1e-12, 1e-5, 1e38], **one}
    small = {"features": "mfcc", "autoencoder": "untied", "encoder_layers": 1, "train.epochs": 12}
    config = settings.resolve("ser_blstm", True, small | {"recipe": "thesis", "search": search})
    data = experiment.prepare(config, [manifest])
    everything = np.ones(len(data.rows), bool)
    final = experiment.splits.Fold(everything, ~everything, ~everything)
    trained = fit(config, data, [data.splits.folds[0], final])
    assert [own["learning_rate"] for own in trained.settings] == [1e-5, 1e-5]
    assert trained.settings[0]["step"] == trained.settings[1]["step"]


def test_the_scaler_standardises_and_whitens():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(size=(5000, 1)) + rng.normal(size=(5000, 3)), np.ones(5000)])
    moments = x.mean(axis=0)[None], np.cov(x.T, bias=True)[None]
    plain, white = (
        (x - x.mean(axis=0)) @ pretraining.fit_scaler(*moments, whitening, 1.0)["transform"][0]
        for whitening in (0.0, 1.0)
    )
    np.testing.assert_allclose(plain.std(axis=0)[:3], plain[:, 0].std(), rtol=1e-4)
    assert np.corrcoef(plain[:, :2].T)[0, 1] > 0.45 > 0.1 > np.corrcoef(white[:, :2].T)[0, 1]
    np.testing.assert_allclose(white[:, 3], 0, atol=1e-6)


def test_a_majority_can_overrule_the_probabilities_which_only_break_ties(model):
    network = dataclasses.replace(model._network, vote="majority")
    tallies = np.array([[[2, 1], [1.2, 1.8]], [[1, 1], [0.7, 1.3]]])
    assert network.scores(tallies).argmax(axis=1).tolist() == [0, 1]
    np.testing.assert_allclose(model._network.scores(tallies)[0], [0.4, 0.6])


def test_a_clip_scores_the_same_in_any_form_and_company(model, tmp_path):
    clip = speech("angry")
    high = soxr.resample(clip, 16000, 44100)
    soundfile.write(tmp_path / "stereo.wav", np.stack([high, high], 1), 44100)
    soundfile.write(tmp_path / "deep.flac", clip / 8, 16000, "PCM_24")
    soundfile.write(tmp_path / "float.wav", clip, 16000, "FLOAT")
    alone = model.predict(clip, sample_rate=16000)
    longer = np.tile(speech("sad"), 2)
    inputs = [longer, clip, (clip * 32767).astype(np.int16), tmp_path]
    together = model.predict(inputs, sample_rate=16000)
    assert together["predicted"].tolist() == ["sad"] + ["angry"] * 5
    np.testing.assert_allclose(scores(together)[1], scores(alone)[0], atol=2e-6)
    np.testing.assert_allclose(scores(together)[2:], np.tile(scores(alone), (4, 1)), atol=5e-3)
    embeddings = model.embed(inputs, sample_rate=16000)["embedding"]
    one = model.embed(clip, sample_rate=16000)["embedding"]
    np.testing.assert_allclose(embeddings[1], one[0], atol=1e-5)
    soundfile.write(tmp_path / "phone.wav", soxr.resample(clip, 16000, 8000), 8000, "ULAW")
    np.testing.assert_allclose(
        scores(model.predict(tmp_path / "phone.wav")), scores(alone), atol=0.2
    )
    with pytest.raises(InputError, match="sample_rate"):
        model.predict(clip)


@pytest.fixture
def bad_files(tmp_path):
    spoilt_late = np.append(np.tile(speech("sad"), 60), np.nan)
    sounds = {
        "silent": np.zeros(16000),
        "too short": speech("sad")[:800],
        "not finite": spoilt_late,
    }
    for name, sound in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", sound, 16000, "FLOAT")
    (tmp_path / "corrupt.wav").write_text("not sound")
    return [tmp_path / f"{name}.wav" for name in (*sounds, "corrupt", "missing")]


def test_predict_names_each_bad_file_and_scores_the_rest(result, manifest, bad_files, command):
    files = [*bad_files, manifest.parent / "voice01/sad_1.wav"]
    output, watched = files[0].with_name("out.csv"), os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = command(
        "predict", f"--model={result.workdir}", f"--output={output}", *files, env=watched
    )
    table = pd.read_csv(output)
    assert done.returncode == 1
    assert table["file"].tolist() == list(map(str, files))
    for status, file in zip(table["status"], bad_files, strict=False):
        assert status.startswith(file.stem)
    assert table.iloc[:5, 2:].isna().all(axis=None)
    assert table.iloc[5, 1:3].tolist() == ["ok", "sad"]
    assert " jax\n" in done.stderr and " tensorflow\n" not in done.stderr


def test_train_lists_every_bad_row_before_it_starts(manifest, bad_files, tmp_path):
    good = manifest.parent / "voice01/sad_1.wav"
    lines = [f"{file.name},p,sad" for file in bad_files] + [f"{good},p,sad", f"{good},q,sad"]
    (tmp_path / "t.csv").write_text("\n".join(["file,speaker,label", *lines]))
    with pytest.raises(InputError, match="6 rows cannot be used") as caught:
        jaffect.train("ser_blstm", tmp_path / "t.csv", tmp_path / "run")
    for number, file in enumerate(bad_files, 2):
        assert f"t.csv, row {number}: {file.name}: {file.stem}" in str(caught.value)
    assert "row 7), in another speaker" in str(caught.value)
    assert not (tmp_path / "run").exists()


def test_a_timeline_follows_the_recording(model):
    parts = [np.resize(speech("angry"), 32000), np.zeros(32000), np.resize(speech("sad"), 35000)]
    table = model.predict(np.concatenate(parts), sample_rate=16000, window=2)
    assert table[["start", "end"]].to_numpy().tolist() == [[0, 2], [2, 4], [4, 6.1875]]
    assert table["predicted"].fillna("").tolist() == ["angry", "", "sad"]
    assert table["status"][1].startswith("silent")
    long = np.concatenate([np.zeros(16000 * 20), np.resize(speech("sad"), 16000 * 40)])
    assert model.predict(long, sample_rate=16000)["predicted"].tolist() == ["sad"]


def test_evaluate_scores_new_speakers_as_predict_does(model, manifest, tmp_path):
    other = synthetic.write_corpus(tmp_path / "other", speakers=2, takes=2, seed=9)
    table = pd.read_csv(other).replace({"label": {"happy": "<b>$happy^$"}})
    table.assign(label=table["label"].str.upper()).to_csv(other, index=False)
    found = model.evaluate(other, tmp_path / "scored").metrics["test"]["weighted_accuracy"]
    assert found == np.mean(model.predict(other)["predicted"].to_numpy() == table["label"])
    with pytest.raises(InputError, match="was trained on"):
        model.evaluate(manifest, tmp_path / "again")
    with pytest.raises(InputError, match="also an input"):
        model.predict(other, output=other)


def test_the_model_folder_travels_alone_and_opens_with_plain_orbax(result, model, tmp_path):
    import orbax.checkpoint as ocp

    moved = Path(shutil.copytree(result.workdir / "model", tmp_path / "moved"))
    plain = ocp.StandardCheckpointer().restore(moved / "weights")
    jax.tree.map(np.testing.assert_array_equal, plain, jaffect.load(moved).weights)
    assert plain["encoder"]["layer_0"]["kernel"].shape == (640, 320)
    (moved / "model.json").write_text(json.dumps(model.description | {"format_version": 99}))
    with pytest.raises(InputError, match="newer jaffect"):
        jaffect.load(moved)


def test_a_model_saved_in_format_1_still_gives_its_scores():
    folder = Path(__file__).parent / "models/ser-format-1"
    table = jaffect.load(folder).predict(folder / "clip.flac")
    np.testing.assert_allclose(scores(table), scores(pd.read_csv(folder / "scores.csv")), atol=1e-4)


@pytest.mark.slow
def test_a_quick_run_on_emodb_beats_chance_by_far(real_data, tmp_path):
    brief = {"split.folds": 2, "embed.epochs": 1}
    result = jaffect.train("ser_blstm", real_data / "emodb", tmp_path, quick=True, overrides=brief)
    assert result.metrics["test"]["rows"] == 535
    assert result.metrics["test"]["unweighted_accuracy"] > 2 / 7
