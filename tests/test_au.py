"""`au_cnn` from data to predictions, on drawn faces."""

import json
from pathlib import Path

import drawn_faces as drawn
import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import jaffect
from jaffect import InputError
from jaffect.data import face_sets, sources
from jaffect.data.splits import Fold
from jaffect.tasks import settings
from jaffect.tasks.au import folds, subjects, training

TINY = {
    "faces.side": 20,
    "network.filters": (6, 4),
    "network.kernel": 3,
    "network.hidden": 12,
    "split.protocol": "kfold",
    "split.folds": 3,
    "train.steps": 60,
    "train.batch_size": 16,
    "train.learning_rate": 0.01,
    "augment.shift": 1.0,
}
SCORES = ["score_AU1", "score_AU12"]


def archive(path, **options):
    np.savez(path, **drawn.corpus(**options))
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    arrays, path = drawn.corpus(8), tmp_path_factory.mktemp("au") / "faces.npz"
    arrays["intensity"][5, 0] = 9
    arrays["images"][7] = 0
    np.savez(path, **arrays, domain=arrays["subject"] // 4, domain_names=["<lab>", "home"])
    return path


@pytest.fixture(scope="module")
def run(data):
    return jaffect.train("au_cnn", data, data.with_name("run"), overrides=TINY)


@pytest.fixture(scope="module")
def model(run):
    return jaffect.load(run.workdir)


def test_both_networks_learn_and_the_metrics_are_those_of_the_table(run):
    table, found = pd.read_csv(run.workdir / "predictions.csv"), run.metrics
    assert found["subject_mean"]["2afc"] > 0.95 and found["single_photo"]["2afc"] > 0.95
    assert table["file"].tolist() == [f"faces.npz[{i}]" for i in range(96)]
    assert table["status"][7].startswith("no face") and table.loc[7, SCORES].isna().all()
    assert "1 rows have no score (no face: 1)" in str(run)
    assert table["label"][:4].tolist() == ["neutral", "AU1", "AU12", "AU1+AU12"]
    assert found["test"]["per_unit"]["AU1"]["rows"] == 95 and np.isnan(table["AU1"][5])
    for kind, column in (("test", "score_AU12"), ("single_photo", "single_AU12")):
        right = np.mean((table[column] > 0.5) == table["AU12"])
        assert found[kind]["per_unit"]["AU12"]["accuracy"] == pytest.approx(right)


def test_no_subject_is_in_two_parts_and_each_is_tested_once(run):
    made = json.loads((run.workdir / "splits.json").read_text())
    everyone = list("01234567")
    assert all(sorted(f["train"] + f["validation"] + f["test"]) == everyone for f in made)
    assert sorted(name for fold in made for name in fold["test"]) == everyone


def test_the_report_has_the_cross_domain_table_and_its_pictures(run):
    crossed = run.metrics["cross_domain"]
    assert [(c["trained_on"], c["tested_on"]) for c in crossed] == [
        ("<lab>", "home"),
        ("home", "<lab>"),
    ]
    assert all(c["single_photo"]["rows"] == 48 and c["single_photo"]["2afc"] > 0.9 for c in crossed)
    page = run.report.read_text()
    assert page.count("<img") == 4 and "&lt;lab&gt;" in page and "<lab>" not in page


def _trainer(data, overrides=None):
    config = settings.resolve("au_cnn", overrides=TINY | (overrides or {}))
    coded = face_sets.coded([data], face_sets.Cropping(**config.faces), 0)
    people = subjects.Subjects.of(coded.faces, subjects.people(coded.faces), 2, 3.0)
    return training.Trainer(config, people, coded.labels), folds.make(coded, config).folds


def test_a_fold_learns_nothing_from_its_test_rows(data, tmp_path):
    trainer, (fold, other, _) = _trainer(data)
    arrays = dict(np.load(data))
    arrays["images"][fold.test] = 255 - arrays["images"][fold.test]
    arrays["intensity"][fold.test] = arrays["intensity"][fold.test] == 0
    np.savez(tmp_path / "changed.npz", **arrays)
    first, second = (
        own.fit("cnn", {"a": fold, "b": other}, [subjects.CENTRED])
        for own in (trainer, _trainer(tmp_path / "changed.npz")[0])
    )

    def same(name):
        weights = (fits[name][subjects.CENTRED].recogniser.weights for fits in (first, second))
        return jax.tree.all(jax.tree.map(lambda a, b: np.allclose(a, b, atol=1e-4), *weights))

    assert same("a") and not same("b")


def test_the_search_chooses_by_validation_and_retrains_to_that_step(data):
    search = {"learning_rate": (1e-6, 0.03), "kernel": (3, 15), "pool": (2,), "trials": 2}
    search |= {"momentum": (0.9,), "weight_decay": (5e-4,)}
    overrides = {f"search.{name}": value for name, value in search.items()}
    overrides |= {"head": "sigmoid", "train.validate_every": 20, "train.patience": 1}
    trainer, (fold, *_) = _trainer(data, overrides | {"train.optimizer": "sgd"})
    final = Fold(fold.test | True, fold.test & False, fold.test & False)
    fits = trainer.fit("cnn", {"a": fold, "final": final}, [subjects.SINGLE])
    own, last = (pair[subjects.SINGLE] for pair in fits.values())
    assert own.member.settings == last.member.settings
    assert (own.member.settings["learning_rate"], own.member.settings["kernel"]) == (0.03, 3)
    assert own.member.settings["steps"] == own.validations[np.nanargmin(own.validations[:, 1]), 0]
    assert own.member.train[fold.validation & trainer.subjects.faces.found].all()
    rows = np.flatnonzero(fold.test & trainer.subjects.faces.found)
    scores = own.recogniser.scores(trainer.subjects, rows)
    assert roc_auc_score(trainer.labels[rows, 1], scores[:, 1]) > 0.9


def test_a_single_photo_is_right_and_does_not_depend_on_its_company(model):
    truth = [(brows, smile) for brows in (0, 1) for smile in (0, 1)]
    crops = [drawn.face(*own, person=50, side=24) for own in truth]
    table = model.predict(crops)
    assert table["predicted"].tolist() == ["neutral", "AU12", "AU1", "AU1+AU12"]
    assert set(table["normalised_by"]) == {"single_photo"}
    np.testing.assert_allclose(model.predict(crops[3])[SCORES], table[SCORES][3:], atol=1e-5)


def test_a_subject_s_mean_needs_enough_pictures_that_differ(model, tmp_path):
    arrays = drawn.corpus(3, first=60)
    arrays["images"][12:24] = arrays["images"][15]
    arrays["subject"][-2:] = 99
    np.savez(tmp_path / "a.npz", **arrays)
    table = model.predict(tmp_path / "a.npz")
    used = table.groupby("subject")["normalised_by"].first()
    assert used.tolist() == ["subject_mean", "single_photo", "subject_mean", "single_photo"]
    assert table["predicted"][:4].tolist() == ["neutral", "AU1", "AU12", "AU1+AU12"]
    assert set(table["predicted"][12:24]) == {"AU1+AU12"}
    alone = model.predict(tmp_path / "a.npz", subject_mean=False)
    assert set(alone["normalised_by"]) == {"single_photo"}


def test_the_command_scores_a_folder_with_a_video_and_a_bad_file(run, command, tmp_path):
    pytest.importorskip("cv2")
    frames = [drawn.photo((drawn.face(0, i % 2, 70), 30, 30)) for i in range(10)]
    drawn.video(tmp_path / "clip.avi", frames)
    frames[1].save(tmp_path / "=photo.png")
    (tmp_path / "z.jpg").write_bytes(b"")
    done = command(
        "predict", f"--model={run.workdir}", "--output=o.csv", "--subject-mean", ".", cwd=tmp_path
    )
    assert done.returncode == 1 and "z.jpg: unreadable" in done.stderr
    table = pd.read_csv(tmp_path / "o.csv")
    assert table["file"].tolist() == ["'=photo.png", *["clip.avi"] * 10, "z.jpg"]
    assert table["normalised_by"][:11].tolist() == ["single_photo", *["subject_mean"] * 10]
    assert table["frame"][1:11].tolist() == list(range(10))
    assert table["score_AU12"][2:11:2].min() > table["score_AU12"][1:11:2].max() + 0.3
    assert table["width"][:11].between(115, 140).all() and table.loc[11, SCORES].isna().all()


def test_embed_gives_a_vector_for_each_face(model, tmp_path):
    model.embed([drawn.face(side=24), tmp_path / "gone.png"], output=tmp_path / "e.npz")
    embedding = np.load(tmp_path / "e.npz")["embedding"]
    assert embedding.shape == (2, 12) and embedding[0].std() > 0 and np.isnan(embedding[1]).all()


def test_evaluation_scores_the_shared_units_and_refuses_training_data(model, data, tmp_path):
    arrays = drawn.corpus(2, 4, first=80)
    np.savez(tmp_path / "other.npz", **arrays | {"aus": np.array([2, 12])})
    result = model.evaluate(tmp_path / "other.npz", tmp_path / "scored")
    assert list(result.metrics["test"]["per_unit"]) == ["AU12"] and "not AU1, AU2" in str(result)
    assert result.metrics["test"]["2afc"] == 1
    with pytest.raises(InputError, match="trained on 95 of these 96"):
        model.evaluate(data, tmp_path / "again")


def test_a_run_is_not_repeated_or_overwritten(run, data, tmp_path):
    assert jaffect.train("au_cnn", data, run.workdir, overrides=TINY).metrics == run.metrics
    with pytest.raises(InputError, match="different run"):
        jaffect.train("au_cnn", archive(tmp_path / "a.npz"), run.workdir, overrides=TINY)


@pytest.mark.parametrize(
    ("overrides", "drop", "message"),
    [
        ({"network.kernel": 9}, "", "leave nothing of 20 pixels"),
        ({"qda.shrinkage": 0}, "", "qda.shrinkage must be"),
        ({"split.protocol": "column"}, "", "one of several `fold`s"),
        ({}, "subject", "no `subject` column"),
    ],
)
def test_what_cannot_work_is_refused_before_training(tmp_path, overrides, drop, message):
    np.savez(tmp_path / "a.npz", **{k: v for k, v in drawn.corpus(3, 4).items() if k != drop})
    with pytest.raises(InputError, match=message):
        jaffect.train("au_cnn", tmp_path / "a.npz", tmp_path / "run", overrides=TINY | overrides)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("protocol", "tests"), [("subject", list("0123")), ("column", ["02", "13"])]
)
def test_the_other_protocols_test_the_right_subjects(tmp_path, protocol, tests):
    arrays = drawn.corpus(4, 4)
    np.savez(tmp_path / "a.npz", **arrays, fold=arrays["subject"] % 2)
    coded = face_sets.coded(sources.paths(tmp_path / "a.npz"), face_sets.Cropping(20, 64), 0)
    made = folds.make(coded, settings.resolve("au_cnn", overrides={"split.protocol": protocol}))
    assert ["".join(fold["test"]) for fold in made.as_json()] == tests


@pytest.mark.slow
def test_real_smiles_are_found_in_unseen_people(real_data, tmp_path):
    overrides = {"network.filters": (16, 6), "train.steps": 100}
    found = jaffect.train(
        "au_cnn", real_data / "london_faces", tmp_path, quick=True, overrides=overrides
    ).metrics
    assert found["test"]["rows"] == 204
    assert found["single_photo"]["2afc"] > 0.8 and found["subject_mean"]["2afc"] > 0.93


def test_a_model_saved_in_format_1_still_gives_its_scores():
    folder = Path(__file__).parent / "models/au_cnn-format-1"
    table, expected = (
        jaffect.load(folder).predict(folder / "faces.npz"),
        pd.read_csv(folder / "scores.csv"),
    )
    assert table["normalised_by"].tolist() == expected["normalised_by"].tolist()
    np.testing.assert_allclose(table[SCORES], expected[SCORES], atol=1e-4)
