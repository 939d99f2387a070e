"""The action unit CNN, its losses, QDA and the scores, against independent references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, special
from sklearn import metrics
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

from benchmarks import action_units as benchmark
from jaffect.metrics import detection
from jaffect.models import action_units, faces, qda
from jaffect.models.noise import Noise


def _close(found, expected, tolerance=1e-4):
    for own, other in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert np.abs(other).max() > 0
        np.testing.assert_allclose(own, other, atol=tolerance * np.abs(other).max())


def _params(cnn, side):
    """Random weights and biases."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(cnn.init, jax.random.key(0), jnp.zeros((1, side, side)))["params"]

    def drawn(leaf):
        scale = np.prod(leaf.shape[:-1]) ** -0.5 if leaf.ndim > 1 else 0.1
        return rng.normal(0, scale, leaf.shape).astype(np.float32)

    return jax.tree.map(drawn, shapes)


@pytest.mark.parametrize(("side", "kernel", "pool", "rows"), [(21, 3, 2, 35), (31, 4, 3, 3)])
def test_the_cpu_form_has_the_outputs_and_gradients_of_plain_convolutions(side, kernel, pool, rows):
    images = np.random.default_rng(1).standard_normal((rows, side, side), np.float32)
    forms = [action_units.ActionUnitCNN(3, (5, 4), kernel, pool, 6, on) for on in ("cpu", "gpu")]

    def results(cnn):
        def loss(params):
            logits, shared = cnn.apply({"params": params}, images)
            return jnp.sum(jnp.sin(logits)), shared

        return jax.jit(jax.value_and_grad(loss, has_aux=True))(_params(forms[1], side))

    _close(*map(results, forms))


def test_the_default_network_has_the_thesis_s_100_000_weights():
    params = _params(action_units.Network(12).cnn, 48)
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == 101_743


def test_the_pytorch_twin_has_the_same_loss_gradients_and_scores():
    torch = pytest.importorskip("torch")
    from benchmarks.action_units_twin import ActionUnitCNN

    network, (images, labels) = action_units.Network(benchmark.UNITS), benchmark.batch(12)
    params, noise = _params(network.cnn, 48), Noise(jax.random.key(0), jnp.arange(12))
    ours, gradients = jax.jit(
        jax.value_and_grad(lambda p: network.training_losses(p, images, labels, noise, 0).mean())
    )(params)
    twin, expected = (ActionUnitCNN(benchmark.UNITS, dropout=0) for _ in range(2))
    twin.adopt(params)
    expected.adopt(gradients)
    (theirs := twin.loss(*map(torch.from_numpy, (images, labels)))).backward()
    assert not labels.any(axis=1).all()  # The neutral label is used.
    _close(ours, theirs.item())
    _close(
        [p.detach().numpy() for p in expected.parameters()],
        [p.grad.numpy() for p in twin.parameters()],
    )
    crops, head = benchmark.crops(5), jax.tree.map(torch.from_numpy, benchmark.head())
    scores = twin.scores(torch.from_numpy(crops), head).detach().numpy()
    _close(benchmark.scorer(params, crops)(), scores, 1e-3)


def test_the_softmax_loss_is_equation_3_1_with_a_neutral_label():
    logits = np.log([[1.0, 2.0, 3.0, 4.0]] * 2)
    losses = action_units.softmax_loss(logits, jnp.array([[1, 0, 1], [0, 0, 0]]))
    np.testing.assert_allclose(losses, -np.log([0.1 * 0.3, 0.4]), rtol=1e-5)


@pytest.mark.parametrize(("loss", "outputs"), [("softmax_loss", 4), ("sigmoid_loss", 3)])
def test_masking_a_unit_equals_deleting_it(loss, outputs):
    loss, logits = getattr(action_units, loss), np.random.default_rng(0).normal(size=(3, outputs))
    logits, labels = jnp.array(logits), jnp.array([[-1, 1, 0], [-1, 0, 0], [-1, -1, -1]])
    np.testing.assert_allclose(loss(logits, labels), loss(logits[:, 1:], labels[:, 1:]), 1e-6)
    gradient = jax.grad(lambda x: loss(x, labels).sum())(logits)
    assert not gradient[:, 0].any() and not gradient[2].any() and gradient[:2, 1:].all()


@pytest.mark.parametrize("shrinkage", [0.0, 0.3])
def test_qda_equals_scikit_learn_s(shrinkage):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(9000, 6)) @ rng.normal(size=(6, 6)) + 5
    features /= features.var(axis=0).mean() ** 0.5
    labels = (features[:, :2] ** 2 + rng.normal(size=(9000, 2)) > features[:, :2].mean(0) ** 2) * 1
    labels[::7, 1] = -1
    found = qda.log_odds(qda.fit(features, labels, shrinkage), features[:200])
    for own, truth in zip(found.T, labels.T, strict=True):
        reference = QuadraticDiscriminantAnalysis(reg_param=shrinkage)
        reference.fit(features[truth >= 0], truth[truth >= 0])
        np.testing.assert_allclose(own, reference.decision_function(features[:200]), atol=1e-8)


def test_qda_with_full_pooling_is_linear():
    rng = np.random.default_rng(0)
    features, labels = rng.normal(size=(50, 3)), rng.integers(2, size=(50, 1))
    line = np.outer([0, 1, 2], [1, -2, 3])
    curvature = [
        np.diff(qda.log_odds(qda.fit(features, labels, 0.1, p), line)[:, 0], 2) for p in (1, 0)
    ]
    assert abs(curvature[0]) < 1e-9 < 0.1 < abs(curvature[1])


@given(st.integers(1, 30), st.integers(0, 8), st.sampled_from([0.0, 0.8]), st.integers(0, 99))
def test_qda_stays_finite_with_rare_units_and_dead_features(rows, live, pooling, seed):
    features = np.random.default_rng(seed).normal(size=(rows, 8)).astype(np.float32) * 1e3
    features[:, live:] = 0
    labels = np.stack([np.zeros(rows), np.ones(rows), -np.ones(rows), np.arange(rows) == 0], 1)
    odds = qda.log_odds(qda.fit(features, labels, 1e-6, pooling), np.r_[features, features + 9])
    assert np.isfinite(odds).all()
    assert (odds[:, 0] < 0).all() and (odds[:, 1] > 0).all() and np.allclose(odds[:, 2], 0)


@given(st.integers(0, 999))
def test_the_scores_equal_scikit_learn_s(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice([-1, 0, 1], (80, 2), p=[0.1, 0.5, 0.4])
    scores = special.expit(labels + rng.normal(size=labels.shape)).round(1)  # With ties.
    found = detection.summarise(labels, scores, np.zeros(80), ["a", "b"])
    for own, truth, score in zip(found["per_unit"].values(), labels.T, scores.T, strict=True):
        truth, score = truth[truth >= 0], score[truth >= 0]
        assert own["2afc"] == pytest.approx(metrics.roc_auc_score(truth, score))
        assert own["f1"] == pytest.approx(metrics.f1_score(truth, score > 0.5))
        assert own["accuracy"] == pytest.approx(metrics.accuracy_score(truth, score > 0.5))
    assert found["f1"] == pytest.approx(np.mean([own["f1"] for own in found["per_unit"].values()]))


def test_a_row_with_no_score_is_a_guess_and_a_constant_unit_is_not_in_the_means():
    labels = np.array([[1, 0], [1, 0], [0, 0], [0, 0]])
    scores = np.array([[0.9, 0], [np.nan, np.nan], [0.2, 0], [0.1, 0]])
    found = detection.summarise(labels, scores, np.arange(4), ["a", "b"])
    assert (found["2afc"], found["accuracy"]) == (0.75, 0.75)
    assert found["per_unit"]["b"]["2afc"] is None and found["per_unit"]["b"]["accuracy"] == 1


def test_the_2afc_interval_matches_a_bootstrap_that_ranks_anew():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 10)
    labels = rng.integers(2, size=600)
    scores = special.expit(labels * rng.normal(1, 1, 60)[groups] + rng.normal(size=600))
    found = detection.summarise(labels[:, None], scores[:, None], groups, ["a"])["2afc_interval"]
    draws = (np.arange(600).reshape(60, 10)[rng.integers(60, size=60)].ravel() for _ in range(300))
    exact = [metrics.roc_auc_score(labels[rows], scores[rows]) for rows in draws]
    np.testing.assert_allclose(found, np.quantile(exact, [0.025, 0.975]), atol=0.012)


def test_phi_is_pearson_s_correlation_where_both_units_are_coded():
    labels = np.random.default_rng(0).integers(-1, 2, (60, 2))
    both = labels[(labels >= 0).all(axis=1)]
    np.testing.assert_allclose(detection.phi(labels), np.corrcoef(both.T))


def test_contrast_undoes_a_change_of_lighting():
    crop = np.random.default_rng(0).uniform(60, 200, (1, 48, 48))
    lit = crop * np.linspace(0.3, 0.5, 48) + 40
    plain, other = (faces.contrast(x.astype(np.uint8), 3.0) for x in (crop, lit))
    assert np.abs(plain - other).mean() < 0.1 * np.abs(plain).mean()
    np.testing.assert_allclose(faces.contrast(crop, 0), crop / 255, 1e-6)


def test_augmentation_mirrors_half_and_moves_each_row_its_own_way():
    spot = ndimage.gaussian_filter(np.outer(*np.eye(24)[[10, 6]]), 1).astype(np.float32)
    images, noise = np.tile(spot, (200, 1, 1)), Noise(jax.random.key(0), jnp.arange(200))
    moved = np.array(jax.jit(lambda x: faces.augment(x, noise, True, 2.0, 0.0))(images))
    y, x = np.array([ndimage.center_of_mass(image) for image in moved]).T
    assert 0.4 < np.mean(x > 12) < 0.6
    for shift in (y - 10, np.minimum(x, 23 - x) - 6):
        assert 1.8 < np.abs(shift).max() < 2.01 and abs(shift.mean()) < 0.3
    still = jax.jit(lambda x: faces.augment(x, noise, False, 0.0, 0.0))(images)
    np.testing.assert_allclose(still, images, atol=1e-7)
