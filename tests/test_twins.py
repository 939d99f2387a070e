"""The benchmark's PyTorch twin does the same work as jaffect."""

import jax
import numpy as np
import pytest

from benchmarks import blstm, speech
from jaffect import models
from jaffect.data.batches import Clips

torch = pytest.importorskip("torch")


def test_blstm_twin_has_the_same_outputs_loss_and_gradients():
    from benchmarks import twins

    codes, labels = blstm.batch(6, 40)
    batch = {"codes": codes, "mask": np.ones((6, 40), bool), "label": labels, "weight": np.ones(6)}
    model = models.FrameClassifier(blstm.CLASSES)
    params = jax.jit(model.init)(jax.random.key(0), codes, batch["mask"])["params"]
    twin, gradients = (twins.FrameClassifier(blstm.INPUTS, blstm.CLASSES) for _ in range(2))
    twin.adopt(params)
    frames_first = torch.from_numpy(codes).transpose(0, 1)
    logits = jax.jit(model.apply)({"params": params}, codes, batch["mask"])
    np.testing.assert_allclose(logits, twin(frames_first).detach().transpose(0, 1), atol=1e-5)

    def mean_loss(params):
        total, count, _ = blstm.loss(params, None, batch, None, None)
        return total / count

    loss, grads = jax.jit(jax.value_and_grad(mean_loss))(params)
    twin_loss = twin.loss(frames_first, torch.from_numpy(labels))
    twin_loss.backward()
    assert float(loss) == pytest.approx(twin_loss.item(), rel=1e-5)
    gradients.adopt(grads)
    for name, parameter in twin.named_parameters():
        if "bias_hh" not in name:  # PyTorch has a second bias, which `adopt` sets to zero.
            np.testing.assert_allclose(gradients.state_dict()[name], parameter.grad, atol=1e-6)


def test_recogniser_twin_gives_the_same_scores():
    from benchmarks import speech_twins

    (network, weights), twin = speech.network_and_weights(), speech_twins.Recogniser()
    twin.adopt(weights)
    frames = np.random.default_rng(0).standard_normal((3, 48, 128), np.float32)
    scores = network.scores(network.tally(weights, Clips.of(list(frames))))
    np.testing.assert_allclose(scores, twin(torch.from_numpy(frames)).detach(), atol=1e-5)


def test_autoencoder_twin_has_the_same_loss():
    from benchmarks import speech_twins

    twin, clean = speech_twins.TiedLayer(640, 320, 0.0), torch.randn(9, 640)
    layer = {"kernel": twin.encoder.weight.T, "bias": twin.encoder.bias}
    params = {"encoder": {"layer_0": layer}, "bias_0": twin.bias}
    params = jax.tree.map(lambda tensor: tensor.detach().numpy(), params)
    batch = {"clean": clean.numpy(), "row": np.arange(9), "weight": np.ones(9)}
    total, count, _ = speech.denoising_loss(
        params, None, batch, {"corruption": 0}, jax.random.key(0)
    )
    assert float(total / count) == pytest.approx(twin.loss(clean).item(), rel=1e-5)
