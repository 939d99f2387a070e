"""Reading and splitting text, and lexicons. Every dictionary here is invented."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from jaffect import InputError
from jaffect.data import lexicons, sources
from jaffect.data.lexicons.matching import Lexicon, bits
from jaffect.data.text import reading, splitting, streams, tokens
from jaffect.models.language import END

POSITIVE, ANGER, SAD = bits("positive"), bits("negative", "anger"), bits("negative", "sad")
DIC = """%
3\tthey
30\taffect (Affect)
\t31\tposemo (Positive Emotions)
\t32\tnegemo (Negative Emotions)
Heading without a number
\t\t33\tanx (Anx)
\t\t34\tanger (Anger)
\t\t35\tsad (Sad)
%
glim*\t30\t31\t31
glimsh*\t32\t35
glimpse\t3
zey\t3
grr\t32\t34
kyne\t31
kyne ov\t3
(did not) glim*\t32\t35
(3) lyk*\t31
blik\t(03 140)31/3
mope\t<up>31/32
:)\t31
"""


def read(source, mode="words"):
    return reading.read(sources.paths(source), mode)


def states(lexicon, *sentences):
    text = reading.typed(sentences, "words")
    return lexicon.states(text.types, text.tokens).tolist()


@pytest.fixture(scope="module")
def invented(tmp_path_factory):
    path = tmp_path_factory.mktemp("lexicon") / "own.dic"
    path.write_text(DIC)
    return Lexicon.from_json(lexicons.load(str(path)).as_json())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Uh-huh, I\u2019d say so -- t-, 'quite'.", "uh-huh i'd say so t quite"),
        ("[Laughter] <UNK> {lg} well,then </s>", "[laughter] <unk> {lg} well then"),
        ("Cafe\u0301 \ufb01ne so\u00adft हिन्दी good😀", "café fine soft हिन्दी good 😀"),
        ("... ?!", ""),
    ],
)
def test_words_of_typed_text(typed, words):
    assert tokens.split(typed) == words.split()


@given(st.text(max_size=30))
def test_text_that_is_read_and_written_reads_the_same(typed):
    (line,) = reading.typed([typed], "words").lines()
    assert reading.typed([line], "spaces").lines() == [line]
    assert "<eos>" not in line.split()


def test_every_form_of_a_text_gives_the_same_words(tmp_path):
    lines, expected = (
        ["Oh, hello.", "NA", "It's <unk>; really"],
        ["oh hello", "na", "it's <unk> really"],
    )
    frame = pd.DataFrame({"Speaker": ["01", "1", "NA"], "Text": lines})
    (tmp_path / "windows.txt").write_bytes("\r\n\r\n".join(lines).encode("utf-16"))
    (tmp_path / "packed.txt.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    frame.to_csv(tmp_path / "table.csv", sep=";")
    frame.to_csv(tmp_path / "table.txt", sep="\t", index=False)
    for source in [frame, *tmp_path.iterdir()]:
        assert read(source).lines() == expected
    assert read(tmp_path / "table.csv").utterances["speaker"].tolist() == ["01", "1", "NA"]
    assert read(tmp_path / "windows.txt").where(2).endswith("windows.txt, row 5")


def test_a_folder_brings_its_own_split_and_its_unk(tmp_path):
    for name, line in {"train": "n't <unk> u.s.\n" * 9, "test": "new <unk>"}.items():
        (tmp_path / f"ptb.{name}.txt").write_text(line)
    text = read(tmp_path, "spaces")
    parts, _, protocol = splitting.make(text, "auto", (75, 15, 10), 0)
    assert parts.tolist() == [0] * 7 + [1] * 2 + [2] and "own split" in protocol
    vocabulary = tokens.vocabulary(text.types, text.tokens, 100, 2)
    assert vocabulary == ["<eos>", "<unk>", "n't", "u.s."]
    assert streams.build(text, vocabulary, Lexicon("", {})).word[-3:].tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", b"", "holds no words"),
        ("a.txt", b" \n...\n", "holds no words"),
        ("a.csv", b"speaker,remark\na,b\n", "`text` column"),
        ("a.txt", bytes(range(256)) * 9, "not text"),
    ],
)
def test_unusable_text_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)


def conversations(pairs):
    rows = [(f"c{i}", f"s{own}", "a b c") for i, pair in enumerate(pairs) for own in pair]
    return read(pd.DataFrame(rows, columns=["conversation", "speaker", "text"]))


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=3, max_size=40))
def test_a_split_never_cuts_a_conversation_and_says_if_it_shares_speakers(pairs):
    text = conversations(pairs)
    parts, groups, protocol = splitting.make(text, "auto", (75, 15, 10), 0)
    table = text.utterances.assign(part=parts)
    assert set(parts) == {0, 1, 2}
    assert table.groupby("conversation")["part"].nunique().max() == 1
    assert table.groupby(groups.unit)["part"].nunique().max() == 1
    shared = set(table["speaker"][parts == 2]) & set(table["speaker"][parts < 2])
    assert ("NOT speaker-independent" in protocol) == bool(shared)


@pytest.mark.parametrize(("step", "unit"), [(2, "speaker"), (1, "conversation")])
def test_speakers_are_kept_apart_unless_they_link_the_conversations(step, unit):
    text = conversations([(step * i, step * i + 1) for i in range(100)])
    parts, groups, _ = splitting.make(text, "auto", (75, 15, 10), 0)
    assert groups.unit == unit and np.bincount(parts).tolist() == [150, 30, 20]


def test_a_few_circles_of_speakers_stay_whole_and_a_large_one_trains():
    text = conversations([(0, 1)] * 6 + [(2, 3), (4, 5)] * 2)
    for seed in range(5):
        parts, groups, _ = splitting.make(text, "auto", (75, 15, 10), seed)
        assert groups.unit == "speaker" and np.bincount(parts).tolist() == [12, 4, 4]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"speaker": ["a", "b", "", "c"]}, "row 2 has no speaker"),
        ({"speaker": ["a", "b", "a", "b"]}, "2 speaker"),
        ({"split": ["train", "test", "later", "test"]}, "row 2: its split is 'later'"),
        ({"split": ["train", "dev", "train", "dev"]}, "no words in its test part"),
    ],
)
def test_unusable_splits_are_named(columns, message):
    text = read(pd.DataFrame({"text": ["a"] * 4} | columns))
    with pytest.raises(InputError, match=message):
        splitting.make(text, "auto", (75, 15, 10), 0)


def test_an_epoch_of_windows_holds_every_token_once():
    text = reading.typed([f"w{i} x y" for i in range(15)], "words")
    stream = streams.build(text, text.types, Lexicon("", {"x": POSITIVE}))
    at = np.hstack([stream.training_positions(3, 5, step) for step in range(4)])
    assert sorted(at.ravel()) == list(range(60))
    window = stream.window(at)
    assert (window["word"][:, 1:] == window["target"][:, :-1]).all()
    assert window["affect"][0, :5].tolist() == [0, 0, POSITIVE, POSITIVE, 0]


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("a glimmer grr", [0, POSITIVE, POSITIVE | ANGER]),
        ("glimpse glimshy", [0, SAD]),  # The exact entry first, then the longest stem.
        ("kyne ov kyne", [POSITIVE, 0, POSITIVE]),
        ("did not glim", [0, 0, SAD]),
        ("lykes zey lykes", [0, 0, POSITIVE]),
        ("blik zey blik", [0, 0, POSITIVE]),
        ("mope up", [bits("negative"), POSITIVE]),
    ],
)
def test_liwc_entries(invented, sentence, expected):
    assert states(invented, "grr zey", sentence) == [ANGER, ANGER, 0, *expected, 0]


@given(
    st.lists(
        st.sampled_from(
            ["kyne", "ov", "did", "not", "glim", "zey", "lyk", "blik", "mope", "up", "a"]
        ),
        min_size=2,
    )
)
def test_an_affect_state_does_not_depend_on_later_words(invented, words):
    assert states(invented, " ".join(words))[:-2] == states(invented, " ".join(words[:-1]))[:-1]


def test_dictionaries_as_they_are_saved(tmp_path, invented):
    (tmp_path / "a.dic").write_bytes(DIC.replace("\t", "  ").replace("\n", "\r\n").encode("utf-16"))
    assert lexicons.load(str(tmp_path / "a.dic")).words == invented.words
    rows = "DicTerm,emo_pos,emo_neg,emo_anx,emo_anger,emo_sad\nNull,X,,,,\ngrr*,0,0.5,,2,\n"
    (tmp_path / "a.dicx").write_text(rows)
    assert lexicons.load(str(tmp_path / "a.dicx")).words == {"null": POSITIVE, "grr*": ANGER}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("glim\t31\n", "two lines of %"),
        (DIC.replace("anx (Anx)", "other"), "no category named `anx`"),
        (DIC + "oops\tposemo\n", "line 23"),
    ],
)
def test_unusable_dictionaries_are_named(tmp_path, content, message):
    (tmp_path / "a.dic").write_text(content)
    with pytest.raises(InputError, match=message):
        lexicons.load(str(tmp_path / "a.dic"))


def test_the_built_in_lexicon_reads_the_thesis_s_example_and_passes_over_fillers():
    assert states(lexicons.load(), "i will fight in the war")[-2] == ANGER
    assert not any(states(lexicons.load(), "yeah like well okay kind of pretty sure"))


def test_the_built_in_lexicon_matches_an_open_one_on_goemotions(real_data):
    from train_judge import truth

    table = sources.table(real_data / "goemotions", {"text": ()})
    table = table.take(table.splits() == "test")
    text = reading.typed([f"{line} the" for line in table.text("text")], "words")

    def f1(source):
        found = lexicons.load(source).states(text.types, text.tokens)
        last = found[np.flatnonzero(text.tokens == END) - 1]
        return f1_score(truth(table), last[:, None] >> np.arange(5) & 1, average=None)

    assert (f1("") >= f1(str(real_data / "affect_lexicon" / "open_affect.dic"))).all()


def test_swda_is_split_by_conversation(real_data):
    text = read(real_data / "swda")
    parts, groups, _ = splitting.make(text, "auto", (75, 15, 10), 0)
    shares = np.bincount(parts, text.utterances["words"]) / text.utterances["words"].sum()
    assert groups.unit == "conversation" and len(text.utterances) == 219_808
    np.testing.assert_allclose(shares, [0.75, 0.15, 0.1], atol=0.002)
