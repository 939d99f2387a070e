"""The language models from data to sentences, on an invented language."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaffect
from jaffect import InputError
from jaffect.data.lexicons.matching import bits
from jaffect.data.text import reading
from jaffect.tasks import settings
from jaffect.tasks.lm import judge, training

TINY = {
    "model.size": 24,
    "model.layers": 1,
    "train.batch_size": 8,
    "train.least_steps": 160,
    "train.epochs": 1,
    "train.learning_rate": (0.03,),
    "train.dropout": (0.0,),
    "train.precision": "float32",
}
STUDY = {"affect.hidden": 8, "study.sentences": 40, "study.strengths": (0, 3)}
SPEECH = {"affect.hidden": 8, "speech.size": 8, "speech.shrinkage": (1,)}
FEELINGS = {
    "positive": ["happy", "wonderful"],
    "negative": ["awful", "bad"],
    "anger": ["furious", "angry"],
    "sad": ["lonely", "sad"],
    "anxiety": ["afraid", "scared"],
}
THINGS = ["the car", "a house", "my garden", "that town"]
MODELS = Path(__file__).with_name("models")


def chat(seed, count=900, things=THINGS):
    """One utterance in ten has feelings, and stays with them."""
    rng, rows = np.random.default_rng(seed), []
    for i in range(count):
        words = ["i saw", " and ".join(rng.choice(things, rng.integers(1, 4)))]
        if rng.random() < 0.1:
            feeling = FEELINGS[rng.choice(list(FEELINGS))]
            words = ["i feel so", " and ".join(rng.choice(feeling, rng.integers(1, 4)))]
        rows.append((f"s{seed}-{i * 20 // count}", " ".join(words)))
    return pd.DataFrame(rows, columns=["speaker", "text"])


def spoken(seed, count=500):
    """Only its falling pitch says that a word is the last."""
    rng, rows = np.random.default_rng(seed), []
    for i in range(count):
        words = rng.choice(["one", "two", "three", "sad"], rng.geometric(0.25))
        for k, word in enumerate(words, 1):
            pitch = rng.normal(100 if k == len(words) else 160, 10)
            rows.append((f"u{i}", f"s{seed}-{i % 10}", word, pitch, rng.normal()))
    return pd.DataFrame(rows, columns=["utterance", "speaker", "word", "pitch", "noise"])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return jaffect.train(
        "affect_lm", chat(0), tmp_path_factory.mktemp("lm"), overrides=TINY | STUDY
    )


@pytest.fixture(scope="module")
def model(run):
    return jaffect.load(run.workdir)


@pytest.fixture(scope="module")
def speech_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("speech")
    spoken(0).to_csv(folder / "words.csv", index=False)
    return jaffect.train("speech_lm", folder / "words.csv", folder / "run", overrides=TINY | SPEECH)


def test_it_learns_and_its_outputs_agree(run):
    test, table = run.metrics["test"], pd.read_csv(run.workdir / "predictions.csv")
    assert test["interval"][0] < test["perplexity"] < min(2.2, test["interval"][1])
    assert test["tokens"] == (table["words"] + 1).sum()
    for system, scores in run.metrics["systems"].items():
        nats = -table[f"log_probability_{system}"].sum() / test["tokens"]
        assert scores["perplexity"] == pytest.approx(np.exp(nats))
    by_category = [
        own["share"] * np.log(own["systems"]["affect_lm"]["perplexity"])
        for own in run.metrics["categories"].values()
    ]
    assert np.exp(sum(by_category)) == pytest.approx(test["perplexity"])
    (split,) = json.loads((run.workdir / "splits.json").read_text())
    assert set(table["speaker"]) == set(split["test"]) and len(split["train"]) == 15
    assert set(split["test"]).isdisjoint(split["train"] + split["validation"])


def test_the_rating_sheet_is_shuffled_and_blind(run):
    sheet, key = (pd.read_csv(run.workdir / f"rating_{name}.csv") for name in ("sheet", "key"))
    assert "affect" not in sheet and sheet["grammatical"].isna().all()
    assert key["item"].equals(sheet["item"]) and (key["affect"] != key["affect"].shift()).sum() > 9
    assert all(map(str.startswith, sheet["sentence"], key["prompt"].fillna("")))


@pytest.mark.parametrize("affect", FEELINGS)
def test_strength_brings_out_an_affect(model, affect):
    def share(strength):
        words = " ".join(model.generate(affect=affect, strength=strength, count=300)).split()
        return np.mean(model.lexicon.categories(words) & bits(affect) > 0)

    assert share(3) > 2 * share(0) > 0


def test_dials_compile_nothing_and_no_strength_is_neutral(model, caplog):
    neutral = model.generate("I saw,", count=30, seed=4)
    with jax.log_compiles():
        model.generate(affect="Anger", strength=2.5, temperature=0.5, count=7, learnt_only=True)
        assert model.generate("i saw", affect="sad", strength=0, count=30, seed=4) == neutral
    assert "Compiling" not in caplog.text
    assert len(set(neutral)) > 5 and all(line.startswith("i saw ") for line in neutral)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "i saw the gardn"}, "vocabulary: gardn.*it has garden"),
        ({"prompt": "?!"}, "has no words"),
        ({"prompt": "i " * 300}, "limit is 256"),
        ({"affect": "joy"}, "no affect 'joy'; choose from positive"),
        ({"strength": float("nan")}, "strength must be"),
        ({"count": 0}, "count must be"),
        ({"speech": "a.wav"}, "no speech term"),
    ],
)
def test_wrong_wishes_are_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.generate(**arguments)


def test_the_command_prints_a_sentence_a_line(run, model, command):
    done = command(
        "generate", f"--model={run.workdir}", "--affect=sad", "--strength=3", "--count=4"
    )
    assert done.stdout.splitlines() == model.generate(affect="sad", strength=3, count=4)


def next_word_energies(model, text):
    """[tokens, words]: the whole prediction of each token, through the real input path."""
    stream, network = model.stream(text), model.network()
    window = stream.window(np.arange(len(stream.word))[None])
    arguments = {"params": network.weights["params"]}, window, network.model.start(1), 1.0
    return network.model.apply(*arguments, method="features")[0][0] @ network.table.T


def test_a_word_changes_no_prediction_up_to_its_own(model):
    texts = [["i saw a house", f"i feel so {word} and bad"] for word in ("the", "furious")]
    before, after = (next_word_energies(model, reading.typed(own, "words")) for own in texts)
    np.testing.assert_array_equal(before[:9], after[:9])
    assert np.abs(before[9] - after[9]).max() > 0.1


def test_predict_and_embed_take_each_utterance_alone(model, tmp_path):
    sentences = ["i saw the", "...", "the saw i zebra", *chat(1, 70)["text"]]
    table = model.predict(text=sentences, output=tmp_path / "out.csv")
    assert table["status"][:3].tolist() == ["ok", "empty: it has no words", "ok"]
    assert table["predicted"][0] == "car" and table["unknown_words"][2] == 1
    assert np.isnan(table["perplexity"][1]) and table["perplexity"][2] > 5 * table["perplexity"][3]
    alone = model.predict(text=sentences[-1])["log_probability"][0]
    assert alone == pytest.approx(table["log_probability"].iloc[-1], rel=1e-5)
    (tmp_path / "in.txt").write_text("\n".join(sentences))
    vectors = model.embed(tmp_path / "in.txt", output=tmp_path / "out.npz")["embedding"]
    np.testing.assert_allclose(
        vectors[-1], model.embed(text=sentences[-1])["embedding"][0], atol=1e-5
    )
    assert np.isnan(vectors[1]).all() and len(np.load(tmp_path / "out.npz")["status"]) == 73
    table = model.predict([tmp_path / "absent.txt", tmp_path / "in.txt"])
    assert "does not exist" in table["status"][0] and table["predicted"][1] == "car"


def test_evaluate_scores_new_text_and_refuses_the_training_text(run, model, tmp_path):
    result = jaffect.evaluate(run.workdir, chat(2, 300), tmp_path / "new")
    assert result.metrics["test"]["perplexity"] == pytest.approx(
        run.metrics["test"]["perplexity"], 0.1
    )
    with pytest.raises(InputError, match="was trained on about"):
        model.evaluate(chat(0).assign(speaker="other"), tmp_path / "old")


def test_fine_tuning_goes_on_from_a_saved_model(run, model, tmp_path):
    other = chat(3, things=["the garden", "a town", "my zebra"])
    changes = TINY | {"initial": str(run.workdir), "model.size": 99}
    tuned = jaffect.train("lstm_lm", other, tmp_path / "tuned", overrides=changes)
    baseline = jaffect.load(tuned.workdir)
    before = model.evaluate(other, tmp_path / "before").metrics["systems"]["baseline"]
    assert tuned.metrics["test"]["perplexity"] < before["perplexity"] / 2
    assert baseline.vocabulary == model.vocabulary and baseline.systems == ["baseline"]
    # This text never says so: only the first training can have taught it.
    assert baseline.predict(text="i saw that")["predicted"][0] == "town"
    with pytest.raises(InputError, match="no affect term"):
        baseline.generate(affect="sad")


def test_speech_predicts_the_end_of_a_turn_and_shuffled_speech_does_not(speech_run):
    systems = speech_run.metrics["systems"]
    assert list(systems) == ["baseline", "affect_lm", "speech_lm", "control"]
    assert systems["speech_lm"]["gain"] > 0.2 and abs(systems["control"]["gain"]) < 0.03
    assert speech_run.metrics["categories"]["end of turn"]["systems"]["speech_lm"]["gain"] > 0.6


def test_a_spoken_prompt_s_tone_shapes_what_follows(speech_run, tmp_path):
    model, lengths = jaffect.load(speech_run.workdir), []
    for pitch in (160, 100):
        (tmp_path / "said.csv").write_text(f"word,pitch,noise\none,160,0\ntwo,{pitch},0\n")
        sentences = model.generate(speech=tmp_path / "said.csv", count=200)
        assert all(sentence.startswith("one two ") for sentence in sentences)
        lengths.append(sentences)
    assert lengths[0] != lengths[1]


def test_a_word_s_audio_changes_no_prediction_up_to_its_own(tmp_path):
    import soundfile

    model, times = jaffect.load(MODELS / "speech_lm-format-1"), np.arange(16_000) / 16_000
    rows = [f"a.wav,{word},{i / 4},{i / 4 + 0.25}" for i, word in enumerate(["one", "two"] * 2)]
    (tmp_path / "words.csv").write_text("\n".join(["file,word,start,end", *rows]))
    sound, found = 0.1 * np.sin(2 * np.pi * 120 * times) ** 9, []
    for third in (sound[8000:12_000], 0.5 * np.sin(2 * np.pi * 200 * times[:4000]) ** 9):
        soundfile.write(tmp_path / "a.wav", np.r_[sound[:8000], third, sound[12_000:]], 16_000)
        found.append(next_word_energies(model, model.read([tmp_path / "words.csv"])))
    np.testing.assert_array_equal(found[0][:3], found[1][:3])
    assert np.abs(found[0][3] - found[1][3]).max() > 1e-3
    (tmp_path / "words.csv").write_text("file,word,start,end\na.wav,one,0.5,7\n")
    with pytest.raises(InputError, match=r"words\.csv, row 2"):
        model.generate(speech=tmp_path / "words.csv")


def test_the_thesis_s_schedule_and_grid():
    config = settings.resolve("affect_lm", overrides={"recipe": "thesis"})
    assert len(training.grid(config.train, {"baseline": None, "a": config.affect})) == 8
    sgd = training.optimizer(config.train, 26, 2)({"learning_rate": 1.0})
    state, moves = sgd.init(np.zeros(1, "f")), []
    for _ in range(12):
        update, state = sgd.update(np.ones(1, "f"), state, np.zeros(1, "f"))
        moves.append(-float(update[0]))
    assert moves == [5.0] * 8 + [2.5] * 2 + [1.25] * 2


def test_the_judge_knows_plain_cases():
    sentences = ["i love it", "that is awful", "you stupid idiot", "i am so sad", "i am scared"]
    verdicts = judge.verdicts(reading.typed([*sentences, "it is a car"], "words"))
    assert verdicts.diagonal().all() and not verdicts[-1].any() and not verdicts[0, 1:].any()


@pytest.mark.parametrize(
    ("name", "prompt", "likeliest", "log_probability"),
    [
        ("lstm_lm", "i saw a", "i saw a house and the", -10.196),
        ("affect_lm", "i saw a", "i saw a house and the", -8.137),
        ("speech_lm", "one", "one two two two", None),
    ],
)
def test_models_of_format_1_still_open(name, prompt, likeliest, log_probability):
    model = jaffect.load(MODELS / f"{name}-format-1")
    assert model.generate(prompt, count=1, temperature=0, max_words=3) == [likeliest]
    if log_probability:
        found = model.predict(text="i feel so sad and lonely")["log_probability"][0]
        assert found == pytest.approx(log_probability, abs=2e-3)
