import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_whisper

import jaffect
from jaffect.data import ratings, sources, synthetic, vectors
from jaffect.errors import InputError
from jaffect.metrics import regression
from jaffect.tasks import settings
from jaffect.tasks.avd import corpus, training

TINY = {"widths": (16,), "dropout": 0.1, "grid.step": 0.5, "train.least_steps": 96}
TINY |= {"train.validations": 2}
NAMES = ["arousal", "valence", "dominance"]
PREDICTED = [f"predicted_{name}" for name in NAMES]
FEATURES = ["F0 mean", "loud", "flux", "flat"]


def invented(seed=0, rows=144):
    """Ratings from 1 to 7 that follow three features. A fourth feature is constant."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, (rows, 3))
    table = pd.DataFrame(x * [50, 1, 1e-4] + [200, 0, 0], columns=FEATURES[:3]).assign(flat=0.1)
    table[NAMES] = 4 + 2.5 * x @ [[0.2, 1, 0], [0.8, 0, 0.5], [0, 0, 0.5]]
    speakers = [f"{seed}{i % 6}" for i in range(rows)]
    return table.assign(file=[f"wav/{seed}_{i}.wav" for i in range(rows)], speaker=speakers)


def prepared(*given, **overrides):
    config = settings.resolve("avd_mtl", overrides=overrides)
    return corpus.prepare(config, sources.paths(given))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    table = invented()
    table.loc[:20, "valence"], table.loc[5, NAMES] = np.nan, np.nan
    overrides = TINY | {"scale": "1,7", "split.protocol": "kfold", "split.folds": 2}
    return jaffect.train("avd_mtl", table, tmp_path_factory.mktemp("run"), overrides=overrides)


def test_it_learns_and_scores_every_rated_row_once(run):
    table = pd.read_csv(run.workdir / "predictions.csv")
    assert list(table.file) == list(invented().file.drop(5))
    whole = regression.concordance(table[PREDICTED].to_numpy(), table[NAMES].to_numpy())
    assert [run.metrics["test"][name]["concordance"] for name in NAMES] == pytest.approx(whole)
    assert whole.min() > 0.9 and run.metrics["test"]["valence"]["rows"] == 123
    assert [own["model"] for own in run.metrics["systems"]] == ["STL", "MTL-1", "MTL-2"]
    assert "1 rows have no rating" in str(run) and run.report.read_text().count("<img") == 4
    for fold in json.loads((run.workdir / "splits.json").read_text()):
        assert len({*fold["train"], *fold["validation"], *fold["test"]}) == 6


def test_each_attributes_point_is_the_best_on_validation(run):
    grid = pd.read_csv(run.workdir / "grid.csv")
    assert len(grid) == 2 * 2 * 6
    for fold, choices in enumerate(run.metrics["folds"]):
        for name, choice in choices.items():
            best = grid.loc[grid[grid.fold == fold][f"validation_{name}"].idxmax()]
            assert choice["loss_weights"] == {other: best[f"weight_{other}"] for other in NAMES}


def test_predict_finds_columns_by_name_and_names_bad_cells(run, tmp_path):
    model, table = jaffect.load(run.workdir), invented(1, 20)
    clean = model.predict(table)[PREDICTED].to_numpy(copy=True)
    assert np.abs(clean - table[NAMES].to_numpy()).mean() < 0.4
    np.testing.assert_allclose(model.predict(table[FEATURES].to_numpy())[PREDICTED], clean, 1e-6)
    table.loc[2, "loud"], table.loc[3, "flux"] = np.inf, np.nan
    table.iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    found = model.predict(tmp_path / "t.csv")
    assert "row 4: `loud` is 'inf'" in found.status[2] and "row 5: `flux`" in found.status[3]
    clean[2:4] = np.nan
    np.testing.assert_allclose(found[PREDICTED], clean, 1e-5)
    assert model.embed(tmp_path / "t.csv")["embedding"].shape == (20, 3 * 16)
    with pytest.raises(InputError, match=r"lacks 1 of the model's 4 .*F0 mean.*others: pitch"):
        model.predict(table.rename(columns={"F0 mean": "pitch"}))
    with pytest.raises(InputError, match="not on sound"):
        model.predict("clip.wav")


def test_evaluate_maps_scales_and_refuses_training_rows(run, tmp_path):
    model, table = jaffect.load(run.workdir), invented(1, 60)
    same = model.evaluate(table, tmp_path / "same").metrics["test"]
    table[NAMES] = (table[NAMES] - 4) / 3
    with pytest.raises(InputError, match=r"row 0: arousal is .* outside the model's scale"):
        model.evaluate(table, tmp_path / "unstated")
    other = model.evaluate(table.assign(scale_min=-1, scale_max=1), tmp_path / "other")
    for name, own in other.metrics["test"].items():
        assert own["concordance"] == pytest.approx(same[name]["concordance"], abs=1e-5)
        assert own["rmse"] == pytest.approx(same[name]["rmse"] / 3, abs=1e-5)
    with pytest.raises(InputError, match="was trained on"):
        model.evaluate(invented(), tmp_path / "seen")


def test_groups_of_members_resume_and_test_rows_teach_nothing(tmp_path, monkeypatch):
    home, away = invented().drop(columns="dominance"), invented(1).drop(columns="dominance")
    overrides = TINY | {"split.protocol": "corpus", "models": "MTL-1", "grid.step": 1 / 3}
    whole = jaffect.train("avd_mtl", [home, away], tmp_path / "whole", overrides=overrides)
    assert whole.metrics["attributes"] == NAMES[:2] and "across" in whole.metrics["protocol"]
    expected = pd.read_csv(tmp_path / "whole" / "predictions.csv")[PREDICTED[:2]]
    np.testing.assert_allclose(
        jaffect.load(whole.workdir).predict(away).iloc[:, 2:], expected, 1e-5
    )

    stages, original = [], training.Trainer.run

    def interrupted(self, name, *rest):
        stages.append(name[-6:])
        if len(stages) == 2:
            raise KeyboardInterrupt
        return original(self, name, *rest)

    monkeypatch.setattr(training, "_MOST_PARAMETERS", 800)
    monkeypatch.setattr(training.Trainer, "run", interrupted)
    away[NAMES[:2]] *= -2
    with pytest.raises(KeyboardInterrupt):
        jaffect.train("avd_mtl", [home, away], tmp_path / "parts", overrides=overrides)
    jaffect.train("avd_mtl", [home, away], tmp_path / "parts", overrides=overrides)
    assert stages == ["1_of_2", "2_of_2", "2_of_2"]
    found = pd.read_csv(tmp_path / "parts" / "predictions.csv")[PREDICTED[:2]]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def _smile_rows(table, separator):
    names = table.file.str.removeprefix("wav/").str.removesuffix(".wav")
    rows = zip(names, table[FEATURES].to_numpy(), strict=True)
    lines = [separator.join([f"'{name}'", "0.0", *map("{:e}".format, row)]) for name, row in rows]
    return lines[::-1] + lines[:3]  # In another order, and appended to by a second run.


def _smile_csv(table, path):
    lines = [";".join(["name", "frameTime", *FEATURES]), *_smile_rows(table, ";")]
    (path := path.with_suffix(".csv")).write_text("\n".join(lines))
    return [table.drop(columns=FEATURES), path]


def _arff(table, path):
    header = [f"@attribute '{name}' numeric" for name in ["frameTime", *FEATURES, "class"]]
    lines = ["@relation x", "@attribute name string", *header, "", "@data", ""]
    lines += [f"{row},?" for row in _smile_rows(table, ",")]
    (path := path.with_suffix(".arff")).write_text("\r\n".join(lines))
    return [path, table.drop(columns=FEATURES)]


def _npz(table, path):
    named = {name: np.array(list(table[name])) for name in [*NAMES, "speaker"]}
    np.savez(path, features=table[FEATURES], columns=FEATURES, **named)
    return [path.with_suffix(".npz")]


def _spreadsheet(table, path):
    table = table.rename(columns={"arousal": "EmoAct"}).assign(valence_std=0.5, Gender=1)
    table.to_csv(path.with_suffix(".csv"), sep=";", decimal=",")
    return [path.with_suffix(".csv")]


@pytest.mark.parametrize("write", [_smile_csv, _arff, _npz, _spreadsheet])
def test_every_form_gives_the_same_rows(tmp_path, write):
    table = invented()
    data, _ = prepared(*write(table, tmp_path / "features"))
    assert data.preprocessing["columns"] == FEATURES
    np.testing.assert_allclose(data.features, table[FEATURES], 1e-6)
    np.testing.assert_allclose(data.ratings, table[NAMES])
    assert [row.speaker for row in data.rows] == list(table.speaker)


@pytest.mark.parametrize(
    "column, value, overrides, message",
    [
        ("loud", np.nan, {}, "row 9: `loud` is empty or NaN"),
        ("flux", -np.inf, {}, "row 9: `flux` is '-inf'"),
        ("valence", 7.5, {"scale": "1,7"}, "row 9: valence is 7.5, outside the scale 1 to 7"),
        ("valence", -999, {}, "row 9: valence is -999, far from the other"),
        ("speaker", "", {}, "row 9: .* no speaker"),
        ("loud", 0, {"scale": "7,1"}, "lowest and highest"),
        ("loud", 0, {"features": "mfcc"}, "a row for each frame"),
    ],
)
def test_bad_data_is_named(tmp_path, column, value, overrides, message):
    table = invented()
    table.loc[7, column] = value
    table.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match=message):
        prepared(tmp_path / "t.csv", **overrides)


def test_features_and_ratings_that_do_not_pair_are_named(tmp_path):
    table = invented()
    path, rated = _arff(table, tmp_path / "f")
    with pytest.raises(InputError, match="no column or array named arousal"):
        prepared(path)
    with pytest.raises(InputError, match=r"row 3: it is not in f\.arff"):
        prepared(path, rated.replace("wav/0_3.wav", "wav/other.wav"))
    with pytest.raises(InputError, match="row 0: another file has its name"):
        prepared(path, rated.replace("wav/0_3.wav", "elsewhere/0_0.wav"))
    path.write_text(path.read_text() + "\n'0_1',0,1,2,3,4,?")
    with pytest.raises(InputError, match="give 0_1 different features"):
        prepared(path, rated)
    path.write_text(path.read_text()[:-6])
    with pytest.raises(InputError, match="line 159: 4 cells for 7"):
        prepared(path, rated)


@pytest.fixture(scope="module")
def spoken(tmp_path_factory):
    path = synthetic.write_corpus(tmp_path_factory.mktemp("spoken"), speakers=4, takes=3)
    table = pd.read_csv(path)
    pitch = {label: manner.pitch_semitones for label, manner in synthetic.MANNERS.items()}
    table.assign(arousal=table.label.map(pitch), age=30, rate=16_000).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("kind, count", [("auto", 959), ("IS13", 6373), ("whisper", None)])
def test_from_sound_to_predictions(spoken, tmp_path, kind, count):
    if kind == "IS13":
        pytest.importorskip("opensmile")
    table, path = pd.read_csv(spoken), spoken.with_name(f"{kind}.csv")
    if kind == "whisper":
        tiny_whisper.write(folder := spoken.with_name("encoder"))
        kind, shape = f"whisper:{folder}", tiny_whisper.SMALL
        count = (shape["encoder_layers"] + 1) * shape["d_model"]
    tested = table.speaker == table.speaker[0]
    table.assign(split=np.where(tested, "test", "train")).to_csv(path, index=False)
    result = jaffect.train("avd_mtl", path, tmp_path, overrides=TINY | {"features": kind})
    model, held_out = jaffect.load(tmp_path), pd.read_csv(tmp_path / "predictions.csv")
    assert len(model.columns) == count and result.metrics["test"]["arousal"]["concordance"] > 0.6
    clips = [spoken.parent / file for file in held_out.file]
    found = model.predict([*clips, np.zeros(8000)], sample_rate=16_000)
    np.testing.assert_allclose(found.predicted_arousal[:-1], held_out.predicted_arousal, atol=1e-3)
    assert found.status.iloc[-1].startswith("silent") and np.isnan(found.iloc[-1, -1])
    if kind == "auto":
        assert model.predict(clips[0], window=0.4).start[:2].tolist() == [0, 0.4]


def test_ser_mlp_takes_a_summary(spoken, tmp_path):
    overrides = {
        "features": "functionals",
        "train.epochs": 30,
        "encoder_layers": 1,
        "split.folds": 2,
    }
    result = jaffect.train("ser_mlp", spoken, tmp_path, quick=True, overrides=overrides)
    assert result.metrics["test"]["unweighted_accuracy"] > 0.55
    found = jaffect.load(tmp_path).predict(spoken)
    assert np.mean(found.predicted == pd.read_csv(spoken).label) > 0.9


def test_a_model_of_format_1_gives_the_same_ratings():
    folder = Path(__file__).with_name("models") / "avd_mtl-format-1"
    expected = pd.read_csv(folder / "ratings.csv")
    found = jaffect.load(folder).predict(expected)
    np.testing.assert_allclose(found[PREDICTED], expected[PREDICTED], atol=1e-4)


def test_quechua_collao(real_data):
    (source,) = ratings.read([real_data / "quechua_collao"], None, [])
    valence, arousal, dominance = np.load(real_data / "quechua_collao/sets/y_train.npy")[0]
    assert source.ratings[0].tolist() == [arousal, valence, dominance] and source.scale == (1, 5)
    assert (len(source.rows), len(vectors.feature_columns(source.table))) == (12_420, 46)
