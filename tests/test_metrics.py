import json

import numpy as np
import pytest
from sklearn import metrics as reference

from jaffect import metrics


@pytest.mark.parametrize("seed", range(3))
def test_scores_equal_scikit_learn_s(seed):
    rng = np.random.default_rng(seed)
    labels, guesses = rng.choice(3, 200, p=[0.7, 0.2, 0.1]), rng.integers(3, size=200)
    predicted, groups = (
        np.where(rng.random(200) < 0.5, labels, guesses),
        rng.choice(list("pqrs"), 200),
    )
    found = metrics.summarise(labels, predicted, groups, ["a", "b", "c", "absent"])
    expected = reference.balanced_accuracy_score(labels, predicted)
    assert found["unweighted_accuracy"] == pytest.approx(expected)
    assert found["weighted_accuracy"] == pytest.approx(reference.accuracy_score(labels, predicted))
    recalls = [own["accuracy"] for own in found["per_class"].values()]
    assert recalls == pytest.approx(
        [*reference.recall_score(labels, predicted, average=None), None]
    )
    assert (
        found["confusion"]
        == reference.confusion_matrix(labels, predicted, labels=range(4)).tolist()
    )
    assert found["per_group"]["q"]["weighted_accuracy"] == np.mean(
        (labels == predicted)[groups == "q"]
    )
    json.dumps(found, allow_nan=False)


def test_intervals_cover_the_truth_when_speakers_differ():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(300):
        right = rng.binomial(50, rng.beta(7, 3, size=10))
        low, high = metrics.bootstrap(right, lambda totals: totals / 500, draws=1000)
        covered += low <= 0.7 <= high
    assert 0.92 <= covered / 300 <= 0.98


def test_one_speaker_has_no_interval():
    found = metrics.summarise(np.array([0, 1]), np.array([0, 0]), np.array(["a", "a"]), ["x", "y"])
    assert found["unweighted_accuracy"] == 0.5
    assert found["unweighted_accuracy_interval"] is None
