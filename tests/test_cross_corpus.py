import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import tiny_whisper
from sklearn.metrics import balanced_accuracy_score, recall_score

import jaffect
from jaffect import InputError
from jaffect.data import emotions, sketches, sources, synthetic


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return synthetic.write_corpus(tmp_path_factory.mktemp("own"), speakers=3, takes=2)


@pytest.fixture(scope="module")
def model(tmp_path_factory, own):
    folder = tmp_path_factory.mktemp("model")
    overrides = {"encoder": str(tiny_whisper.write(folder / "encoder"))}
    return jaffect.load(jaffect.train("ser_whisper", own, folder, overrides=overrides).workdir)


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """Writes a manifest of other speakers, whose labels are renamed or, if not given, dropped."""
    path = synthetic.write_corpus(tmp_path_factory.mktemp("other"), speakers=3, takes=2, seed=1)
    table = pd.read_csv(path).assign(speaker=lambda table: "new " + table["speaker"])

    def manifest(**names):
        table.assign(label=table["label"].map(names)).dropna().to_csv(path, index=False)
        return path

    return manifest


def test_spellings_meet_and_different_emotions_do_not():
    labels = ["ang", "angry", " Anger", "HAP", "exc", "calm", "a", "Odd"]
    assert emotions.match(labels, ["anger", "happy", "neutral", "odd"]) == {
        "ang": "anger",
        "angry": "anger",
        " Anger": "anger",
        "HAP": "happy",
        "Odd": "odd",
    }
    assert emotions.match(["joy", "happiness"], ["happy", "joy"]) == {"joy": "joy"}


def test_shared_classes_are_scored_and_the_rest_is_named(model, other, tmp_path):
    data = other(angry="Anger", sad="sadness", neutral="neutral", happy="<exc>")
    result = model.evaluate(data, tmp_path)
    assert result.metrics["labels"] == ["angry", "neutral", "sad"]
    assert result.metrics["classes"]["left_out"] == {"<exc>": 6}
    for words in ("Anger as angry", "6 of 24", "<exc> (6)", "The data has no happy"):
        assert words in str(result)
    assert "&lt;exc&gt; (6)" in result.report.read_text()

    table, free = pd.read_csv(tmp_path / "predictions.csv"), model.predict(data).set_index("file")
    assert set(table["original_label"]) == {"Anger", "sadness", "neutral"}
    shared = free.loc[table["file"]].filter(like="score_").drop(columns="score_happy")
    assert (shared.idxmax(axis=1).str.removeprefix("score_").values == table["predicted"]).all()
    np.testing.assert_allclose(table.filter(like="score_").sum(axis=1), 1, atol=1e-5)
    truth = table["label"]
    assert result.metrics["test"]["unweighted_accuracy"] == pytest.approx(
        balanced_accuracy_score(truth, table["predicted"])
    )
    assert result.metrics["classes"]["unrestricted_unweighted_accuracy"] == pytest.approx(
        recall_score(
            truth, free["predicted"][table["file"]], labels=truth.unique(), average="macro"
        )
    )


def test_one_shared_class_is_not_a_free_win(model, other, tmp_path):
    result = model.evaluate(other(angry="sad", happy="bored"), tmp_path)
    assert result.metrics["labels"] == model.labels
    assert result.metrics["test"]["unweighted_accuracy"] < 0.5


def test_no_shared_class_is_refused(model, other, tmp_path):
    with pytest.raises(InputError, match=r"does not: 1, 2\. It knows angry, happy"):
        model.evaluate(other(angry="1", happy="2"), tmp_path)


def test_training_recordings_are_refused(model, own, tmp_path):
    with pytest.raises(InputError, match="trained on 24 of these 24"):
        model.evaluate(own, tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "rate", "gain"), [("a.flac", 16_000, 1), ("a.wav", 44_100, 0.2), ("a.mp3", 16_000, 1)]
)
def test_a_converted_copy_of_one_is_refused_too(model, own, other, tmp_path, name, rate, gain):
    sound, _ = soundfile.read(own.parent / "voice02/happy_1.wav")
    soundfile.write(tmp_path / name, gain * soxr.resample(sound, 16_000, rate), rate)
    (tmp_path / "copy.csv").write_text(f"file,speaker,label\n{name},someone,happy\n")
    with pytest.raises(InputError, match=rf"trained on 1 of these 7 .* first is {name}"):
        model.evaluate([other(sad="sad"), tmp_path / "copy.csv"], tmp_path / "run")


def test_sketches_tell_other_takes_and_silence_apart(own):
    found = sketches.of(sources.labelled(own))
    assert not any(sketches.among([one], found[:i] + found[i + 1 :]) for i, one in enumerate(found))
    silence = sketches.of(sources.inputs([np.zeros(16_000), "missing.wav"], 16_000))
    assert silence == ["", ""]
    assert not sketches.among(silence, silence + found).any()
