import numpy as np
import pytest
from scipy import special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss

from jaffect import metrics
from jaffect.errors import InputError
from jaffect.models import discriminant


def blobs(rows, layers, width, classes=3, apart=0.3):
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    centres = apart * rng.normal(size=(classes, layers, width))
    noise = rng.normal(size=(rows, layers, width))
    return (centres[labels] + noise) * rng.uniform(1, 50, width) + 100, labels


def fit(features, labels, classes=3, strengths=(0.1, 1.0, 10.0)):
    held_out = [np.arange(len(labels)) % 4 == part for part in range(4)]
    return discriminant.fit(
        features, labels, classes, strengths, held_out, np.ones(len(labels), bool)
    )


def probabilities(head, features):
    return special.softmax(features.reshape(len(features), -1) @ head.kernel + head.bias, axis=1)


class Shrunk:
    def fit(self, x):
        self.covariance_ = np.cov(x.T, bias=True) + 0.5 * np.eye(x.shape[1])


@pytest.mark.parametrize("rows", [20, 200])  # Fewer than the features, and more.
def test_the_head_is_the_sum_of_scikit_learns_discriminants(rows):
    features, labels = blobs(rows + 30, 2, 40)
    labels[:4] = 0  # Unequal classes.
    head, votes = fit(features[:rows], labels[:rows], strengths=[0.5]), 0
    for x in features.swapaxes(0, 1):
        x = (x - x[:rows].mean(0)) / x[:rows].std(0)
        model = LinearDiscriminantAnalysis(
            "lsqr", priors=[1 / 3] * 3, covariance_estimator=Shrunk()
        )
        votes += model.fit(x[:rows], labels[:rows]).decision_function(x[rows:])
    expected = special.softmax(votes / head.temperature, axis=1)
    np.testing.assert_allclose(probabilities(head, features[rows:]), expected, atol=1e-5)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(20_000, 4))
    labels = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert discriminant.calibrate(7 * logits, labels)[0] == pytest.approx(7, rel=0.03)


def test_probabilities_are_calibrated_on_new_rows():
    features, labels = blobs(5_400, 2, 20, apart=0.25)
    features = np.concatenate([features] * 3, axis=1)  # Layers that repeat each other overcount.
    scores = probabilities(fit(features[:400], labels[:400]), features[400:])
    found = metrics.calibration(labels[400:], scores)
    assert 0.6 < np.mean(scores.argmax(1) == labels[400:]) < 0.95
    assert found["expected_error"] < 0.04
    assert found["log_loss"] == pytest.approx(log_loss(labels[400:], scores))


def test_calibration_error_by_hand():
    scores = np.array([[0.95, 0.05], [1.0, 0.0], [0.35, 0.65], [0.35, 0.65]])
    found = metrics.calibration(np.array([0, 0, 1, 0]), scores)
    assert found["expected_error"] == pytest.approx((0.025 + 0.15) / 2)
    assert [(b["from"], b["rows"], b["accuracy"]) for b in found["bins"]] == [
        (0.6, 2, 0.5),
        (0.9, 2, 1.0),
    ]


def test_constant_features_and_absent_classes_are_harmless():
    features, labels = blobs(24, 1, 30, apart=3)
    features[..., 0] = 7
    scores = probabilities(fit(features, labels, classes=4), features)
    assert (scores.argmax(1) == labels).all()
    assert (scores[:, 3] == 0).all()
    assert scores.max() < 0.9999  # Two dozen right answers do not prove certainty.


def test_classes_that_never_cross_a_fold_are_refused():
    with pytest.raises(InputError, match="both sides"):
        fit(*blobs(40, 1, 5, classes=4), classes=4)
