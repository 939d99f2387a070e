import collections
import shutil

import invented
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaffect import InputError
from jaffect.data import audio, cache, manifest, sources, splits

RATINGS = ["arousal", "valence", "dominance"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return lambda name: invented.corpus(name, tmp_path_factory)


@pytest.fixture(scope="module")
def read(folder):
    def table(name, first="file", subset=""):
        return sources.table(f"{folder(name)}{subset}", {first: ()})

    return table


def row(table, column, ending):
    (place,) = [i for i, cell in enumerate(table.text(column)) if cell.endswith(ending)]
    return {name: table.text(name)[place] for name in table.columns}


def counts(table, column):
    return collections.Counter(table.text(column))


@pytest.mark.parametrize("name", invented.CORPORA)
def test_each_corpus_is_recognised_and_says_that_its_counts_differ(folder, name):
    table = sources.table(folder(name), {}, need=())
    assert sources.corpus_name(folder(name)) == table.corpus == name
    assert any("published)" in note for note in table.notes)
    assert "file" not in table or all(file.is_file() for file in table.files())


def test_iemocap_takes_the_speaker_from_the_turn_and_valence_first(read, folder):
    table = read("IEMOCAP")
    turn = row(table, "file", "Ses02M_impro01_F001.wav")
    assert (turn["speaker"], turn["session"], turn["label"]) == ("Ses02F", "2", "happiness")
    assert turn["text"] == invented.sentence("Ses02M_impro01_F001")
    turn = row(table, "file", "Ses02M_impro01_F003.wav")
    assert [turn[name] for name in RATINGS] == ["1", "4", "3"]
    assert counts(table, "label") == {
        "anger": 12,
        "happiness": 24,
        "neutral": 12,
        "sadness": 12,
        "": 12,
    }
    assert [name[-4:] for name in table.text("utterance")[:3]] == ["F000", "M000", "F001"]
    assert table.numbers(["arousal"]).max() == 5 and "6 ratings outside" in table.notes[0]
    made = splits.make(sources.labelled(folder("IEMOCAP")))
    assert (made.description, len(made.folds)) == ("leave one session out", 6)
    assert made.as_json()[0]["validation"] + made.as_json()[0]["test"] == ["Ses01M", "Ses01F"]


def test_iemocap_has_subsets(read, folder):
    improvised = read("IEMOCAP", subset=":improvised")
    assert len(improvised) == 36 and all("impro" in file for file in improvised.text("file"))
    assert len(sources.inputs(f"{folder('IEMOCAP')}:scripted")) == 36
    assert counts(read("IEMOCAP", subset=":unmerged"), "label")["happiness"] == 12
    with pytest.raises(InputError, match="no subset 'acted'; it has improvised"):
        read("IEMOCAP", subset=":acted")


def test_iemocap_words_end_after_their_last_frame(read):
    table = read("IEMOCAP", "word")
    assert " ".join(table.text("word")[:2]) == invented.sentence(table.text("utterance")[0], 2)
    assert table.numbers(["start", "end"], dtype=float)[:2].tolist() == [[0.05, 0.25], [0.3, 0.55]]
    assert len(table) == 2 * 71 and "Ses03M_impro01_M001" in table.notes[0]


def test_msp_podcast_keeps_its_split_and_unknown_is_no_speaker(read, folder):
    table = read("MSP-Podcast")
    turn = row(table, "file", "0001_0002.wav")
    assert [turn[name] for name in [*RATINGS, "label"]] == ["3", "4", "5.5", "neutral"]
    assert counts(table, "split") == {"train": 18, "validation": 6, "test": 12}
    assert counts(table, "label")[""] == 6
    assert (
        splits.make(sources.labelled(folder("MSP-Podcast"))).description == "the data's own split"
    )
    assert counts(read("MSP-Podcast", subset=":test2"), "split")["test"] == 6
    assert counts(read("MSP-Podcast", subset=":four"), "label")[""] == 12
    aligned = sources.table(folder("MSP-Podcast"), {"word": ()}, ())
    assert len(aligned) == 35 and all(file.is_file() for file in aligned.files("alignment"))


def test_msp_improv_reverses_arousal_and_takes_the_perceived_label(read):
    table = read("MSP-IMPROV")
    turn = row(table, "file", "S07H-M02-S-FM00.wav")
    assert [turn[name] for name in ("speaker", "session", "label")] == ["M02", "2", "anger"]
    assert [turn[name] for name in RATINGS] == ["5", "5", "2"]
    assert row(table, "file", "M02-R-FM04.wav")["dominance"] == ""
    assert len(read("MSP-IMPROV", subset=":improvised")) == 18


def test_disfa_counts_frames_from_zero(read):
    table = read("DISFA")
    assert table.numbers(["frame", "au1", "au12"])[:2].tolist() == [[0, 2, 1], [1, 3, 2]]
    assert table.facts["present_from"] == 2
    folds = dict(zip(table.text("subject"), table.text("fold"), strict=True))
    assert [folds[name] for name in ("SN002", "SN011", "SN003")] == ["1", "2", "3"]
    assert read("DISFA", subset=":right").files()[0].name == "RightVideoSN001_Comp.avi"


def test_bp4d_masks_code_9_and_matches_frames_by_number(read):
    table = read("BP4D")
    for ending in ("F001/T1/099.jpg", "F002/T1/0099.jpg"):
        frame = row(table, "file", ending)
        assert [frame[name] for name in ("au1", "au2", "au4", "fold")] == ["0", "1", "", "1"]
    assert len(table) == 36 and "6 coded frames that have no image" in table.notes[0]
    assert [row(table, "file", f"{s}/T1/0098.jpg")["fold"] for s in ("M002", "F004")] == ["2", "3"]
    fera = read("BP4D", subset=":fera")
    assert set(fera.text("subject")[fera.splits() == "train"]) == {"F001", "F003", "M003"}
    assert "au24" in table and "au24" not in fera


def test_a_listed_unit_of_cohn_kanade_is_present_at_intensity_zero(read):
    table = read("CK+")
    assert table.numbers(["au1", "au2", "au12"])[:2].tolist() == [[1, 1, 0], [0, 0, 1]]
    assert table.text("label")[:3].tolist() == ["", "happiness", ""]
    assert table.files()[0].name == "S901_001_00000002.png"


def test_fisher_tells_apart_people_who_share_a_pin(read):
    table = read("Fisher", "text")
    assert len(table) == 12 * 21 and table.text("text")[20] == "we drove last june [laughter]"
    assert table.text("speaker")[[21, 22, 42]].tolist() == ["1001f", "2m", "1001m"]
    with pytest.raises(InputError, match="no `file` column"):
        read("Fisher")


def test_daic_woz_is_the_participants_words(read):
    table = read("DAIC-WOZ", "text")
    assert len(table) == 60 and table.text("text")[9] == '"mostly gardening and'
    assert collections.Counter(table.splits()) == {"train": 30, "validation": 10, "test": 20}
    heard = read("DAIC-WOZ")
    labels = dict(zip(heard.text("speaker"), heard.text("label"), strict=True))
    assert "318" not in labels
    assert [labels[name] for name in ("302", "303", "409")] == ["phq8 low", *["phq8 high"] * 2]


def test_semaine_averages_the_raters_who_reach_a_turn(read):
    table = read("SEMAINE")
    expected = [[0.25, -0.25, 0.125], [0.3, -0.3, 0.15]]
    np.testing.assert_allclose(table.numbers(RATINGS)[1:3], expected, rtol=1e-6)
    assert counts(table, "speaker") == {f"recording {i}": 5 if i == 4 else 10 for i in (1, 2, 3, 4)}
    assert (table.seconds("start")[1], table.seconds("end")[1]) == (1, 1.6)
    assert " ".join(read("SEMAINE", "word").text("word")[:3]) == table.text("text")[0]


def test_mosi_has_the_standard_split_and_ids_with_underscores(read):
    table = read("CMU-MOSI")
    assert counts(table, "split") == {"train": 24, "validation": 8, "test": 16}
    clip = row(table, "file", "03b_ISJMiM__3.wav")
    assert (clip["speaker"], clip["valence"], clip["label"]) == ("03b_ISJMiM_", "-0.5", "negative")
    assert clip["text"] == invented.sentence(("03b_ISJMiM_", 3))


def test_digit_corpora_give_isolated_digits(read):
    assert counts(read("TIDIGITS"), "label") == {"0": 8, "1": 8, "2": 8}
    assert counts(read("TI46"), "label") == {"0": 9, "1": 9, "2": 9}
    assert (
        counts(read("TI46"), "split") == counts(read("FSDD"), "split") == {"train": 18, "test": 9}
    )
    assert len(audio.read(read("TI46").files()[0])) == 16_000 * invented.SECONDS


def test_arctic_does_not_mix_the_electroglottograph_into_the_speech(read, folder):
    rows = sources.labelled(folder("CMU ARCTIC"))
    assert [one.file.split("/")[1] for one in rows] == ["orig"] * 4 + ["wav"] * 2
    speech = invented.voice(("bdl", "arctic_a0001"))
    np.testing.assert_allclose(audio.read(rows[0].source), speech, atol=1e-4)
    assert cache.digests(rows[:1]) != cache.digests(sources.inputs(str(rows[0].source)))
    assert read("CMU ARCTIC").text("text")[0] == 'Some "text" 1.'


def test_crema_d_gives_each_clip_once_as_acted_or_as_heard(read):
    acted = read("CREMA-D")
    assert counts(acted, "label") == dict.fromkeys(["anger", "happiness", "neutral", "sadness"], 6)
    assert {file.suffix for file in acted.files()} == {".wav"} and "silent" in acted.notes[0]
    voted = read("CREMA-D", subset=":voted")
    assert counts(voted, "label") == dict.fromkeys(["anger", "neutral", "", "sadness"], 6)
    assert counts(read("SAVEE"), "label") == dict.fromkeys(["anger", "sadness", "surprise"], 3)


def test_open_corpora_have_their_published_counts(real_data):
    for name in ("emodb", "fsdd", "goemotions"):
        assert sources.table(real_data / name, {}, need=()).notes == ()


def test_a_folder_of_several_corpora_is_refused(folder):
    (parent,) = {folder(name).parent for name in ("FSDD", "SAVEE")}
    with pytest.raises(InputError, match=r"holds .*FSDD.* name one"):
        sources.labelled(parent)


@pytest.fixture(scope="module")
def copies(folder, tmp_path_factory):
    ignored = shutil.ignore_patterns("*.wav", "*.png", "*.jpg")
    root = tmp_path_factory.mktemp("copies")
    for name in ("IEMOCAP", "DISFA", "CK+", "Fisher", "DAIC-WOZ", "SEMAINE", "CMU-MOSI"):
        shutil.copytree(folder(name), root / name, ignore=ignored)
    return root, sorted(path for path in root.rglob("[!.]*") if path.is_file())


def test_a_damaged_line_is_named(copies):
    path = copies[0] / "IEMOCAP/Session1/dialog/EmoEvaluation/Ses01M_impro01.txt"
    whole = path.read_bytes()
    path.write_bytes(whole[:90])
    with pytest.raises(InputError, match=r"Ses01M_impro01.txt, line 3: expected"):
        sources.labelled(copies[0] / "IEMOCAP")
    path.write_bytes(whole)


@given(st.data(), st.text("0123456789.,:[] \t\ne-", max_size=6))
def test_a_damaged_corpus_gives_rows_or_a_message(copies, data, noise):
    path = data.draw(st.sampled_from(copies[1]))
    whole = path.read_bytes()
    at = data.draw(st.integers(0, len(whole)))
    path.write_bytes(whole[:at] + noise.encode() + whole[at + 3 :])
    try:
        assert len(sources.table(copies[0] / path.relative_to(copies[0]).parts[0], {}, need=()))
    except InputError as error:
        assert path.name in str(error)
    finally:
        path.write_bytes(whole)


@pytest.mark.parametrize("storage_format", ["parquet", "csv"])
def test_an_audformat_database_is_joined_by_file_and_segment(tmp_path, storage_format):
    audformat = pytest.importorskip("audformat")
    db = audformat.Database("invented")
    db["files"] = audformat.Table(audformat.filewise_index(["a.wav", "03a01Fa.wav"]))
    db["files"]["speaker"] = audformat.Column()
    db["files"]["speaker"].set(["01", "NA"])
    segments = audformat.segmented_index(["a.wav"] * 2, ["0s", "1.5s"], ["1s", pd.NaT])
    whole = audformat.filewise_index(["03a01Fa.wav"])
    for part, index, labels in (("train", segments, ["sad", "angry"]), ("test", whole, ["sad"])):
        db.splits[part] = audformat.Split(part)
        table = db[f"emotion.{part}"] = audformat.Table(index, split_id=part)
        table["emotion"] = audformat.Column()
        table["emotion"].set(labels)
    db.save(str(tmp_path), storage_format=storage_format)

    def found(source):
        rows = sorted(sources.labelled(source), key=lambda one: (one.file, one.start))
        return [(r.file, r.start, r.end, r.speaker, r.label, r.split) for r in rows]

    expected = [
        ("03a01Fa.wav", 0, None, "NA", "sad", "test"),
        ("a.wav", 0, 1, "01", "sad", "train"),
        ("a.wav", 1.5, None, "01", "angry", "train"),
    ]
    assert found(tmp_path) == expected
    db["guesses"] = audformat.Table(whole)
    db["guesses"]["emotion"] = audformat.Column()
    db["guesses"]["emotion"].set(["angry"])
    db.save(str(tmp_path), storage_format=storage_format)
    with pytest.raises(InputError, match=r"03a01Fa.wav more than one label"):
        found(tmp_path)
    assert found(f"{tmp_path}:emotion") == expected
    frame = sources.table(db["emotion.train"].df, manifest.SPELLINGS)
    assert [(one.start, one.end) for one in manifest.rows(frame)] == [(0, 1), (1.5, None)]
