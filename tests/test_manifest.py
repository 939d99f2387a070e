import collections
import csv

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaffect import InputError
from jaffect.data import sources, tables

CLEAN = "file,speaker,label,start,end\nwav/a.wav,01,Ärger,0.5,62.25\nwav/b.wav,NA,sad,,\n"
EXPECTED = [("wav/a.wav", "01", "Ärger", 0.5, 62.25), ("wav/b.wav", "NA", "sad", None, None)]
SEMICOLONS = CLEAN.replace(",", ";").replace("0.5", "0,5").replace("2.25", "2,25")


def read(folder, text):
    (folder / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return sources.labelled(folder / "t.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        SEMICOLONS.encode("cp1252"),
        "sep=;\n" + SEMICOLONS,
        "Audio\nMy corpus, 2026\n\n" + CLEAN.replace("\n", "\n,,,,\n\n"),
        CLEAN.replace("file,speaker,label", "File Name, Speaker ID ,EMOTION"),
        CLEAN.replace("wav/", "wav\\").replace(",", " , "),
        CLEAN.replace("0.5,62.25", "0 days 00:00:00.500000,1:02.25").replace(",,\n", ",NA,NaT\n"),
        CLEAN.replace(",,\n", "\n") + CLEAN.splitlines()[0],
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    rows = read(tmp_path, text)
    relative = [row.source.relative_to(tmp_path).as_posix() for row in rows]
    found = [(p, r.speaker, r.label, r.start, r.end) for p, r in zip(relative, rows, strict=True)]
    assert found == EXPECTED


def test_letter_case_does_not_make_a_new_class_or_speaker(tmp_path):
    rows = read(
        tmp_path, "file,speaker,label,split\na,Jo,Sad,Dev\nb,jo,sad,TEST\nc,Jo,sad,\nd,1,NA,"
    )
    found = [(row.speaker, row.label, row.split) for row in rows]
    assert found == [
        ("Jo", "sad", "validation"),
        ("Jo", "sad", "test"),
        ("Jo", "sad", ""),
        ("1", "", ""),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with a `file` column"),
        ("a.wav,01,sad\n", "no header with a `file` column"),
        ("file,label\n", "no rows"),
        ("path,wav,label\na,b,c\n", "'path' and 'wav' could each be `file`"),
        ("file,label,Label\na,b,c\n", "could each be `label`"),
        ("file,start\na,0.5\nb,0,5\n", "row 3: 3 cells"),
        ('file,label\n"a,sad\nb,sad\n', "row 2"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_full_stop_does_not_make_a_new_class(tmp_path):
    assert {row.label for row in read(tmp_path, "file,label\na,sad\nb,Sad.\nc,sad")} == {"sad"}


def test_bad_times_spoil_only_their_row(tmp_path):
    rows = read(tmp_path, "file,start,end\na,soon,\nb,2,1\nc,-1,1\nd,1,2\n")
    assert [row.problem.partition(":")[0] for row in rows] == ["bad time"] * 3 + [""]


CELL = st.text("abé01 ,;\t|\"'", min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELL, CELL), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("file", "label"), *rows])
    assert list(tables.read(path, {"file": ()}).cells.itertuples(index=False)) == rows


def test_written_text_is_never_a_formula(tmp_path):
    table = pd.DataFrame({"file": ["=1+1", "@a", "-a", "-1", "a=b"], "score": [-0.5] * 5})
    tables.write(tmp_path / "t.csv", table)
    found = pd.read_csv(tmp_path / "t.csv")
    assert found["file"].tolist() == ["'=1+1", "'@a", "'-a", "-1", "a=b"]
    assert (found["score"] == -0.5).all()


def test_corpora_are_recognised_by_their_names(tmp_path):
    names = ["e/wav/03a01Fa.wav", "e/wav/._03a01Fa.wav", "e/wav/08B02AB.WAV", "e/wav/mine.wav"]
    for name in [*names, "r/Actor_03/03-01-05-01-01-01-03.wav", "other/a.wav"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    rows = sources.labelled([tmp_path / "e", tmp_path / "r"])
    assert [(row.speaker, row.label or row.problem) for row in rows] == [
        ("EmoDB/03", "happiness"),
        ("EmoDB/08", "fear"),
        ("", "not named as EmoDB's files are"),
        ("RAVDESS/03", "angry"),
    ]
    with pytest.raises(InputError, match="give a table"):
        sources.labelled(tmp_path / "other")


def test_real_corpora_have_their_published_counts(real_data):
    emodb, ravdess = sources.labelled(real_data / "emodb"), sources.labelled(real_data / "ravdess")
    counts = collections.Counter(row.label for row in emodb)
    assert [counts[name] for name in sorted(counts)] == [127, 81, 46, 69, 71, 79, 62]
    assert len({row.speaker for row in emodb}) == 10
    assert list(collections.Counter(row.speaker for row in ravdess).values()) == [30] * 24
