"""Paired data as users save it gives the same rows, or a message that names the cause."""

import invented
import numpy as np
import pandas as pd
import pytest
import tiny_whisper

import jaffect
from jaffect.data import extraction, kinds, modalities, paired_sources, sources
from jaffect.errors import InputError
from jaffect.models.ima import Modality
from jaffect.tasks.ima import scaling

ROWS = 40


def arrays():
    rng = np.random.default_rng(0)
    return {"face": rng.integers(2, size=(ROWS, 3)) / 1, "voice": rng.normal(size=(ROWS, 2))}


def changed(name, value, at=(7, 1)):
    array = arrays()[name]
    array[at] = value
    return {name: array}


def read(*given, entries=()):
    collection = paired_sources.for_training(sources.paths(list(given)), entries)
    schema = modalities.schema(collection, {})
    return collection, schema, *modalities.encode(schema, collection)


@pytest.mark.parametrize(
    ("change", "overrides", "message"),
    [
        ({"voice": np.zeros((39, 2))}, {}, "`face` has 40, `voice` has 39"),
        ({"label": np.zeros(41)}, {}, "`label` has 41"),
        (changed("voice", np.nan), {}, "index 7: `voice` has a NaN"),
        (changed("voice", np.nan, 7), {}, "index 7: .* `present_voice`"),
        (changed("voice", -np.inf), {}, "index 7: `voice` has a value that is infinite"),
        (
            changed("face", 1.5),
            {"likelihoods": "face=bernoulli"},
            "index 7: `face` .* outside 0 to 1",
        ),
        (
            {"voice": np.arange(ROWS) % 3 / 2},
            {"likelihoods": "voice=categorical"},
            "no whole number",
        ),
        ({}, {"likelihoods": "voice=categorical"}, "one value a row"),
        ({}, {"likelihoods": "vioce=gaussian"}, "the modalities are face, voice"),
        ({}, {"modalities": "face,text"}, "no array named `text`"),
        ({}, {"modalities": "face"}, "needs 2 to 32 modalities"),
        ({}, {"importance.prior": "0.5,0.6,0.7"}, "one for each of the 2"),
        ({}, {"importance.prior": "1"}, "must be from"),
        ({}, {"baselines": "gan"}, "vae, mvae, jmvae"),
        ({"clip": np.arange(ROWS).astype(str)}, {}, "`clip` has 40 classes in 40 rows"),
        ({"voice": np.zeros((ROWS, 2), complex)}, {}, "needs numbers"),
        ({"rate": np.array(16000)}, {}, "`rate` is one value"),
        ({"present_voice": np.arange(ROWS)}, {}, "one true or false"),
        ({"present_vioce": np.ones(ROWS)}, {}, "no array `vioce`"),
        ({"present_voice": np.arange(ROWS) < 9}, {}, "needs at least 20"),
        ({f"present_{n}": np.arange(ROWS) > 0 for n in arrays()}, {}, "index 0: every modality is"),
        ({"split": np.arange(ROWS) % 2}, {}, "not train, validation or test"),
        ({"split": np.full(ROWS, "Test")}, {}, "nothing to train on"),
        ({"group": np.where(np.arange(ROWS), 1.0, np.nan)}, {}, "index 0: it has no group"),
    ],
)
def test_bad_data_is_refused_by_name_before_any_work(tmp_path, change, overrides, message):
    np.savez(tmp_path / "pairs.npz", **arrays() | change)
    with pytest.raises(InputError, match=message):
        jaffect.train("ima", tmp_path / "pairs.npz", tmp_path / "run", overrides=overrides)
    assert not (tmp_path / "run").exists()


def test_likelihoods_are_guessed_and_labels_are_never_a_modality(tmp_path):
    rng = np.random.default_rng(0)
    more = {
        "pixels": rng.integers(256, size=(ROWS, 2, 2)),
        "counts": rng.integers(9, size=(ROWS, 4), dtype=np.uint8),
        "shares": rng.uniform(size=(ROWS, 4)),
        "word": 1000 * (np.arange(ROWS) % 3),
        "Labels": np.arange(ROWS)[:, None] % 2.0,
        "speaker": np.array([b"01", b"NA"] * 20),
    }
    np.savez(tmp_path / "pairs.npz", **arrays(), **more)
    collection, schema, data, _ = read(tmp_path / "pairs.npz")
    guesses = "bernoulli gaussian bernoulli gaussian gaussian categorical"
    assert [own["likelihood"] for own in schema.values()] == guesses.split()
    assert data.items["pixels"].dtype == np.uint8 and schema["word"]["classes"] == [
        "0",
        "1000",
        "2000",
    ]
    assert list(collection.facts["label"][:2]) == ["0", "1"] and list(
        collection.facts["group"][:2]
    ) == ["01", "NA"]


def test_a_table_and_split_archives_give_the_rows_of_one_archive(tmp_path):
    given = arrays()
    given["voice"][30:] = np.nan
    np.savez(tmp_path / "all.npz", **given, present_voice=np.arange(ROWS) < 30)
    np.savez(tmp_path / "1.npz", **{name: x[:30] for name, x in given.items()})
    np.savez(tmp_path / "2.npz", face=given["face"][30:])
    table = pd.DataFrame(
        np.hstack(list(given.values())),
        columns=["Face 1", "Face 2", "Face 3", "voice_f0", "voice_naq"],
    )
    table.assign(age=30).to_csv(tmp_path / "t.csv", sep=";", decimal=",", encoding="utf-16")
    expected = read(tmp_path / "all.npz")[2]
    others = [read(tmp_path / "1.npz", tmp_path / "2.npz"), read(tmp_path / "t.csv")]
    for _, _, data, problems in [*others, read(table, entries=["face", "voice=*f0+*naq"])]:
        assert not problems and (data.index == expected.index).all()
        for name, items in expected.items.items():
            np.testing.assert_allclose(data.items[name], items)
    assert others[1][0].notes == ["Not used from t.csv: age."]
    table.loc[3, "voice_naq"] = np.nan
    assert read(table)[3][3].startswith("`voice_naq` is empty")


def test_a_group_is_one_however_it_is_spelt(tmp_path):
    np.savez(tmp_path / "a.npz", **arrays(), speaker=["Anna", "anna", "ben", "BEN"] * 10)
    groups = paired_sources.for_training([tmp_path / "a.npz"], []).facts["group"]
    assert pd.factorize(groups)[0].tolist() == [0, 0, 1, 1] * 10


def test_scaling_keeps_small_changes_on_a_large_offset_and_empties_constant_columns():
    values = np.stack([1.7e9 + np.arange(ROWS), np.full(ROWS, 0.1)], axis=1)
    collection = paired_sources.from_arrays("x", {"a": values}, [])
    data, _ = modalities.encode(modalities.schema(collection, {}), collection)
    scaled = scaling.apply(scaling.fit([Modality("a", "gaussian", 2)], data), data).items["a"]
    np.testing.assert_allclose(np.diff(scaled[:, 0]), 1 / np.arange(ROWS).std(), rtol=1e-4)
    assert not scaled[:, 1].any()


def test_recordings_give_any_kind_of_features_as_a_modality(tmp_path):
    tiny_whisper.write(folder := tmp_path / "encoder")
    for name in "ab":
        invented.sound(tmp_path / f"{name}.wav", 0.5)
    (tmp_path / "m.csv").write_text("file,au1,au2\na.wav,1,2\n,3,4\nb.wav,5,6\n")
    _, schema, data, problems = read(
        tmp_path / "m.csv", entries=["au", "mfcc", f"whisper:{folder}"]
    )
    assert not problems and data.present.sum(1).tolist() == [3, 1, 3]
    rows = sources.inputs(tmp_path / "b.wav")
    (piece,) = next(extraction.groups(rows, kinds.get("mfcc"), extraction.for_models()))
    np.testing.assert_allclose(
        data.items["mfcc"][1], [*piece.data.mean(0), *piece.data.std(0)], atol=1e-3
    )
    shape = tiny_whisper.SMALL
    assert schema["whisper"]["shape"] == [(shape["encoder_layers"] + 1) * shape["d_model"]]
    again = paired_sources.for_model([tmp_path / "b.wav", tmp_path / "no.wav"], schema)
    np.testing.assert_allclose(again.values["whisper"][0], data.items["whisper"][1], atol=1e-4)
    assert list(again.problems) == [1] and "au" not in again.values
    with pytest.raises(InputError, match="other weights"):
        paired_sources.for_model(tmp_path / "b.wav", {"w": schema["whisper"] | {"version": "x"}})
