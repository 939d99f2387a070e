"""Whisper from the user's side: finding weights, features, `ser_whisper` and the shipped head."""

import json
import os
import shutil

import huggingface_hub.constants
import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import soundfile
import tiny_whisper
from scipy import special

import jaffect
from benchmarks import whisper as peer
from jaffect import InputError, storage
from jaffect.data import audio, kinds, synthetic, whisper
from jaffect.tasks import saved, settings
from jaffect.tasks.ser import experiment as ser
from jaffect.tasks.ser_whisper import experiment, model


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_whisper.write(tmp_path_factory.mktemp("whisper") / "small-random")


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return synthetic.write_corpus(tmp_path_factory.mktemp("corpus"), speakers=4, takes=3)


@pytest.fixture(scope="module")
def run(tmp_path_factory, encoder, corpus):
    workdir = tmp_path_factory.mktemp("run")
    return jaffect.train("ser_whisper", corpus, workdir, overrides={"encoder": str(encoder)})


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("JAFFECT_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def base():
    weights = huggingface_hub.try_to_load_from_cache(whisper.DEFAULT, "model.safetensors")
    if not isinstance(weights, str):
        pytest.skip(f"{whisper.DEFAULT} has not been downloaded")
    return os.path.dirname(weights)


def noise(seconds):
    return np.random.default_rng(0).normal(0, 0.1, round(16_000 * seconds)).astype(np.float32)


def test_offline_the_message_says_what_to_fetch_and_that_is_enough(offline):
    with pytest.raises(InputError) as error:
        whisper.means("tiny")
    folder = storage.cache_folder("models") / "whisper-tiny"
    for file in ("config.json", "model.safetensors"):
        assert f"https://huggingface.co/openai/whisper-tiny/resolve/main/{file}" in str(error.value)
    assert str(folder) in str(error.value)
    tiny_whisper.write(folder)
    assert whisper.means("tiny").name == "whisper_means:openai/whisper-tiny"


def test_a_model_is_downloaded_only_when_it_is_not_here(offline, monkeypatch, encoder):
    fetched = []

    def download(name, file, local_files_only=False):
        if not local_files_only:
            fetched.append(file)
        elif file not in fetched:
            raise FileNotFoundError(file)
        return str(encoder / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert whisper.means("someone/model").version == whisper.means("someone/model").version
    assert fetched == ["config.json", "model.safetensors"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("whisper:openai/wisper-base", "Check the name; one that exists is openai/whisper-base"),
        ("whisper:huge", "is not a folder. Give a name such as openai/whisper-base"),
        ("whisper:{}/..", "has no config.json or model.safetensors"),
        ("whisper_layer3:{}", "layers 0 to 2"),
        ("whisperx", "named like whisper, whisper:small"),
    ],
)
def test_wrong_names_are_explained(offline, encoder, name, message):
    with pytest.raises(InputError, match=message):
        kinds.get(name.format(encoder))


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("model.safetensors", "cut off"),
        ("config.json", "{"),
        ("config.json", json.dumps(tiny_whisper.config() | {"model_type": "wav2vec2"})),
        ("config.json", json.dumps(tiny_whisper.config() | {"d_model": 64})),
        ("config.json", json.dumps(tiny_whisper.config() | {"encoder_layers": 3})),
        ("config.json", json.dumps(tiny_whisper.config() | {"encoder_attention_heads": 0})),
    ],
)
def test_damaged_checkpoints_are_refused(tmp_path, file, content):
    (tiny_whisper.write(tmp_path) / file).write_text(content)
    with pytest.raises(InputError, match="damaged or is not a Whisper model"):
        whisper.means(str(tmp_path))


def test_the_version_follows_the_weights_and_not_their_place(tmp_path, encoder):
    def version(name, **options):
        return whisper.means(str(tiny_whisper.write(tmp_path / name, **options))).version

    ours = whisper.means(str(encoder)).version
    assert version("bare", prefix="encoder.") == ours
    assert len({ours, version("other", seed=1), version("half", dtype=ml_dtypes.bfloat16)}) == 3


def test_features_of_a_long_recording_are_those_of_its_windows(encoder):
    sound, kind = noise(23), f"whisper:{encoder}"
    whole, tail, short = jaffect.features(
        kind, [sound, sound[320_000:], sound[:99]], sample_rate=16e3
    )
    assert whole.values.shape == (1150, 32)
    assert whole.times[[0, -1]] == pytest.approx([0.01, 22.99])
    np.testing.assert_allclose(whole.values[1000:], tail.values, atol=1e-4)
    assert short.status.startswith("too short")


def test_training_learns_and_uses_the_folds_of_ser_blstm(run, corpus):
    assert run.metrics["test"]["unweighted_accuracy"] > 0.45  # Chance is 0.25.
    blstm = ser.prepare(settings.resolve("ser_blstm"), [corpus])
    assert storage.read_json(run.workdir / "splits.json") == blstm.splits.as_json()
    table = pd.read_csv(run.workdir / "predictions.csv")
    assert len(table) == 48
    np.testing.assert_allclose(table.filter(like="score_").sum(axis=1), 1, atol=1e-5)
    assert "Calibration" in run.report.read_text()


@pytest.mark.parametrize("protocol", ["speaker", "session", "given"])
def test_a_folds_head_sees_nothing_that_is_held_out(encoder, corpus, protocol):
    table = pd.read_csv(corpus)
    if protocol == "session":
        table["session"] = table["speaker"]
        table["speaker"] += table["file"].str[-5].eq("1").map({True: "a", False: "b"})
    if protocol == "given":
        table["split"] = np.repeat(["train", "train", "dev", "test"], 12)
    table.to_csv(path := corpus.with_name(f"{protocol}.csv"), index=False)
    config = settings.resolve("ser_whisper", overrides={"head.strengths": [1.0]})
    data = ser.prepare(config, [path], whisper.means(str(encoder)))
    fold, means = data.splits.folds[0], model.row_means(data.clips)

    def direction(changed):
        kernel = experiment._fit(config, data, means + 3 * changed[:, None], fold).kernel
        return kernel / np.linalg.norm(kernel)  # Validation rows may set the temperature.

    plain = direction(np.zeros(48))
    np.testing.assert_array_equal(direction(fold.test), plain)
    assert np.allclose(direction(fold.validation), plain, atol=1e-4) == (protocol != "speaker")


def test_predictions_are_the_head_on_the_embeddings(run, corpus):
    loaded, clip = jaffect.load(run.workdir), audio.read(corpus.parent / "voice01/sad_1.wav")
    sounds = [clip, np.concatenate([noise(20), clip]), np.zeros(16_000)]
    table, arrays = (f(sounds, sample_rate=16_000) for f in (loaded.predict, loaded.embed))
    assert table["status"].tolist() == ["ok", "ok", "silent: there is no sound"]
    assert table["predicted"][0] == "sad"
    expected = special.softmax(model.logits(loaded.weights, arrays["embedding"]), axis=1)
    np.testing.assert_allclose(table.filter(like="score_"), expected, atol=1e-4)
    parts = loaded.embed([noise(20), clip], sample_rate=16_000)["embedding"]
    by_length = np.average(parts, 0, [320_000, len(clip)])
    np.testing.assert_allclose(arrays["embedding"][1], by_length, atol=2e-3)


def test_a_model_travels_with_its_encoder_and_refuses_another(run, offline, tmp_path):
    moved = shutil.copytree(run.workdir / "model", tmp_path / "model")
    description = storage.read_json(moved / "model.json")
    description["preprocessing"]["features"] = f"whisper_means:{tmp_path}/gone/mine"
    storage.write_json(moved / "model.json", description)
    with pytest.raises(InputError, match=r"or in .*models.mine"):
        jaffect.load(moved)
    tiny_whisper.write(storage.cache_folder("models") / "mine")
    assert jaffect.load(moved).labels == ["angry", "happy", "neutral", "sad"]
    tiny_whisper.write(tmp_path / "gone/mine", seed=1)
    with pytest.raises(InputError, match="trained on other weights"):
        jaffect.load(moved)


def test_the_blstm_takes_whisper_as_its_features(encoder, corpus):
    config = settings.resolve("ser_blstm", overrides={"features": f"whisper_layer1:{encoder}"})
    data = ser.prepare(config, [corpus])
    assert ser.build_network(config, data).bins == 32
    assert kinds.get(ser.describe(data)["preprocessing"]["features"]).version == data.kind.version
    cached = ser.prepare(config, [corpus])
    np.testing.assert_array_equal(cached.clips[5], data.clips[5])


def test_the_shipped_head_is_whole_and_says_what_it_needs(offline):
    description, weights = saved.read("emodb-whisper")
    assert weights["kernel"].shape == (7 * 512, len(description["labels"])) == (3584, 7)
    assert len(description["training"]["sketches"]) == 535
    with pytest.raises(InputError, match=r"openai/whisper-base/resolve/main/model\.safetensors"):
        jaffect.load("emodb-whisper")
    with pytest.raises(InputError, match="come with jaffect: emodb-whisper"):
        jaffect.load("emodb-wisper")


def test_real_weights_agree_with_transformers(base, real_data):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    clip = audio.read(real_data / "emodb/wav/03a01Fa.flac")
    options = {"sampling_rate": 16_000, "padding": "longest", "return_tensors": "pt"}
    mel = transformers.WhisperFeatureExtractor()(clip, **options).input_features
    with torch.inference_mode():
        expected = peer.torch_states(transformers.WhisperModel.from_pretrained(base).encoder, mel)
    found = jaffect.features("whisper", clip, sample_rate=16_000)[0].values
    np.testing.assert_allclose(found, expected[-1][0], atol=1e-3)


def test_the_shipped_head_on_real_speech(base, real_data, command, tmp_path):
    clip = real_data / "emodb/wav/03a01Wa.flac"
    done = command("predict", "--model=emodb-whisper", clip)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1].split()[1:3] == ["ok", "anger"]
    soundfile.write(tmp_path / clip.with_suffix(".wav").name, *soundfile.read(clip))
    with pytest.raises(InputError, match="trained on 1 of these 1"):
        jaffect.evaluate("emodb-whisper", tmp_path, tmp_path / "run")
