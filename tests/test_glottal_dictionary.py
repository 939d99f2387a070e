"""ISTA and Algorithm 1."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import glottal_peers as peers
from jaffect import glottal
from jaffect.dsp import synthesis
from jaffect.glottal import dictionary, learning, signals

solve_all = jax.jit(jax.vmap(glottal.ista, (0, None)))


def voices(seed, count, seconds=0.3):
    rng, names = np.random.default_rng(seed), np.resize(list(synthesis.PHONATIONS), count)
    return [synthesis.random_vowel(rng, name, seconds).speech for name in names]


@given(st.integers(0, 1000), st.floats(0, 5, width=32))
def test_ista_agrees_with_the_closed_form(seed, sparsity):
    targets = np.random.default_rng(seed).normal(size=(4, 30)).astype(np.float32)
    wanted = np.sign(targets) * np.maximum(np.abs(targets) - sparsity / 2, 0)
    np.testing.assert_allclose(solve_all(targets, sparsity), wanted, atol=1e-6)


def test_ista_meets_the_optimality_conditions_under_another_operator():
    rng = np.random.default_rng(0)
    matrix, target = np.eye(20) + rng.normal(0, 0.1, (20, 20)), rng.normal(size=20).astype("f")
    w = np.asarray(
        glottal.ista(target, 1.0, lambda w: w @ matrix.T, np.linalg.norm(matrix, 2) ** 2)
    )
    slope = 2 * matrix.T @ (target - matrix @ w)
    assert 0 < np.count_nonzero(w) < 20
    np.testing.assert_allclose(slope[w != 0], np.sign(w[w != 0]), atol=1e-3)
    assert (np.abs(slope[w == 0]) <= 1).all()


@pytest.mark.parametrize(("raw", "sparsity"), [(False, 4.0), (True, 0.05)])
def test_streamed_training_is_algorithm_1(raw, sparsity):
    samples, grams, _ = dictionary.examples(voices(0, 24), 8, raw)
    used = np.stack([np.ones(len(samples), bool), np.arange(len(samples)) % 3 > 0])[: 1 + raw]
    atoms = np.stack([learning.first_atoms(samples, own, (4, 8), "frames", 0) for own in used])
    fits = learning.fit(
        samples, grams, used, atoms, sparsity=sparsity, iterations=3, batch_size=256
    )
    for fit, own, start in zip(fits, used, atoms[:, 0].astype(float), strict=True):
        wanted, objectives = peers.literal_algorithm(samples[own].astype(float), start, sparsity, 4)
        np.testing.assert_allclose(fit.objectives, objectives[:3], rtol=1e-3)
        np.testing.assert_allclose(fit.atoms, wanted, atol=0.02)
        assert fit.usage.sum() == own.sum()
        if not raw:
            vectorised = peers.vectorised_algorithm(samples, grams, start, sparsity, 4)
            np.testing.assert_allclose(vectorised, wanted, atol=0.02)


def test_the_default_model_descends_uses_every_atom_and_follows_iaif():
    samples, grams, _ = dictionary.examples(voices(1, 600), 20, raw=False)
    used = np.ones((1, len(samples)), bool)
    atoms = learning.first_atoms(samples, used[0], (512, 20), "frames", 0)
    atoms[0, 1] = 3  # No frame will choose this, so it must be started afresh.
    [fit] = learning.fit(
        samples, grams, used, atoms[None], sparsity=16, iterations=30, tolerance=1e-3
    )
    assert 3 < len(fit.objectives) < 30
    assert (np.diff(fit.objectives) < 0).all()
    assert fit.usage.all()

    unseen, learnt = np.stack(voices(2, 60)), dictionary.Dictionary(fit.atoms, 16)
    ours = signals.apply(lambda clips: dictionary.inverse_filter(clips, learnt), unseen, 16_000)
    pairs = zip(ours.derivative, glottal.iaif(unseen, 16_000).derivative, strict=True)
    assert np.mean([np.corrcoef(a, b)[0, 1] for a, b in pairs]) > 0.9
