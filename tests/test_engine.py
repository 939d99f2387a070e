import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaffect import InputError, engine
from jaffect.engine.devices import Layout
from jaffect.models.noise import Noise

ROWS = 10
TRUE = np.array([1.0, -2.0, 0.5], np.float32)
ONE_DEVICE = Layout(3, 1, False, 1)


def batches(first, members=(0, 1, 2)):
    for step in itertools.count(first):
        rng = np.random.default_rng(step)
        x = rng.normal(size=(ROWS, 2 if step % 7 < 5 else 3, 3)).astype(np.float32)
        weight = (np.arange(ROWS) % 3 != np.array(members)[:, None]).astype(np.float32)
        yield {"x": x, "y": x.mean(axis=1) @ TRUE, "weight": weight}


def loss(params, carry, batch, constants, key):
    x = batch["x"].mean(axis=1) + constants["noise"] * Noise(key, batch["row"]).normal("x", 3)
    error = x @ params["w"] - batch["y"]
    summed = jnp.sum(batch["weight"] * (error + 0.1 * carry) ** 2)
    return summed, batch["weight"].sum(), jax.lax.stop_gradient(error)


def optimizer(constants):
    return optax.sgd(constants["rate"], 0.5)


def train(members=(0, 1, 2), rates=(0.1, 0.2, 0.3), noise=0.1, layout=None, workdir=None, **stage):
    constants = {"seed": np.arange(3), "rate": np.float32(rates), "noise": np.full(3, noise, "f")}
    constants = engine.select(constants, members)
    state = engine.initial_state(
        lambda key, _: {"w": jax.random.normal(key, (3,))}, optimizer, constants
    )
    step = engine.gradient_step(loss, optimizer)
    usual = engine.Stage("fit", step, lambda first: batches(first, members), 30, steps_per_call=4)
    carry = np.zeros((len(members), ROWS), np.float32)
    stage = dataclasses.replace(usual, **stage)
    return engine.run(stage, state, constants, carry=carry, layout=layout, workdir=workdir)


@pytest.fixture(scope="module")
def reference():
    return train(layout=ONE_DEVICE)


def test_steps_equal_momentum_sgd_written_out():
    outcome = train(members=[1], noise=0.0)
    w, velocity, carry = np.array(jax.random.normal(jax.random.key(1), (3,))), 0, 0
    for step, batch in enumerate(itertools.islice(batches(0, [1]), 30)):
        x, weight = batch["x"].mean(axis=1), batch["weight"][0] / batch["weight"].sum()
        error = x @ w - batch["y"]
        residual, carry = error + 0.1 * carry, error
        assert outcome.losses[step, 0] == pytest.approx(weight @ residual**2, abs=1e-5)
        velocity = 0.5 * velocity + 2 * (weight * residual) @ x
        w = w - 0.2 * velocity
    np.testing.assert_allclose(outcome.state.params["w"][0], w, atol=1e-5)
    np.testing.assert_allclose(w, TRUE, atol=0.05)


@pytest.mark.parametrize(
    ("devices", "spread", "chunk"),
    [(2, False, 1), (4, False, 1), (4, False, 2), (2, True, 1), (2, True, 2), (1, True, 3)],
)
def test_layout_does_not_change_the_result(reference, devices, spread, chunk):
    if devices > jax.local_device_count():
        pytest.skip(f"needs {devices} devices")
    outcome = train(layout=Layout(3, devices, spread, chunk))
    np.testing.assert_allclose(outcome.losses, reference.losses, atol=1e-5)
    np.testing.assert_allclose(outcome.state.params["w"], reference.state.params["w"], atol=1e-5)


def test_a_member_alone_equals_itself_among_others(reference):
    alone = train(members=[2]).state.params["w"][0]
    np.testing.assert_allclose(alone, reference.state.params["w"][2], atol=1e-5)


def test_a_batch_prepared_on_the_devices_equals_one_prepared_on_the_host():
    def prepare(batch, step):
        return batch | {"y": batch["y"] + 0.01 * step * batch["row"]}

    def ready(first):
        return (prepare(b | {"row": np.arange(ROWS)}, i) for i, b in enumerate(batches(first)))

    shared = Layout(3, jax.local_device_count(), False, 1)
    ours, theirs = train(prepare=prepare, layout=shared), train(batches=ready)
    np.testing.assert_allclose(ours.losses, theirs.losses, atol=1e-4)


def test_an_interrupted_run_resumes_exactly_on_other_devices(reference, tmp_path):
    starts = []

    def failing(first):
        yield from itertools.islice(batches(first), 17)
        raise KeyboardInterrupt

    def counted(first):
        starts.append(first)
        return batches(first)

    most = Layout(3, jax.local_device_count(), False, 1)
    with pytest.raises(KeyboardInterrupt):
        train(batches=failing, workdir=tmp_path, checkpoint_seconds=0, layout=most)
    for _ in range(2):
        outcome = train(batches=counted, workdir=tmp_path)
        np.testing.assert_allclose(outcome.losses, reference.losses, atol=1e-5)
        np.testing.assert_allclose(
            outcome.state.params["w"], reference.state.params["w"], atol=1e-5
        )
    assert starts == [14]
    assert [path.name for path in (tmp_path / "checkpoints/fit").iterdir()] == ["30"]

    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    logs = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert logs.Tensors("fit_loss/member_2")[-1].step == 30

    for file in (tmp_path / "checkpoints").rglob("*.ocdbt"):
        file.write_bytes(b"damage")
    with pytest.raises(InputError, match="damaged"):
        train(workdir=tmp_path)


def test_a_diverging_member_stops_alone_and_says_when(reference, caplog):
    outcome = train(rates=(0.1, 1e9, 0.3))
    step = outcome.diverged_at[1]
    assert step == np.argmin(np.isfinite(outcome.losses[:, 1])) > 0
    assert f"member_1 stopped at step {step}" in caplog.text
    assert outcome.diverged_at[[0, 2]].tolist() == [-1, -1]
    np.testing.assert_allclose(outcome.losses[:, ::2], reference.losses[:, ::2], atol=1e-5)


def test_each_member_stops_early_and_keeps_its_best_state():
    scores, seen = iter([[3, 3, 1], [2, 1, 2], [1, 2, 2], [0, 2, 0], [1, 0, 0], [1, 0, 0]]), []

    def validate(state):
        seen.append(state.params["w"])
        return np.array(next(scores), float)

    outcome = train(validate=validate, validate_every=5, patience=2)
    assert outcome.kept_at.tolist() == [20, 10, 5]
    assert np.isfinite(outcome.losses).sum(axis=0).tolist() == [30, 20, 15]
    np.testing.assert_array_equal(outcome.state.params["w"], [seen[3][0], seen[1][1], seen[0][2]])


def test_the_step_is_traced_once_for_each_shape():
    shapes, step = [], engine.gradient_step(loss, optimizer)

    def traced(state, carry, batch, constants, key):
        shapes.append(batch["x"].shape[1])
        return step(state, carry, batch, constants, key)

    train(step=traced, validate_every=9)
    assert shapes == [2, 3]


def test_random_search_draws_distinct_points_of_the_grid():
    ranges = {"a": (1, 2, 3), "b": (0.1, 0.2)}
    points = engine.random_search(ranges, 100, seed=0)
    assert sorted((p["a"], p["b"]) for p in points) == list(itertools.product(*ranges.values()))
    assert len(engine.random_search(ranges, 4, seed=0)) == 4


def test_map_rows_splits_every_leaf_when_nothing_is_shared():
    a, b = np.arange(7.0), np.ones((7, 2))
    found = engine.map_rows(lambda _, batch: batch["a"] + batch["b"].sum(1))(None, {"a": a, "b": b})
    np.testing.assert_array_equal(found, a + 2)


def test_bfloat16_reaches_the_step_alone_and_still_learns(reference):
    seen, usual = [], engine.gradient_step(loss, optimizer)

    def step(*arguments):
        seen.append(str(jax.make_jaxpr(jnp.dot)(np.eye(2), np.eye(2))))
        return usual(*arguments)

    with engine.precision("bfloat16"):
        rounded = train(layout=ONE_DEVICE, step=step).state.params["w"]
        assert "BF16" not in str(jax.make_jaxpr(jnp.dot)(np.eye(2), np.eye(2)))
    assert "BF16_BF16_F32" in seen[0]
    assert rounded.dtype == np.float32
    np.testing.assert_allclose(rounded, reference.state.params["w"], atol=0.03)


@pytest.mark.gpu
def test_the_loop_moves_nothing_to_the_host_unasked():
    with jax.transfer_guard_device_to_host("disallow"):
        with pytest.raises(Exception, match="Disallowed"):  # On a CPU nothing is ever moved.
            np.asarray(jnp.ones(3) + 1)
        assert np.isfinite(train().losses).all()
