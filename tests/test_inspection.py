import shutil

import numpy as np
import pandas as pd
import pytest
import rehearsing
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import jaffect
from jaffect.data import sketches, survey


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return rehearsing.inputs(tmp_path_factory)


@pytest.mark.parametrize(
    ("name", "first", "folds"),
    [
        ("corpus.csv", "32 recordings, 8 speaker(s), 4 label(s)", 8),
        ("covarep.csv", "32 recordings, 8 speaker(s), 4 label(s)", 8),
        ("ratings.csv", "60 rated utterances, 6 speaker(s)", 6),
        ("faces.csv", "36 faces, 6 subject(s)", 6),
        ("data/DISFA", "36 faces, 6 subject(s)", 6),
        ("text", "120 utterances, 720 words", 1),
        ("data/Fisher", "252 utterances, 24 speaker(s), 12 conversation(s), 1,500 words", 1),
        ("aligned", "48 aligned utterances, 6 speaker(s), 192 words", 1),
        ("words.csv", "48 aligned utterances, 6 speaker(s), 192 words", 1),
        ("pairs.npz", "120 rows, 12 group(s), 3 label(s)", 1),
    ],
)
def test_each_kind_of_data_is_recognised_and_counted(inputs, name, first, folds):
    found = jaffect.inspect(inputs / name)
    assert (found.summary[0], len(found.folds), found.problems) == (first, folds, [])
    assert str(found).endswith("No problem was found.")


def test_counts_and_durations_are_those_of_the_files(inputs):
    found = jaffect.inspect(inputs / "corpus.csv")
    seconds = [soundfile.info(inputs / file).duration for file in found.rows["file"]]
    np.testing.assert_allclose(found.rows["seconds"], seconds)
    assert found.counts["speaker"][["rows", "angry", "sad"]].values.tolist() == [[4, 1, 1]] * 8
    units = jaffect.inspect(inputs / "data/BP4D").counts["target"]
    assert units.loc[["AU1", "AU4"], "count"].tolist() == [36, 30]


def test_bad_rows_and_copies_are_all_listed(inputs, tmp_path, capsys):
    table = pd.read_csv(inputs / "corpus.csv")
    table["file"] = [str(inputs / file) for file in table["file"]]
    samples, rate = soundfile.read(table["file"][1])
    shutil.copy(table["file"][0], tmp_path / "copy.wav")
    soundfile.write(tmp_path / "quiet.flac", samples / 4, rate)
    soundfile.write(tmp_path / "silent.wav", 0 * samples, rate)
    table.loc[[8, 12, 16, 20], "file"] = ["copy.wav", "quiet.flac", "silent.wav", "<b>gone.wav"]
    table.loc[3, "file"] = table["file"][2]
    table.to_csv(path := tmp_path / "t.csv", index=False)
    found = jaffect.inspect(path)
    starts = [
        "t.csv, row 10: copy.wav: the same recording as",
        "t.csv, row 14: quiet.flac: a converted copy of",
        "t.csv, row 18: silent.wav: silent",
        "t.csv, row 22: <b>gone.wav: missing",
    ]
    assert [line[: len(s)] for line, s in zip(found.problems, starts, strict=True)] == starts
    assert "1 row(s) repeat a recording" in found.summary[2]
    assert "<b>" not in found._repr_html_() and "&lt;b&gt;gone" in found._repr_html_()
    assert rehearsing.run("inspect", path, f"--output={tmp_path}/rows.csv") == 1
    assert "To mend:" in capsys.readouterr().out
    assert (pd.read_csv(tmp_path / "rows.csv")["status"] != "ok").sum() == 4


def test_what_training_would_refuse_is_a_problem(inputs):
    table = pd.read_csv(inputs / "ratings.csv")
    table.loc[7, "f3"] = np.inf
    found = jaffect.inspect(table)
    assert found.folds == [] and "DataFrame, row 7: `f3`" in found.problems[-1]


def test_the_folds_follow_the_config(inputs, capsys):
    words = ["--config=ser_mlp", "--config.split.protocol=kfold", "--config.split.folds=3"]
    assert rehearsing.run("inspect", inputs / "corpus.csv", *words) == 0
    assert "ser_mlp would use 3 fold(s): 3-fold by speaker" in capsys.readouterr().out


@given(st.lists(st.tuples(st.integers(0, 5), st.sets(st.integers(0, 255), max_size=7))))
def test_sketches_a_few_bits_apart_have_one_original(changes):
    sounds = [int.from_bytes(np.random.default_rng(i).bytes(32)) for i in range(6)]
    own = [f"{sounds[i] ^ sum(1 << bit for bit in bits):064x}" for i, bits in changes]
    which = [i for i, _ in changes]
    expected = [*map(which.index, which), len(own), len(own) + 1]
    assert sketches.originals([*own, "", ""]) == expected


def test_the_open_corpora_are_each_of_their_kind(real_data):
    kinds = {"emodb": "speech", "quechua_collao": "ratings", "swda": "text"}
    kinds |= dict.fromkeys(["ict_au_faces", "london_faces"], "faces")
    kinds |= dict.fromkeys(["mini_librispeech", "helsinki_prosody"], "words")
    assert {name: survey.family(real_data / name) for name in kinds} == kinds
