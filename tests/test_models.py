import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import special, stats

from jaffect import models
from jaffect.models import augment, autoencoders, emotion, lstm, lstm_cell
from jaffect.models.noise import Noise, perturb

LENGTHS = np.array([9, 4, 1, 0, 7])
MASK = np.arange(9) < LENGTHS[:, None]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def textbook_lstm(x, kernel, bias):
    output = memory = np.zeros(len(bias) // 4)
    outputs = []
    for frame in x:
        i, f, g, o = np.split(np.concatenate([frame, output]) @ kernel + bias, 4)
        memory = special.expit(f) * memory + special.expit(i) * np.tanh(g)
        output = special.expit(o) * np.tanh(memory)
        outputs.append(output)
    return np.reshape(outputs, (len(x), len(output)))


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_blstm_equals_the_textbook_on_each_clip_alone(platform):
    model, x = models.BLSTM(6, layers=2, platform=platform), normal(5, 9, 3)
    params = jax.device_get(jax.jit(model.init)(jax.random.key(0), x, MASK)["params"])
    x[~MASK] = np.nan
    found = np.asarray(jax.jit(model.apply)({"params": params}, x, MASK))
    for clip, length in enumerate(LENGTHS):
        y = x[clip, :length]
        for k in range(2):
            kernel, bias = params[f"kernel_{k}"], params[f"bias_{k}"]
            back = textbook_lstm(y[::-1], kernel[1], bias[1])[::-1]
            y = np.hstack([textbook_lstm(y, kernel[0], bias[0]), back])
        np.testing.assert_allclose(found[clip, :length], y, atol=2e-6)
    assert not found[~MASK].any()


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_blstm_gradients_match_finite_differences(platform):
    model, x = models.BLSTM(4, layers=2, platform=platform), normal(5, 9, 3)
    params = jax.jit(model.init)(jax.random.key(0), x, MASK)
    function = jax.jit(lambda params, x: model.apply(params, x, MASK))
    check_grads(function, (params, x), 1, ["rev"], atol=1e-2, rtol=1e-2, eps=1e-3)


def test_cell_gradient_equals_autodiff():
    gates, (memory, d_output, d_memory) = list(normal(4, 20)), normal(3, 20, seed=1)
    back = jax.vjp(lambda z, m: lstm_cell.cell([jnp.tanh(g) for g in z], m), gates, memory)[1]
    found = lstm_cell.cell_gradient(np.tanh(gates), memory, d_output, d_memory)
    for ours, theirs in zip(found, back((d_output, d_memory)), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def recurrence_and_gradients(recurrence):
    def run(weights, driven):
        outputs, back = jax.vjp(recurrence, weights, driven)
        return outputs, *back(jnp.cos(outputs * 5))

    return jax.jit(jax.vmap(run))


@pytest.mark.gpu
@pytest.mark.parametrize(("size", "frames", "clips"), [(30, 200, 64), (32, 1, 1), (5, 33, 7)])
def test_gpu_kernel_equals_the_scan(size, frames, clips):
    inputs = 0.1 * normal(3, 2, size, 4 * size), normal(3, 2, frames, clips, 4 * size)
    found = recurrence_and_gradients(lstm._recurrence)(*inputs)
    expected = recurrence_and_gradients(lstm.scan_recurrence)(*inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.linalg.norm(ours - theirs) <= 1e-5 * np.linalg.norm(theirs)


def test_gpu_kernel_lowers_on_this_jax():
    from jaffect.models import lstm_kernel

    unchecked = [jax.export.DisabledSafetyCheck.custom_call("mosaic_gpu_v2")]
    function = recurrence_and_gradients(lstm_kernel.recurrence)
    export = jax.export.export(function, platforms=["cuda"], disabled_checks=unchecked)
    exported = export(normal(1, 2, 30, 120), normal(1, 2, 5, 6, 120))
    assert exported.mlir_module().count("@mosaic_gpu") == 2


@pytest.mark.parametrize("tied", [True, False])
def test_autoencoder_follows_equations_4_1_to_4_3(tied):
    model, x = models.Autoencoder((4, 2), tied), normal(6, 8)
    params = jax.tree.map(lambda p: p + 0.1, model.init(jax.random.key(0), x)["params"])
    first, second = params["encoder"]["layer_0"], params["encoder"]["layer_1"]
    code = np.tanh(np.tanh(x @ first["kernel"] + first["bias"]) @ second["kernel"] + second["bias"])
    up = (
        [first["kernel"].T, second["kernel"].T] if tied else [params[f"kernel_{k}"] for k in (0, 1)]
    )
    expected = np.tanh(code @ up[1] + params["bias_1"]) @ up[0] + params["bias_0"]
    np.testing.assert_allclose(model.apply({"params": params}, x), expected, atol=1e-5)
    assert ("kernel_0" in params) != tied


def test_pyramids_are_the_thesis_s():
    assert autoencoders.pyramid(513, 3) == (256, 128, 64)
    assert autoencoders.pyramid(200, 2) == (100, 50)


def test_utterance_embedding_ignores_padding():
    model, x = models.RecurrentAutoencoder(4), normal(5, 9, 3)
    params = jax.jit(model.init)(jax.random.key(0), x, MASK)
    apply = jax.jit(model.apply)
    alone = apply(params, x[1:2, :4], MASK[1:2, :4])[1][0]
    np.testing.assert_allclose(apply(params, x, MASK)[1][1], alone, atol=1e-6)


def test_target_replication_and_votes():
    probabilities = np.array([[[0.6, 0.4], [0.6, 0.4], [0.01, 0.99], [0.01, 0.99]]])
    logits, mask = jnp.log(probabilities), np.array([[True, True, True, False]])
    loss = emotion.replicated_loss(logits, np.array([[0, 1]]), mask)
    np.testing.assert_allclose(loss, [-np.log(0.4 * 0.4 * 0.99)], rtol=1e-5)
    votes, sums = emotion.ballots(logits)[mask].sum(axis=0)
    np.testing.assert_array_equal(votes, [2, 1])
    np.testing.assert_allclose(sums, [1.21, 1.79], rtol=1e-5)


def test_noise_has_the_right_distribution_and_independent_streams():
    noise = Noise(jax.random.key(1), jnp.arange(200))
    draws = np.asarray(noise.normal("a", 500))
    assert stats.kstest(draws.ravel(), "norm").pvalue > 0.01
    others = [
        noise.normal("b", 500),
        Noise(jax.random.key(2), jnp.arange(200)).normal("a", 500),
        np.roll(draws, 1, 0),
        np.roll(draws, 1, 1),
    ]
    for other in others:
        assert abs(np.corrcoef(draws.ravel(), np.ravel(other))[0, 1]) < 0.012
    assert np.mean(noise.drop("c", jnp.ones((200, 500)), 0.2)) == pytest.approx(0.8, abs=0.005)


def test_noise_belongs_to_the_row_and_not_to_its_batch():
    key = jax.random.key(3)
    whole = Noise(key, jnp.arange(8)).uniform("a", 6, 3)
    np.testing.assert_array_equal(Noise(key, jnp.arange(4, 8)).uniform("a", 5, 3), whole[4:, :5])


def test_weight_noise_has_the_deviation_asked_for():
    noisy = perturb({"a": jnp.ones((90, 90)), "b": jnp.ones((90, 90))}, jax.random.key(0), 0.1)
    assert np.std(noisy["a"]) == pytest.approx(0.1, rel=0.03)
    assert np.std(noisy["a"] - noisy["b"]) == pytest.approx(0.1 * 2**0.5, rel=0.03)


def test_frequency_shift_moves_a_peak_within_its_range():
    hz = 100 * 2 ** (np.arange(41) / 10)
    spectra = np.tile(np.eye(41, dtype=np.float32)[20], (200, 1, 1))
    moved = augment.shift_frequency(spectra, Noise(jax.random.key(0), jnp.arange(200)), hz, 0.5)
    assert set(np.argmax(moved[:, 0], axis=1).tolist()) == set(range(15, 26))


def test_degrading_cuts_the_treble_of_its_share_of_clips():
    hz, noise = np.array([1000.0, 3300.0, 7000.0]), Noise(jax.random.key(0), jnp.arange(2000))
    spectra = np.tile(np.float32([-90, 0, 0]), (2000, 1, 1))
    hiss, kept, treble = augment.degrade(spectra, noise, hz, np.full(3, -50.0), 0.25)[:, 0].T
    assert not kept.any()
    assert np.mean(treble == -50) == pytest.approx(0.25, abs=0.03)
    assert np.mean(hiss > -50) == pytest.approx(0.25, abs=0.03)
