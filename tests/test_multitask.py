import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import multitask as benchmark
from jaffect import engine
from jaffect.engine.devices import Layout
from jaffect.metrics import regression
from jaffect.models import multitask
from jaffect.models.noise import Noise
from jaffect.tasks.avd import scoring

INPUTS, ROWS, WIDTH, STEPS = 5, 18, 8, 6


def lin(x, y):
    """The slides' formula."""
    spread = x.var() + y.var() + (x.mean() - y.mean()) ** 2
    return 2 * stats.pearsonr(x, y)[0] * x.std() * y.std() / spread


@given(st.integers(0, 2**31), st.floats(-100, 100), st.floats(0.01, 100))
def test_concordance_is_lins_and_a_gap_is_as_if_deleted(seed, offset, gain):
    rng = np.random.default_rng(seed)
    target = rng.normal(offset, gain, (30, 2))
    predicted = target + rng.normal(gain, gain, target.shape)
    target[:7, 1] = np.nan
    expected = [lin(predicted[:, 0], target[:, 0]), lin(predicted[7:, 1], target[7:, 1])]
    np.testing.assert_allclose(regression.concordance(predicted, target), expected, atol=1e-6)


def test_concordance_of_known_cases():
    x = np.arange(4.0)[:, None]
    cases = np.hstack([x, 3 - x, x + 1, 0 * x + 1.5])
    assert regression.concordance(cases, x) == pytest.approx([1, -1, 2.5 / 3.5, 0])


@pytest.mark.parametrize("attributes, step, count", [(3, 0.1, 66), (3, 0.25, 15), (2, 0.1, 11)])
def test_the_grid(attributes, step, count):
    points = multitask.weight_grid(attributes, step)
    assert len(np.unique(points, axis=0)) == len(points) == count
    np.testing.assert_array_equal(points[:attributes], np.eye(attributes))
    np.testing.assert_allclose(points.sum(axis=1), 1)


def parameters(network):
    """Random throughout, as the output layer is not at first."""
    like = jax.eval_shape(network.init, jax.random.key(0), np.zeros((1, INPUTS), "f"))["params"]
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype("f"), like)


def trained(network, kind, points, ratings, layout=None):
    own, descent = benchmark.constants(INPUTS, points), optax.sgd(0.05, 0.9)
    features, weight = benchmark.batch(INPUTS, ROWS)[0], np.ones((len(points), ROWS), "f")
    batch = {"features": features, "ratings": ratings, "weight": weight}
    step = engine.gradient_step(multitask.weighted_loss(network, kind), lambda _: descent)
    params = parameters(network)
    state = engine.stack([engine.TrainState(params, descent.init(params))] * len(points))
    stage = engine.Stage("", step, lambda _: itertools.repeat(batch), STEPS)
    return engine.run(stage, state, own, layout=layout)


@pytest.mark.parametrize("kind", multitask.LOSSES)
def test_the_corners_of_the_grid_are_single_task_training(kind):
    """Against a network with one output that never sees the other ratings, written out here."""
    network = multitask.MultiTask(3, WIDTH, True, 0.5)
    features, ratings = benchmark.batch(INPUTS, ROWS)
    grid = trained(network, kind, multitask.weight_grid(3, 0.5), ratings).state.params

    @jax.jit
    @jax.grad
    def gradient(params, target, step):
        x, noise = features, Noise(jax.random.fold_in(jax.random.key(0), step), jnp.arange(ROWS))
        for name in ("first", "second"):
            x = jnp.maximum(x @ params[name]["kernel"] + params[name]["bias"], 0)
            x = 2 * noise.drop(name, x, 0.5)
        y = x @ params["kernel"] + params["bias"]
        spread = y.var() + target.var() + (y.mean() - target.mean()) ** 2
        agreement = 2 * jnp.cov(y, target, bias=True)[0, 1] / spread
        return jnp.mean((y - target) ** 2) if kind == "mse" else 1 - agreement

    def one_output(params, k):
        return params | {"kernel": params["kernel"][k], "bias": params["bias"][k]}

    for k in range(3):
        single = one_output(parameters(network), k)
        velocity = jax.tree.map(np.zeros_like, single)
        for step in range(STEPS):
            slope = jax.device_get(gradient(single, ratings[:, k], step))
            velocity = jax.tree.map(lambda v, g: 0.9 * v + g, velocity, slope)
            single = jax.tree.map(lambda p, v: p - 0.05 * v, single, velocity)
        corner = one_output(engine.select(grid, k), k)
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), corner, single)


def test_the_concordance_loss_is_the_whole_batchs_on_any_devices():
    network, points = multitask.MultiTask(3, WIDTH, False), np.array([[0.5, 0.3, 0.2]])
    features, ratings = benchmark.batch(INPUTS, ROWS)
    ratings[:6, 0], ratings[:, 2] = np.nan, np.nan
    one, several = (
        trained(network, "concordance", points, ratings, Layout(1, devices, False, 1))
        for devices in (1, jax.local_device_count())
    )
    predicted = network.apply({"params": parameters(network)}, features)[0]
    expected = points[0, :2] @ (1 - regression.concordance(predicted, ratings)[:2])
    assert one.losses[0, 0] == pytest.approx(expected, abs=1e-5)
    np.testing.assert_allclose(several.losses, one.losses, atol=1e-5)
    assert one.losses[-1, 0] < one.losses[0, 0]


@pytest.mark.parametrize("shared", [True, False])
def test_the_pytorch_twin_computes_the_same(shared):
    torch = pytest.importorskip("torch")
    from benchmarks import multitask_twins

    network, points = multitask.MultiTask(3, WIDTH, shared), np.array([[0.5, 0.3, 0.2]])
    features, ratings = benchmark.batch(INPUTS, ROWS)
    twin, losses = multitask_twins.MultiTask(INPUTS, WIDTH, shared, points[0]), []
    twin.adopt(parameters(network))
    descent = torch.optim.SGD(twin.parameters(), lr=0.05, momentum=0.9)
    for _ in range(STEPS):
        descent.zero_grad()
        (loss := twin.loss(torch.from_numpy(features), torch.from_numpy(ratings))).backward()
        descent.step()
        losses.append(loss.item())
    np.testing.assert_allclose(trained(network, "mse", points, ratings).losses[:, 0], losses, 1e-4)


def test_paired_intervals_cancel_what_systems_share():
    rng, groups = np.random.default_rng(0), np.arange(12).repeat(30)
    ratings = rng.normal(size=(360, 1))
    error = rng.normal(size=(360, 1)) * rng.uniform(0.1, 2, 12)[groups, None]
    predicted = np.stack([ratings + error, ratings + 0.9 * error])
    worse, better = (
        own["a"] for own in scoring.measure(predicted, ratings, groups, "a", (None, 0))
    )
    assert better["interval"][0] < worse["concordance"] < better["concordance"]
    assert 0 < better["difference_interval"][0] < better["difference"]
    assert better["difference"] == pytest.approx(better["concordance"] - worse["concordance"])
