import json

import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
from praatio import textgrid

from jaffect.data import words
from jaffect.dsp import functionals, synthesis
from jaffect.errors import InputError

TIMES = [(0.1, 0.4, "café"), (0.4, 0.7, "isn't"), (0.8, 1.1, "open")]
SAID = [text for *_, text in TIMES]


def sound(seed=0, seconds=1.2):
    speech = synthesis.random_vowel(np.random.default_rng(seed), "modal", seconds).speech
    return (0.3 * speech / np.abs(speech).max()).astype(np.float32)


def record(path, samples=None, rate=16_000):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, sound() if samples is None else samples, rate, "FLOAT")
    return path


def grid(path, tiers, form="long_textgrid"):
    whole = textgrid.Textgrid()
    end = max(entries[-1][1] for entries in tiers.values()) + 0.1
    for name, entries in tiers.items():
        whole.addTier(textgrid.IntervalTier(name, entries, 0, end))
    path.parent.mkdir(parents=True, exist_ok=True)
    whole.save(str(path), form, True)
    return path


def table(path, times=TIMES, **more):
    pd.DataFrame(times, columns=["start", "end", "word"]).assign(**more).to_csv(path, index=False)
    return path


def _utf16(folder):
    path = grid(folder / "a.TextGrid", {"phones": [(0.1, 0.2, "k")], "words": TIMES})
    path.write_bytes(b"\xfe\xff" + path.read_text().replace("\n", "\r\n").encode("utf-16-be"))


def _p2fa(folder):
    entries = [(a, b, text.upper()) for a, b, text in sorted([*TIMES, (0.7, 0.8, "sp")])]
    grid(folder / "a.TextGrid", {"word": entries}, "short_textgrid")


def _ctm(folder):
    lines = [f"a 1 {a} {b - a:.2f} {text}(2) 0.9" for a, b, text in TIMES]
    (folder / "all.ctm").write_text("\n".join([";; a comment", *lines]))


def _whisper(folder):
    said = [{"word": f" {text.title()},", "start": a, "end": b} for a, b, text in TIMES]
    (folder / "a.json").write_text(json.dumps({"segments": [{"words": said}]}))


FORMS = {
    "Praat, UTF-16": _utf16,
    "P2FA": _p2fa,
    "MFA JSON": lambda folder: grid(folder / "a.json", {"words": TIMES}, "json"),
    "CTM": _ctm,
    "Whisper": _whisper,
    "table of files": lambda folder: table(folder / "words.csv", file="a.wav"),
    "table of utterances": lambda folder: table(folder / "words.csv", TIMES[::-1], utterance="a"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_functionals_of_each_words_samples(tmp_path, form):
    record(tmp_path / "a.wav")
    FORMS[form](tmp_path)
    speech = words.read(tmp_path)
    expected = functionals.WORD([sound()[round(a * 16e3) : round(b * 16e3)] for a, b, _ in TIMES])
    assert speech.words == [SAID] and speech.kind == "functionals"
    np.testing.assert_allclose(speech.features, expected, 1e-4, 1e-4)
    assert words.is_aligned(tmp_path) and not any("mfcc" in name for name in speech.columns)


@pytest.mark.parametrize(
    "kind, rate",
    [("functionals", 16_000), ("functionals", 44_100), ("voice", 8000), ("IS11", 8000)],
)
def test_a_words_sound_bears_on_no_other_word(tmp_path, kind, rate):
    if kind == "IS11":
        pytest.importorskip("opensmile")
    source, found = table(tmp_path / "words.csv", [*TIMES, (1.1, 1.1, "a")], file="a.wav"), []
    samples, other = (soxr.resample(sound(seed), 16_000, rate) for seed in (0, 1))
    for _ in range(2):
        record(tmp_path / "a.wav", samples, rate)
        found.append(words.read(source, kind).features)
        second = slice(round(0.4 * rate), round(0.7 * rate))
        samples[second] = -3 * other[second]
    assert (found[0] != found[1]).any(axis=1).tolist() == [False, True, False, False]
    assert np.isfinite(found).all() and (kind != "IS11" or found[0].shape[1] == 1408)


def test_a_conversation_is_divided_into_turns(tmp_path):
    record(tmp_path / "call.wav", sound(seconds=4))
    ann = [(0, 0.3, "so"), (0.3, 0.6, "well"), (1.2, 1.5, "[laughter]"), (3, 3.3, "bye")]
    bob = [(0.2, 0.4, "mhm"), (0.7, 1.1, "right")]
    grid(tmp_path / "call.TextGrid", {"ann - words": ann, "bob - words": bob})
    speech = words.read(tmp_path, "none")
    assert speech.words == [["so", "well"], ["mhm", "right"], ["[laughter]"], ["bye"]]
    assert [row.speaker for row in speech.rows] == ["ann", "bob", "ann", "ann"]
    assert {row.session for row in speech.rows} == {"call.wav"}
    assert list(speech.offsets) == [0, 2, 4, 5, 6]
    assert len(words.prompt(tmp_path / "call.wav", "none").words[0]) == 6


def test_each_side_of_a_call_is_read_from_its_channel(tmp_path):
    record(tmp_path / "c.wav", np.column_stack([sound(0), sound(1)]))
    (tmp_path / "c.ctm").write_text("c A 0 0.3 hi\nc B 0 0.3 hello\n")
    speech = words.read(tmp_path / "c.ctm")
    expected = functionals.WORD([sound(0)[:4800], sound(1)[:4800]])
    np.testing.assert_allclose(speech.features, expected, 1e-4, 1e-4)
    assert [row.speaker for row in speech.rows] == ["c-A", "c-B"]


def test_an_aligners_two_folders_and_a_manifest(tmp_path):
    for seed, speaker in enumerate(["01", "NA"]):
        record(tmp_path / "sound" / speaker / "a.wav", sound(seed))
        grid(tmp_path / "aligned" / speaker / "a.TextGrid", {"words": TIMES[seed:]})
    record(tmp_path / "sound" / "01" / "unaligned.wav")
    speech = words.read([tmp_path / "sound", tmp_path / "aligned"])
    assert [row.speaker for row in speech.rows] == ["01", "NA"]
    assert speech.words == [SAID, SAID[1:]] and "unaligned.wav" in speech.notes[0]
    (tmp_path / "m.csv").write_text(
        "file,speaker,emotion,split,start,end\nsound/NA/a.wav,x,sad,dev,0.75,1.2\n"
    )
    listed = words.read(tmp_path / "m.csv")
    assert (listed.words, listed.rows[0].label) == ([["open"]], "sad")
    assert listed.rows[0].split == "validation"
    np.testing.assert_allclose(listed.features[0], speech.features[-1], 1e-4, 1e-4)


def test_an_utterance_stays_whole_however_its_speaker_and_label_are_spelt():
    table = pd.DataFrame({"utterance": "u", "word": SAID, "pitch": [1.0, 2.0, 3.0]})
    table = table.assign(speaker=["Anna", "anna", "anna"], label=["sad", "sad", "Sad"])
    assert words.read(table.assign(split=["dev", "Dev", "val"]), "columns").words == [SAID]


def test_own_columns_stay_with_their_words():
    frame = pd.DataFrame(
        {"utterance": [1, 2, 1, 1], "word": ["A", "b", ".", "c"], "f0": [1, 2, np.nan, 4]}
    ).assign(word_id=7, energy=5)
    speech = words.read(frame)
    assert (speech.words, speech.columns) == ([["a", "c"], ["b"]], ("f0", "energy"))
    assert speech.features[:, 0].tolist() == [1, 4, 2]
    assert words.read(frame, "columns", ["energy", "f0"]).features[0].tolist() == [5, 1]
    with pytest.raises(InputError, match="per-word columns pitch"):
        words.read(frame, "columns", ["pitch"])
    with pytest.raises(InputError, match="row 2: `f0` is empty"):
        words.read(frame.assign(word="x"))


@pytest.mark.parametrize(
    "last, file, message",
    [
        ((1.1, 2.5, "late"), "a.wav", r"row 5: 'late', at 1.1 to 2.5 s .* it lasts 1.20 s"),
        ((1100, 1400, "ms"), "a.wav", "row 5: 'ms'.*times are seconds"),
        ((1.1, 1.0, "back"), "a.wav", "row 5: 'back'"),
        ((1.1, None, "open"), "a.wav", "row 5: 'open' needs a `start` and an `end`"),
        ((1.1, 1.2, "fine"), "b.wav", "row 2: b.wav: missing"),
    ],
)
def test_bad_times_are_named(tmp_path, last, file, message):
    record(tmp_path / "a.wav")
    with pytest.raises(InputError, match=message):
        words.read(table(tmp_path / "w.csv", [*TIMES, last], file=file))


@pytest.mark.parametrize("form", ["long_textgrid", "short_textgrid"])
def test_a_textgrid_that_is_cut_off_is_refused(tmp_path, form):
    path = grid(tmp_path / "a.TextGrid", {"words": TIMES}, form)
    text = path.read_text()
    for end in range(0, text.index("open"), 7):
        path.write_text(text[:end])
        with pytest.raises(InputError):
            words.read(path, "none")


def test_files_without_word_times_say_what_is_needed(tmp_path):
    record(tmp_path / "a.wav")
    with pytest.raises(InputError, match=r"put a\.TextGrid"):
        words.prompt(tmp_path / "a.wav", "functionals")
    (tmp_path / "a.json").write_text('{"segments": [{"text": "hi", "start": 0, "end": 1}]}')
    with pytest.raises(InputError, match="word_timestamps"):
        words.read(tmp_path)
    with pytest.raises(InputError, match=r"its tiers are \['a', 'b'\]"):
        words.read(grid(tmp_path / "b.TextGrid", {"a": TIMES, "b": TIMES}))


def test_the_public_corpora(real_data):
    read = words.read(real_data / "mini_librispeech", "none")
    assert (len(read.rows), len(read.times), read.notes) == (1519, 52_766, [])
    assert len({row.speaker for row in read.rows}) == 28
    helsinki = words.read(real_data / "helsinki_prosody")
    assert helsinki.words[0] == ["a", "jolly", "art", "critic"]
    assert helsinki.features[1] == pytest.approx([2, 0, 2.454, 0.743])
    assert len({row.speaker for row in helsinki.rows}) == 79
