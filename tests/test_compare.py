import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import accuracy_score, balanced_accuracy_score

import jaffect
from jaffect import InputError, metrics, storage
from jaffect.data import tables

NAMES = np.array(["anger", "happiness", "sadness"])
SPEAKERS, LABELS = np.repeat(np.arange(12), 60), np.tile([0, 0, 0, 1, 1, 2], 120)


def answers(gain):
    """Speakers differ a lot, and the same rows are hard for every system."""
    rng = np.random.default_rng(0)
    right = rng.uniform(size=len(LABELS)) < rng.uniform(0.3, 0.9, 12)[SPEAKERS] + gain
    return np.where(right, LABELS, (LABELS + 1) % 3)


def write_run(folder, gain=0.0, names=NAMES, change=lambda table: table, protocol="5-fold"):
    columns = {"file": [f"{i}.wav" for i in range(len(LABELS))], "speaker": SPEAKERS, "fold": 0}
    table = pd.DataFrame(columns).assign(label=names[LABELS], predicted=names[answers(gain)])
    tables.write(folder / "predictions.csv", change(table))
    storage.write_json(folder / "metrics.json", {"protocol": protocol, "labels": names.tolist()})
    storage.write_json(folder / "config.json", {})
    return folder


def test_differences_agree_with_scikit_learn_and_a_paired_t_interval():
    predicted = np.array([answers(0), answers(0.05)])
    scores = metrics.paired(LABELS, predicted, SPEAKERS)
    for i, score in enumerate((balanced_accuracy_score, accuracy_score)):
        first, second = (score(LABELS, own) for own in predicted)
        assert scores[1, [i, i + 2], 0] == pytest.approx([second, second - first])
    by_speaker = (predicted == LABELS).reshape(2, 12, -1).mean(axis=2)
    expected = stats.ttest_rel(by_speaker[1], by_speaker[0]).confidence_interval()
    assert scores[1, 3, 1:] == pytest.approx(expected, abs=0.004)
    assert scores[1, 3, 1] > 0  # Pairing sees a gain that the separate intervals hide.
    assert scores[1, 1, 1] < scores[0, 1, 2]


def test_rows_pair_whatever_their_order_and_spelling(tmp_path):
    spelt = np.array(["ang", "Happy", "sad"])
    runs = [write_run(tmp_path / "a"), write_run(tmp_path / "b", 0, spelt, lambda t: t[::-1])]
    comparison = jaffect.compare(runs)
    assert (comparison.table.filter(like="difference").iloc[1] == 0).all()
    assert "720 recordings" in str(comparison)
    assert "resample 12 speakers" in str(comparison)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda t: t.assign(session=t["speaker"] // 3, speaker=""), "resample 4 sessions"),
        (lambda t: t.assign(speaker="")[:30], "resample 30 rows"),
        (lambda t: t.assign(speaker="NA"), "With one speaker there is no interval"),
    ],
)
def test_the_unit_is_the_best_that_the_data_has(tmp_path, change, words):
    text = str(jaffect.compare([write_run(tmp_path / n, change=change) for n in "ab"]))
    assert words in text
    assert "nan" not in text.replace(str(tmp_path), "")


def test_unlike_protocols_and_folds_are_pointed_out(tmp_path):
    first = write_run(tmp_path / "a")
    assert "b: by row" in str(
        jaffect.compare([first, write_run(tmp_path / "b", protocol="by row")])
    )
    refolded = write_run(tmp_path / "c", change=lambda table: table.assign(fold=SPEAKERS))
    assert "folds differ" in str(jaffect.compare([first, refolded]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t[1:], r"different recordings \(720 and 719; only one has 0.wav"),
        (lambda t: t.assign(label="fear"), "only on the same labels"),
        (lambda t: t.drop(columns="predicted"), "damaged, or is not a classifier's run"),
        (lambda t: t[:0], "no rows"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        jaffect.compare([write_run(tmp_path / "a"), write_run(tmp_path / "b", change=change)])


def test_wrong_usage_is_refused(tmp_path):
    run = write_run(tmp_path / "a")
    with pytest.raises(InputError, match="two or more"):
        jaffect.compare(run)
    with pytest.raises(InputError, match="not the work directory of a finished"):
        jaffect.compare([run, tmp_path])
    for output, message in [("t.pdf", r"named with \.txt"), ("a/predictions.csv", "part of a run")]:
        with pytest.raises(InputError, match=message):
            jaffect.compare([run, run]).save(tmp_path / output)


def test_names_stay_text_in_every_format(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1", r"[a]_50%&\input{x}"]
    write_run(tmp_path / names[0], 0.05)
    write_run(tmp_path / names[1])
    comparison = jaffect.compare(names)
    table = pd.read_csv(io.StringIO(comparison.render("csv")))
    assert table["run"].tolist() == ["'=1+1", names[1]]
    difference = table["unweighted_difference"][1]
    assert difference == pytest.approx(table["unweighted_accuracy"].diff()[1], abs=1e-5)

    assert command("compare", *names, "--output=table.tex").returncode == 0
    row = (tmp_path / "table.tex").read_text().splitlines()[-3].split(" & ")
    assert row[0] == r"{[}a{]}\_50\%\&\textbackslash{}input\{x\}"
    assert row[3].startswith(f"$-${-100 * difference:.1f} (")
