"""The benchmark's PyTorch twin does the same work as jaffect."""

import jax
import numpy as np
import pytest

from benchmarks import blstm, speech, speech_steps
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
    rng = np.random.default_rng(0)  # These share a row, and the twin takes each alone.
    clips = [rng.standard_normal((n, 128), np.float32) for n in (48, 5, 31, 1, 66, 8)]
    scores = network.scores(network.tally(weights, Clips.of(clips)))
    alone = torch.cat([twin(torch.from_numpy(clip[None])) for clip in clips])
    np.testing.assert_allclose(scores, alone.detach(), atol=1e-5)


def _take_layers(layers, params):
    for layer, own in zip(layers, params, strict=True):
        layer.weight.data = torch.tensor(np.array(own["kernel"]).T)
        layer.bias.data = torch.tensor(np.array(own["bias"]))


@pytest.mark.parametrize("name", ["denoising", "mlp", "recurrent"])
def test_step_twins_have_the_same_loss(name):
    from benchmarks import speech_twins

    (init, losses), twin = speech_steps.objective(name), speech_twins.STEPS[name]()
    batch = {key: x[:3] for key, x in speech_steps.batch(name).items()}
    params = jax.jit(init)(jax.random.key(0), batch["x"])
    if name == "denoising":
        twin.corruption = 0.0
        _take_layers([twin.encoder], params["encoder"].values())
    elif name == "mlp":
        layers = *params["layers_0"].values(), params["layers_2"]["output"]
        _take_layers([*twin.encoder, twin.output], layers)
    else:
        twin.adopt(params["layers_1"])
    ours = jax.jit(lambda params: losses(params, batch, lambda x: x).mean())(params)
    theirs = twin.loss(torch.from_numpy(batch["x"]), torch.from_numpy(batch["label"]).long())
    assert float(ours) == pytest.approx(theirs.item(), rel=1e-5)
