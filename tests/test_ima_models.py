"""IMA's losses, pairing and scores, against references that share no code with them."""

import collections
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial, special, stats
from sklearn import metrics as reference

from benchmarks import ima as benchmark
from jaffect import engine
from jaffect.data.paired import Paired, Shuffled
from jaffect.engine.devices import Layout
from jaffect.metrics import noise_finding, retrieval
from jaffect.models import agreement, ima, ima_objectives, importance, multimodal_vae
from jaffect.models.noise import Noise

MODALITIES = (
    ima.Modality("a", "bernoulli", 5, (4,)),
    ima.Modality("b", "gaussian", 3, (4,)),
    ima.Modality("c", "categorical", 6),
)


def equation_5_4(u, z, y):
    """The loss and its gradient with respect to y, in float64."""
    u, z, w = u.astype(float), z.astype(float), 1 - y.astype(float)
    outer = np.einsum("im,in->imn", z - w @ z / w.sum(), u - w @ u / w.sum())
    covariance = np.tensordot(w, outer, 1) / w.sum()
    return np.sum(covariance**2), -2 * np.sum(covariance * (outer - covariance), (1, 2)) / w.sum()


@pytest.mark.parametrize(("rows", "devices"), [(5000, 1), (5000, 4), (37, 4)])
def test_cross_covariance_loss_and_gradient_equal_a_float64_reference(rows, devices):
    if jax.local_device_count() < devices:
        pytest.skip("needs four devices")
    rng = np.random.default_rng(0)
    u = 30 + rng.standard_normal((rows, 6), np.float32)  # An offset ruins raw moments.
    z = (u + rng.standard_normal((rows, 6), np.float32)) / 2
    y = np.sort(rng.uniform(size=rows)).astype(np.float32)  # So the devices' shares differ.

    def loss(params, batch, constants, noise, total):
        rejection = (1 - params[batch["row"]]) * batch["weight"]
        return importance.cross_covariance_loss(batch["u"], batch["z"], rejection, total)

    rate, constants = 100.0, {"seed": np.zeros(1, np.int32)}
    step = ima_objectives.Objective(None, loss).step(lambda _: optax.sgd(rate))
    batch = {"u": u, "z": z, "weight": np.ones((1, rows), np.float32)}
    state = engine.initial_state(lambda *_: jnp.array(y), lambda _: optax.sgd(rate), constants)
    stage = engine.Stage("loss", step, lambda _: iter([batch]), 1, steps_per_call=1)
    outcome = engine.run(stage, state, constants, layout=Layout(1, devices, False, 1))
    value, gradient = equation_5_4(u, z, y)
    assert outcome.losses[0, 0] == pytest.approx(value, rel=1e-5)
    found = (y - outcome.state.params[0]) / rate
    np.testing.assert_allclose(found, gradient, atol=1e-4 * np.abs(gradient).max())


def test_the_reference_gradient_is_the_loss_s_slope():
    rng = np.random.default_rng(0)
    u, z, y = rng.normal(size=(9, 2)), rng.normal(size=(9, 3)), rng.uniform(size=9)
    slopes = [
        (equation_5_4(u, z, y + e)[0] - equation_5_4(u, z, y - e)[0]) / 2e-6
        for e in 1e-6 * np.eye(9)
    ]
    np.testing.assert_allclose(equation_5_4(u, z, y)[1], slopes, atol=1e-7)


def test_losses_equal_scipy_s():
    rng = np.random.default_rng(0)
    output, bits, classes = rng.normal(size=(7, 4)), rng.integers(2, size=(7, 4)), np.arange(7) % 4
    cases = {
        "bernoulli": (np.uint8(255 * bits), stats.bernoulli.logpmf(bits, special.expit(output))),
        "gaussian": (1.0 * bits, stats.norm.logpdf(bits, output) - stats.norm.logpdf(0)),
        "categorical": (classes, special.log_softmax(output, axis=1) * np.eye(4)[classes]),
    }
    for name, (x, expected) in cases.items():
        np.testing.assert_allclose(ima.reconstruction_loss(name, output, x), -expected.sum(1), 1e-5)
    assert importance.prior_loss(0.3, 0.9) == pytest.approx(stats.entropy([0.3, 0.7], [0.9, 0.1]))
    assert np.isfinite(importance.prior_loss(jnp.array([0.0, 1.0]), 0.9)).all()


def test_experts_multiply_and_diverge_as_densities_do():
    x, dx = np.linspace(-12, 12, 20001, retstep=True)
    experts = [
        multimodal_vae.Gaussian(np.full((1, 1), m), np.full((1, 1), v))
        for m, v in [(1.0, -1.0), (-2.0, 0.5), (9.0, 0.0)]
    ]
    p, q = (stats.norm.pdf(x, e.mean[0], np.exp(e.log_variance[0] / 2)) for e in experts[:2])
    product = p * q * stats.norm.pdf(x)
    mean = np.average(x, weights=product)
    found = multimodal_vae.product_of_experts(experts, np.array([[1.0, 1.0, 0.0]]))
    expected = [mean, np.log(np.average((x - mean) ** 2, weights=product))]
    np.testing.assert_allclose(np.ravel(found), expected, rtol=1e-5)
    divergence = special.rel_entr(p, q).sum() * dx
    assert multimodal_vae.divergence(*experts[:2])[0] == pytest.approx(divergence, rel=1e-5)


@pytest.mark.parametrize("model", [ima.AlignedAutoencoder, *multimodal_vae.BASELINES.values()])
def test_what_fills_a_missing_modality_changes_no_loss(model):
    rng, objective = np.random.default_rng(0), ima_objectives.autoencoder(model(MODALITIES, 2))
    batch = {
        "input_0": rng.uniform(size=(6, 5)),
        "input_1": rng.normal(size=(6, 3)),
        "input_2": np.arange(6),
        "present": np.concatenate([1 - np.eye(3), np.ones((3, 3))]),
        "weight": np.ones(6),
        "row": np.arange(6),
    }
    names = ("global_weight", "alignment_weight", "reconstruction_weight", "latent_deviation")

    @jax.jit
    def loss(batch):
        params, noise = (
            objective.init(jax.random.key(0), batch),
            Noise(jax.random.key(1), batch["row"]),
        )
        return objective.loss(params, batch, dict.fromkeys(names, 1.0), noise, importance.here)

    def changed(row, j):
        return loss(
            batch
            | {f"input_{j}": batch[f"input_{j}"][np.where(np.arange(6) == row, 5, np.arange(6))]}
        )

    assert all(changed(j, j) == loss(batch) != changed(4, j) for j in range(3))


def test_fusion_is_a_weighted_mean():
    codes = np.array([[[1.0], [4.0]]] * 3)
    assert ima.fuse(codes, np.array([[0.1, 0.2], [0, 1e-9], [0, 0]])).ravel() == pytest.approx(
        [3, 4, 0]
    )


def test_the_critic_s_loss_is_least_at_the_density_ratio():
    """For k equally likely matching classes that least value is -(k - 1) / 2."""
    codes = np.sqrt(4) * np.eye(4)[np.arange(40) % 4][:, None].repeat(2, 1)
    losses = [agreement.critic_loss(scale * codes, np.ones((40, 2))) for scale in (0.9, 1, 1.1)]
    assert losses[1] == pytest.approx(-1.5) and np.argmin(losses) == 1


@pytest.mark.parametrize("classes", [0, 3])
def test_ranks_are_uniform_for_unrelated_inputs_and_low_for_related_ones(classes):
    rng = np.random.default_rng(0)
    own, other = rng.normal(size=(2, 2000, 4))
    if classes:  # Many ties.
        own, other = np.eye(4)[rng.integers(classes, size=(2, 2000))]
    unrelated, related = agreement.ranks(own, other, rng), agreement.ranks(own, own, rng)
    assert stats.kstest(unrelated, "uniform").statistic < 0.05 and related.mean() < 0.2
    assert np.exp(agreement.evidence(unrelated, related)).mean() == pytest.approx(1, abs=0.1)
    logits = np.linspace(-6, 6, 49)[:, None]
    best = [
        logits[importance.evidence_loss(logits, agreement.evidence(own, related)).mean(1).argmin()]
        for own in (unrelated, related)
    ]
    assert special.expit(best[0]) < 0.2 and special.expit(best[1]) > 0.9


@given(
    st.lists(st.integers(1, 9), min_size=1, max_size=8),
    st.integers(1, 40),
    st.integers(0, 3),
    st.booleans(),
)
def test_an_epoch_holds_every_pair_once(sizes, batch_size, epoch, expand):
    contexts = np.repeat(3 * np.arange(len(sizes)), sizes)
    rows = np.arange(len(contexts))
    data = Paired({"a": rows, "b": rows}, np.stack([rows, rows], 1), contexts if expand else None)
    batches, seen = Shuffled(data, np.ones((1, len(rows))), batch_size, 0), collections.Counter()
    for step in range(batches.steps_per_epoch):
        batch = batches(epoch * batches.steps_per_epoch + step)
        seen.update(
            map(tuple, np.stack([batch["input_0"], batch["input_1"]], 1)[batch["weight"][0] > 0])
        )
    wanted = contexts[:, None] == contexts if expand else np.eye(len(rows))
    assert seen == collections.Counter(map(tuple, np.argwhere(wanted)))


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_pairs_are_never_listed():
    rows = np.arange(100_000)
    data = Paired({"a": rows, "b": rows}, np.stack([rows, rows], 1), rows // 10_000)  # 1e9 pairs.
    assert peak_megabytes(lambda: Shuffled(data, np.ones((1, len(rows))), 512, 0)(10**6)) < 10


def test_partners_are_the_mean_of_all_that_a_row_is_paired_with():
    data = Paired({}, np.array([[0, 0], [-1, 1], [2, 2], [-1, 3]]), np.array([0, 0, 0, 1]))
    partners = data.partners(np.arange(8.0).reshape(4, 2, 1))[..., 0]
    np.testing.assert_array_equal(partners, [[3, 2], [3, 2], [3, 2], [7, np.nan]])


@given(st.sampled_from([2, 7, 33, 150, 700]), st.integers(1, 4), st.integers(0, 99))
def test_precision_equals_a_full_sort(rows, per_source, seed):
    rng, counts = np.random.default_rng(seed), (1, 3, 12)
    points, labels = 1000 + rng.normal(size=(rows, 8)), rng.integers(3, size=rows)
    sources = rng.permutation(rows) // per_source
    distances = spatial.distance.cdist(points, points)
    distances[sources[:, None] == sources] = np.inf
    hits, possible = labels[distances.argsort(1)] == labels[:, None], np.isfinite(distances).sum(1)
    expected = [np.where(possible >= k, hits[:, :k].mean(1), np.nan) for k in counts]
    found = retrieval.precision_at(points, labels, counts, sources)
    assert np.isclose(found, np.transpose(expected), equal_nan=True).mean() > 0.998  # Near ties.


def test_identical_points_score_by_chance_even_if_sorted_by_label():
    found = retrieval.precision_at(np.zeros((800, 2)), np.arange(800) // 200, (100,))
    assert found.mean() == pytest.approx(0.25, abs=0.02)


def test_retrieval_among_100000_rows_takes_bounded_memory(monkeypatch):
    monkeypatch.setattr("jaffect.processor.cores", lambda: 2)
    given = (*benchmark.points(100_000), (100,), None, np.arange(2000))  # 800 MB of distances.
    assert peak_megabytes(lambda: retrieval.precision_at(*given)) < 200


@given(st.integers(0, 99))
def test_noise_scores_equal_scikit_learn_s(seed):
    rng = np.random.default_rng(seed)
    noise, weights = np.arange(30) < rng.integers(1, 29), rng.uniform(size=30).round(1)
    found = noise_finding.summarise(weights, noise)
    expected = reference.precision_recall_fscore_support(noise, weights < 0.5, zero_division=0)
    assert [found[k] for k in ("precision", "recall", "f1")] == pytest.approx(
        [x[1] for x in expected[:3]]
    )
    assert found["mean_f1"] == pytest.approx(expected[2].mean())
    assert found["auc"] == pytest.approx(reference.roc_auc_score(noise, -weights))


def test_the_pytorch_twins_compute_the_same():
    torch = pytest.importorskip("torch")
    from benchmarks import ima_twins

    embed, params = benchmark.embedder()
    params[1] = jax.tree.map(lambda x: np.array(x) + 0.01, params[1])  # Its outputs start at zero.
    batch = benchmark.batch(24, 1, importance=True) | {"weight": np.ones(24), "row": np.arange(24)}
    twins = [ima_twins.Autoencoder().eval(), ima_twins.Importances(0.8).eval()]
    settings = [benchmark.AUTOENCODER, benchmark.IMPORTANCE]
    for k, (twin, first) in enumerate(zip(twins, ("encoder_1", "input_1"), strict=True)):
        constants = settings[k] | {"dropout": 0.0, "latent_deviation": 0.0, "prior": 0.8}
        noise = Noise(jax.random.key(0), batch["row"])

        def loss(params, k=k, constants=constants, noise=noise):
            return benchmark.objective(k).loss(params, batch, constants, noise, importance.here)

        value, grads = jax.jit(jax.value_and_grad(loss))(params[k])
        twin.adopt(params[k])
        theirs = twin.loss(*(torch.from_numpy(batch[name]) for name in twin.TAKES))
        theirs.backward()
        assert float(value) == pytest.approx(theirs.item(), rel=1e-4)
        np.testing.assert_allclose(
            grads[first]["layer_0"]["kernel"].T, twin[first].layers[0].weight.grad, atol=2e-5
        )
    joint = ima_twins.embed(*twins, *(torch.from_numpy(batch[name]) for name in twins[0].TAKES))
    np.testing.assert_allclose(jax.jit(embed)(params, batch), joint, atol=1e-5)
    points = benchmark.points(300)
    np.testing.assert_allclose(
        retrieval.precision_at(*points, (5, 20), None, np.arange(70)),
        ima_twins.precision_at(*points, (5, 20), 70),
        atol=1e-6,
    )
