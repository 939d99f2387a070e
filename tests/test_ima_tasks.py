"""`ima`, `ima_digits` and `ima_words` as users run them, on invented data."""

import json
import shutil
from pathlib import Path

import invented
import jax
import numpy as np
import pandas as pd
import pytest

import jaffect
from jaffect.data import digits, sources
from jaffect.errors import InputError
from jaffect.tasks import settings
from jaffect.tasks.ima import holding_out
from jaffect.tasks.ima_digits import experiment as digit_task
from jaffect.tasks.ima_words.tokens import Tokens

STAGES = ("autoencoder", "critic", "importance", "classifier")
SMALL = {"dimensions": "6", "width": "24", "layers": 1, "importance.hidden": "16", "sweep": "0.5"}
SMALL |= {"critic.dimensions": 4, "autoencoder.learning_rate": 0.01, "baselines": ""}
TINY = SMALL | {f"{s}.{k}": v for s in STAGES for k, v in (("epochs", 0), ("least_steps", 2))}
MODELS = Path(__file__).parent / "models"
pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(scope="module", autouse=True)
def few_points():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jaffect.tasks.ima.reporting._DRAWN_ROWS", 20)
        yield


def pairs(rows=1500, seed=0):
    """Three views of four classes. A tenth of `face` and of `voice` are unrelated distractors."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    label, luck = rng.integers(4, size=rows), rng.uniform(size=rows)
    noise_face, noise_voice = luck < 0.1, luck > 0.9
    shown, said = (
        np.where(own, rng.integers(4, 8, rows), label) for own in (noise_face, noise_voice)
    )
    face = rng.uniform(size=(rows, 5, 6)) < (0.1 + 0.8 * fixed.integers(2, size=(8, 5, 6)))[shown]
    return {
        "face": (255 * face).astype(np.uint8),
        "voice": 100 + fixed.normal(size=(8, 12))[said] + 0.4 * rng.normal(size=(rows, 12)),
        "word": np.where(rng.uniform(size=rows) < 0.7, np.array(list("abcd"))[label], "um"),
        "present_word": rng.uniform(size=rows) < 0.5,
        "noise_face": noise_face,
        "noise_voice": noise_voice,
        "label": np.array(["=ang", "<b>", "neu", "sad"])[label],
        "group": np.arange(rows) % 10 + 10 * seed,
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ima")
    np.savez(folder / "pairs.npz", **pairs())
    return jaffect.train("ima", folder / "pairs.npz", folder / "run", quick=True, overrides=SMALL)


@pytest.fixture(scope="module")
def model(run):
    return jaffect.load(run.workdir)


def test_distractors_are_found_without_labels_and_weighting_helps(run):
    for name in ("face", "voice"):
        assert run.metrics["importance"][name]["f1"] > 0.95
    scores = run.metrics["embeddings"]["6"]["IMA, weighted fusion"]
    assert scores["gain_at"]["50"]["interval"][0] > 0
    assert scores["accuracy"]["value"] > 0.95 and scores["accuracy_by_rows"]["noisy face"] > 0.9


def test_the_work_directory(run):
    (split,) = json.loads((run.workdir / "splits.json").read_text())
    assert sorted(np.concatenate(list(split.values()))) == list("0123456789")
    table = pd.read_csv(run.workdir / "predictions.csv", dtype={"speaker": str})
    assert len(table) == 300 and set(table["speaker"]) == set(split["test"])
    accuracy = run.metrics["embeddings"]["6"]["IMA, weighted fusion"]["accuracy"]["value"]
    assert (table["label"] == table["predicted"]).mean() == pytest.approx(accuracy)
    assert "face (bernoulli, 30), voice (gaussian, 12), word (categorical, 5)" in str(run)
    assert "<b>" not in run.report.read_text() and "=ang" not in set(table["label"])


def test_the_saved_model_is_the_same_without_labels_groups_and_known_noise(model, tmp_path):
    bare = {
        name: x for name, x in pairs().items() if name in ("face", "voice", "word", "present_word")
    }
    np.savez(tmp_path / "bare.npz", **bare)
    result = jaffect.train("ima", tmp_path / "bare.npz", tmp_path, quick=True, overrides=SMALL)
    assert not result.metrics["embeddings"]
    jax.tree.map(np.testing.assert_array_equal, jaffect.load(tmp_path).weights, model.weights)


def test_embedding_fuses_what_each_row_has(model, tmp_path):
    new = pairs(40, seed=1)
    model.embed(new, output=tmp_path / "out.npz")
    found = dict(np.load(tmp_path / "out.npz"))
    weights = np.array([found[f"importance_{name}"] for name in model.modalities])
    codes = np.nan_to_num([found[f"embedding_{name}"] for name in model.modalities])
    expected = np.einsum("mr,mrd->rd", weights / weights.sum(0), codes)
    np.testing.assert_allclose(found["joint"], expected, atol=1e-5)
    assert ((found["importance_word"] > 0) == new["present_word"]).all()
    assert (np.isnan(found["embedding_word"][:, 0]) != new["present_word"]).all()
    alone = model.embed({"face": new["face"][:9].reshape(9, 30) / 255})
    np.testing.assert_allclose(alone["joint"], found["embedding_face"][:9], atol=1e-4)
    np.testing.assert_allclose(alone["importance_face"], found["importance_face"][:9], atol=1e-4)


def test_a_bad_row_gets_a_reason_and_no_numbers(model):
    new = pairs(40, seed=1)
    clean = model.embed(new)["joint"]
    new["voice"][1, 3], new["word"][2], new["present_word"][2] = np.nan, "zz", True
    found, table = model.embed(new), model.predict(new)
    assert "`voice` has a NaN" in found["status"][1] and "never saw" in found["status"][2]
    assert np.isnan(found["joint"][1:3]).all() and list(table["predicted"][1:3]) == ["", ""]
    np.testing.assert_allclose(found["joint"][3:], clean[3:], atol=1e-5)
    with pytest.raises(InputError, match=r"a row of `face` is \(6, 5\), not \(5, 6\)"):
        model.embed({"face": new["face"].swapaxes(1, 2)})


def test_evaluation_takes_new_rows_and_refuses_the_model_s_own(model, tmp_path):
    np.savez(tmp_path / "new.npz", **pairs(200, seed=1))
    result = model.evaluate(tmp_path / "new.npz", tmp_path / "new")
    assert result.metrics["importance"]["voice"]["auc"] > 0.99 and "NOT" not in str(result)
    assert (
        result.metrics["embeddings"]["6"]["IMA, weighted fusion"]["precision_at"]["10"]["value"]
        > 0.9
    )
    np.savez(tmp_path / "own.npz", **{name: x[::-7] for name, x in pairs().items()})
    with pytest.raises(InputError, match="trained on about 100% of these rows"):
        model.evaluate(tmp_path / "own.npz", tmp_path / "own")


def test_held_out_groups_are_whole_and_a_leaking_split_is_named():
    groups, nothing = (np.arange(60) % 7).astype(str).astype(object), np.full(60, "", object)
    parts = holding_out.make(nothing, groups, nothing, 0.3, 0).as_json()
    assert [len(names) for names in parts.values()] == [4, 1, 2]
    given = np.where(np.arange(60) < 50, "train", "test").astype(object)
    split = holding_out.make(given, groups, nothing, 0.3, 0)
    assert "NOT independent" in split.description and (split["test"] == (given == "test")).all()
    assert (
        "NOT speaker-independent" in holding_out.make(nothing, nothing, groups, 0.3, 0).description
    )


def write_digits(folder):
    rng = np.random.default_rng(0)
    labels = np.arange(360) % 2
    images = rng.integers(60, size=(360, 8, 8), dtype=np.uint8)
    images[np.arange(360), 2 + 3 * labels] = 255
    parts = {
        "x_train": images[:300],
        "y_train": labels[:300],
        "x_test": images[300:],
        "y_test": labels[300:],
    }
    np.savez(folder / "mnist.npz", **parts)
    for speaker, digit, take in np.ndindex(3, 2, 3):
        name = f"fsdd/recordings/{digit}_{'abc'[speaker]}_{take + 8}.wav"
        invented.sound(folder / name, 0.2 + 0.05 * take, 8000)
    return [folder / "fsdd", folder / "mnist.npz"]


@pytest.fixture(scope="module")
def digit_data(tmp_path_factory):
    return write_digits(tmp_path_factory.mktemp("digits"))


@pytest.mark.parametrize(("noise", "by"), [("white", "take"), ("structured", "speaker")])
def test_digits_are_split_before_they_are_paired(digit_data, noise, by):
    config = settings.resolve("ima_digits", overrides={"noise": noise})
    corpora = digit_task.read(config, sources.paths(digit_data))
    own = digit_task.prepare(config, corpora, by)
    assert own.split["test"].sum() == 66 and own.truth.noise.sum(0).tolist() == [36, 36]
    assert own.truth.noise.sum(1).max() == 1
    for j, known in enumerate((corpora.images.digits, corpora.speech.digits)):
        real = own.truth.noise[:, j] == 0
        assert (known[own.data.index[real, j]].astype(str) == own.truth.labels[real]).all()
        assert pd.Series(own.split.parts).groupby(own.data.index[:, j]).nunique().max() == 1
    assert [len(names) for names in own.held_out.values()] == [1, 1, 1]
    assert by == "speaker" or own.held_out["test"] == ["8"]
    clips = own.data.items["speech"].reshape(-1, 58, 12)
    durations = [len(np.unique(clip, axis=0)) for clip in clips]
    assert set(durations[18:]) <= set(durations[:18])


def test_mnist_s_own_files_read_as_the_archive_does(digit_data, tmp_path):
    names = ("train-images-idx3", "train-labels-idx1", "t10k-images.idx3", "t10k-labels.idx1")
    for name, array in zip(names, dict(np.load(digit_data[1])).values(), strict=True):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / f"{name}-ubyte").write_bytes(header + array.astype(np.uint8).tobytes())
    jax.tree.map(np.testing.assert_array_equal, *map(digits.read_images, (tmp_path, digit_data[1])))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(header)
    with pytest.raises(InputError, match=r"t10k-images.* is cut off"):
        digits.read_images(tmp_path)


@pytest.mark.slow
def test_the_printed_recipe_runs_on_digits_with_the_baselines(digit_data, tmp_path):
    overrides = TINY | {
        "recipe": "thesis",
        "splits": "take",
        "baselines": "vae,mvae,jmvae",
        "dimensions": "2",
    }
    result = jaffect.train("ima_digits", digit_data, tmp_path, overrides=overrides)
    scores = result.metrics["embeddings"]["2"]
    assert {"VAE, image", "VAEs, early fusion", "MVAE", "JMVAE-KL", "IMA, speech view"} < set(
        scores
    )
    assert scores["IMA, image view"]["precision_at"]["10"]["value"] > 0.7
    assert scores["MVAE"]["precision_at"]["100"]["value"] is None  # There are 66 rows.
    assert set(result.metrics["sweep"]) == {"0.5", "0.9"} and not result.metrics["agreement"]
    clip = digit_data[0] / "recordings/0_a_8.wav"
    found = jaffect.load(tmp_path).embed([clip, tmp_path / "absent.wav"])
    assert found["status"][0] == "ok" and found["status"][1].startswith("missing")
    np.testing.assert_allclose(found["joint"][0], found["embedding_speech"][0], rtol=1e-5)


FUNCTION_WORDS = ["the", "of", "and", "to", "a", "in", "that", "it", "was", "for", "on", "at"]
AFFECTIVE = {
    "anger": ["angry", "hate", "furious"],
    "joy": ["happy", "love", "wonderful"],
    "sadness": ["sad", "cry", "lonely"],
}


def spoken_words(utterances=500, seed=0):
    """A quarter of an emotional utterance's words are affective. Speakers' voices differ too."""
    rng, rows, labels = np.random.default_rng(seed), [], [*AFFECTIVE, "neutral"]
    voices = 0.3 * rng.normal(size=(10, 4))
    for i in range(utterances):
        kind = rng.integers(4)
        for _ in range(rng.integers(4, 12)):
            planted = kind < 3 and rng.uniform() < 0.25
            word = rng.choice(AFFECTIVE[labels[kind]] if planted else FUNCTION_WORDS)
            voice = 2 * np.eye(4)[kind] * (kind < 3) + voices[i % 10] + rng.normal(size=4)
            rows.append((f"u{i}", f"s{seed}-{i % 10}", labels[kind], word, *voice.round(3)))
    return pd.DataFrame(
        rows, columns=["utterance", "speaker", "label", "word", "f0", "energy", "naq", "qoq"]
    )


def test_planted_affective_words_are_told_from_function_words(tmp_path):
    table = spoken_words()
    table["split"] = np.where(table["speaker"] < "s0-8", "train", "test")
    table.to_csv(tmp_path / "words.csv", index=False)
    result = jaffect.train(
        "ima_words", tmp_path / "words.csv", tmp_path, quick=True, overrides=SMALL
    )
    model = jaffect.load(tmp_path)
    ranked = model.words()
    assert set(ranked["word"][ranked["importance"] > 0.5]) == set(
        np.ravel(list(AFFECTIVE.values()))
    )
    assert result.metrics["importance"]["word"]["auc"] == 1
    assert (
        result.metrics["embeddings"]["6"]["IMA, weighted fusion"]["precision_at"]["10"]["value"]
        > 0.7
    )
    new = spoken_words(30, seed=1)
    new.loc[new["utterance"] == "u0", "word"] = "unheard"
    found = model.embed(new)
    assert found["joint"].shape == (30, 6) and found["importance_word"][0] == 0
    np.testing.assert_allclose(found["joint"][0], found["embedding_voice"][0], rtol=1e-5)


def test_a_long_utterance_is_paired_in_even_stretches():
    from jaffect.data import words

    table = pd.DataFrame({"utterance": [*"a" * 3, *"b" * 11], "word": "so", "f0": np.arange(14.0)})
    tokens = Tokens(words.read(sources.paths(table), "columns"))
    assert np.bincount(tokens.stretches(5)).tolist() == [3, 4, 4, 3]


@pytest.mark.parametrize("name", ["ima", "ima_digits", "ima_words"])
def test_a_model_saved_in_format_1_still_gives_its_outputs(name, tmp_path):
    folder = shutil.copytree(MODELS / f"{name}-format-1", tmp_path / "model")
    found = jaffect.load(folder).embed(next(folder.glob("input.*")))
    for key, expected in np.load(folder / "expected.npz").items():
        np.testing.assert_allclose(found[key], expected, atol=1e-3)
