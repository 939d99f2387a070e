"""`jaffect glottal`, the glottal feature kinds, and the dictionary experiment."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from scipy import signal

import jaffect
from benchmarks import glottal_accuracy
from jaffect.dsp import synthesis
from jaffect.glottal import signals

SMALL = {"atoms": 24, "synthetic_voices": 4}


@pytest.fixture(scope="module")
def vowel():
    return synthesis.random_vowel(np.random.default_rng(3), "modal", 1.0, snr_db=50)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return glottal_accuracy.write_vowels(tmp_path_factory.mktemp("vowels") / "corpus", 45)


@pytest.fixture(scope="module")
def trained(corpus, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("dictionary")
    return jaffect.train("glottal_dictionary", corpus, workdir, quick=True, overrides=SMALL)


def test_each_recording_gets_its_files_or_a_reason(vowel, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 16_000)
    sounds = {
        "plain": (vowel.speech, 16_000),
        "inverted": (-vowel.speech, 16_000),
        "telephone": (signal.resample_poly(vowel.speech, 1, 2), 8000),
        "studio": (np.tile(signal.resample_poly(vowel.speech, 3, 1), (2, 1)).T, 48_000),
        "clipped": (np.clip(4 * vowel.speech, -1, 1), 16_000),
        "silent": (0 * noise, 16_000),
        "unvoiced": (noise, 16_000),
        "too short": (vowel.speech[:500], 16_000),
    }
    for name, sound in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", *sound, "FLOAT")
    files, out = [tmp_path / f"{name}.wav" for name in [*sounds, "missing"]], tmp_path / "out"
    index = jaffect.inverse_filter(files, out, pictures=False)
    reasons = [status.partition(":")[0] for status in index.status]
    assert reasons == ["ok"] * 5 + ["silent", "unvoiced", "too short", "missing"]
    assert list(index.polarity[:4]) == [1, -1, 1, 1]
    assert len(list(out.iterdir())) == 1 + 5 * 4
    for name in list(sounds)[:5]:
        derivative, rate = soundfile.read(out / f"{name}.derivative.wav")
        assert (len(derivative), rate) == (16_000, 16_000)
        assert np.abs(derivative).max() == pytest.approx(0.9)
        assert name == "clipped" or np.corrcoef(derivative, vowel.derivative)[0, 1] > 0.9
        assert np.isfinite(pd.read_csv(out / f"{name}.cycles.csv")).all(axis=None)
    flow = soundfile.read(out / "plain.flow.wav")[0] / index.flow_gain[0]
    np.testing.assert_allclose(flow, jaffect.glottal.qcp(vowel.speech, 16_000).flow, atol=1e-3)
    with pytest.raises(jaffect.InputError, match="not an empty folder"):
        jaffect.inverse_filter(files, out)


def test_a_long_recording_is_joined_without_loss_and_its_gaps_are_marked(vowel, tmp_path):
    speech = np.tile(np.append(vowel.speech, np.zeros(8000, "f")), 15)
    assert len(speech) > sum(signals.stretch_size()) + 16_000
    index = jaffect.inverse_filter(speech, tmp_path / "out", method="iaif", sample_rate=16_000)
    stem = tmp_path / "out" / "array 0"
    flow = soundfile.read(f"{stem}.flow.wav")[0] / index.flow_gain[0]
    wanted = jaffect.glottal.iaif(speech, 16_000).flow
    assert np.linalg.norm((flow - wanted)[:-9000]) < 0.01 * np.linalg.norm(wanted)
    table, voicing = pd.read_csv(f"{stem}.cycles.csv"), pd.read_csv(f"{stem}.voicing.csv")
    assert table.time.diff().min() > 0.002
    assert not (table.time % 1.5).between(1.1, 1.4).any()
    assert np.ptp(np.bincount((table.time // 1.5).astype(int))) < 12
    assert (voicing.VUV.sum(), voicing.end.max()) == (15, 22.5)
    assert stem.with_suffix(".png").read_bytes().startswith(b"\x89PNG")


def test_the_command_line(vowel, tmp_path, command):
    soundfile.write(tmp_path / "a.wav", vowel.speech, 16_000)
    done = command("glottal", "--no-pictures", "--output=out", "a.wav", "b/a.wav", cwd=tmp_path)
    assert done.returncode == 1, done.stderr
    assert (tmp_path / "out" / "1_a.flow.wav").exists()
    assert "b/a.wav: missing" in done.stderr


def test_feature_kinds(vowel):
    [voice] = jaffect.features("voice", vowel.speech, sample_rate=16_000)
    assert voice.values.shape == (100, len(voice.columns))
    np.testing.assert_allclose(voice.times[:2], [0.005, 0.015])
    [mfcc] = jaffect.features("mfcc", vowel.speech[80:], sample_rate=16_000)
    np.testing.assert_allclose(voice.values[1:99, -13:], mfcc.values, atol=1e-2)
    [ours] = jaffect.features("glottal", vowel.speech, sample_rate=16_000)
    flow = jaffect.glottal.iaif(vowel.speech, 16_000).flow
    [wanted] = jaffect.features("spectrogram", flow, sample_rate=16_000)
    assert np.abs(ours.values - wanted.values).mean() < 0.1


def test_training_scores_unseen_speakers(trained, corpus):
    metrics, workdir = trained.metrics, trained.workdir
    assert metrics["test"]["pearson"]["mean"] > 0.7
    assert set(metrics["test"]["per_label"]) == set(synthesis.PHONATIONS)
    for fit in [*metrics["folds"], metrics["final"]]:
        assert fit["unused_atoms"] == 0
        assert (np.diff(fit["objective"]) <= 0).all()
    truth = metrics["synthetic"]["against_truth"]
    assert max(truth, key=lambda name: truth[name]["all"]["pearson"]["mean"]) == "qcp"
    table = pd.read_csv(workdir / "predictions.csv")
    assert list(table.file) == list(pd.read_csv(corpus).file)
    for number, fold in enumerate(json.loads((workdir / "splits.json").read_text())):
        assert set(table.speaker[table.fold == number]) == set(fold["test"]) - set(fold["train"])
    assert "breathy" in trained.report.read_text()


def test_a_saved_dictionary_filters_and_is_evaluated(trained, corpus, vowel, tmp_path):
    model = jaffect.load(trained.workdir)
    found = model.inverse_filter(vowel.speech, 16_000).derivative
    options = {"model": trained.workdir / "model", "sample_rate": 16_000, "pictures": False}
    index = jaffect.inverse_filter(vowel.speech, tmp_path / "out", **options)
    written = soundfile.read(tmp_path / "out" / "array 0.derivative.wav")[0]
    np.testing.assert_allclose(written / index.derivative_gain[0], found, atol=1e-4)

    soundfile.write(tmp_path / "a.wav", vowel.speech, 16_000)
    (tmp_path / "new.csv").write_text("file,speaker\na.wav,someone\n")
    result = jaffect.evaluate(trained.workdir, tmp_path / "new.csv", tmp_path / "scores")
    wanted = np.corrcoef(found, jaffect.glottal.iaif(vowel.speech, 16_000).derivative)[0, 1]
    assert result.metrics["test"]["pearson"]["mean"] == pytest.approx(wanted, abs=0.05)
    with pytest.raises(jaffect.InputError, match="was trained on it"):
        model.evaluate(corpus, tmp_path / "leak")
    with pytest.raises(jaffect.InputError, match="jaffect glottal"):
        model.predict(vowel.speech)


def test_wrong_usage_is_named(corpus, tmp_path):
    for options, reason in [
        ({"method": "dictionary"}, "needs --model"),
        ({"method": "qcp", "model": tmp_path}, "takes no model"),
        ({"method": "lpc"}, "must be one of"),
        ({"polarity": 0}, "must be 1 or -1"),
    ]:
        with pytest.raises(jaffect.InputError, match=reason):
            jaffect.inverse_filter(corpus, tmp_path / "out", **options)
    (tmp_path / "bad.csv").write_text("file,speaker\ngone.wav,a\n")
    with pytest.raises(jaffect.InputError, match=r"gone\.wav: missing"):
        jaffect.train("glottal_dictionary", tmp_path / "bad.csv", tmp_path / "run")


def test_a_model_saved_in_format_1_still_gives_its_flow():
    folder = Path(__file__).with_name("models") / "glottal_dictionary-format-1"
    with np.load(folder / "expected.npz") as stored:
        found = jaffect.load(folder).inverse_filter(stored["speech"], sample_rate=16_000)
        assert np.corrcoef(found.flow, stored["flow"])[0, 1] > 0.999
