"""Speech emotion's steps besides the BLSTM's: both autoencoders, and the fine-tuned MLP."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import blstm, training
from benchmarks.harness import Case, Side, Work

INPUTS, WIDTHS, CELLS = 640, (320, 160, 80), 30
_FOLDS, _WINDOWS, _CLIPS, _FRAMES = 11, 500, 32, 48
_SHAPES = {
    "denoising": (_WINDOWS, INPUTS),
    "mlp": (_CLIPS, _FRAMES, INPUTS),
    "recurrent": (_CLIPS, _FRAMES, WIDTHS[-1]),
}


def batch(name: str) -> dict[str, np.ndarray]:
    rng, shape = np.random.default_rng(0), _SHAPES[name]
    labels = rng.integers(blstm.CLASSES, size=shape[0], dtype=np.int32)
    return {"x": rng.standard_normal(shape, np.float32), "label": labels}


def objective(name: str) -> tuple[Callable, Callable]:
    """`init(key, x)`, and `losses(params, batch, noise)`, each row's mean over any frames."""
    import flax.linen as nn
    import jax

    from jaffect import models
    from jaffect.models import autoencoders, emotion

    def unpadded(x: Any) -> tuple[Any, Any]:
        return x, np.ones(x.shape[:2], bool)

    mlp = [models.Encoder(WIDTHS), unpadded, models.FrameClassifier(blstm.CLASSES, layers=0)]
    model: Any = {
        "denoising": models.Autoencoder(WIDTHS[:1]),
        "mlp": nn.Sequential(mlp),
        "recurrent": nn.Sequential([unpadded, models.RecurrentAutoencoder(CELLS)]),
    }[name]

    def losses(params: Any, given: Any, corrupted: Callable) -> Any:
        x = given["x"]
        output = model.apply({"params": params}, corrupted(x) if name == "denoising" else x)
        if name == "denoising":
            return autoencoders.squared_error(output, x)
        if name == "recurrent":
            return autoencoders.squared_error(output[0], x).mean(axis=1)
        targets = jax.nn.one_hot(given["label"], blstm.CLASSES)
        return emotion.replicated_loss(output, targets, unpadded(x)[1]) / x.shape[1]

    return lambda key, x: model.init(key, x)["params"], losses


def _jaffect(name: str, members: int) -> Work:
    from jaffect import engine
    from jaffect.models.noise import Noise

    engine.configure()
    (init, losses), one = objective(name), batch(name)
    one["weight"] = np.ones((members, len(one["x"])), np.float32)

    def loss(params: Any, carry: None, given: Any, _: Any, key: Any) -> tuple:
        corrupted = functools.partial(Noise(key, given["row"]).drop, "corruption", rate=0.2)
        return losses(params, given, corrupted) @ given["weight"], given["weight"].sum(), carry

    own = {"seed": np.arange(members, dtype=np.int32)}
    state = engine.initial_state(lambda key, _: init(key, one["x"][:1]), training.adam, own)
    step = engine.gradient_step(loss, training.adam)
    return training.EngineSteps(step, state, own, one, training.round_steps(members))


def _torch(name: str, members: int, mode: str) -> Work:
    from benchmarks import speech_twins

    models = [speech_twins.STEPS[name]() for _ in range(members)]
    x, labels = batch(name).values()
    return training.torch_steps(
        models, [x, labels.astype(int)], training.round_steps(members), mode
    )


def _case(title: str, name: str, members: int, products: int) -> Case:
    sides = {"jaffect": Side(functools.partial(_jaffect, name, members))}
    sides |= training.torch_sides(functools.partial(_torch, name, members), compiles=False)
    flops = 2 * members * products * int(np.prod(_SHAPES[name][:-1]))
    return Case(title, sides, training.round_steps(members), flops)


# Forward, and two gradients; a first layer's input needs none.
_MLP = 3 * sum(a * b for a, b in itertools.pairwise((INPUTS, *WIDTHS, blstm.CLASSES)))
_RECURRENT = 8 * CELLS * (2 * WIDTHS[-1] + 3 * CELLS) + 3 * 2 * CELLS * WIDTHS[-1]
_FIRST, _BATCH = INPUTS * WIDTHS[0], f"{_CLIPS} clips x {_FRAMES} frames"
CASES = [
    _case(
        f"Autoencoder step: {_FOLDS} models x {_WINDOWS} windows", "denoising", _FOLDS, 5 * _FIRST
    ),
    _case(f"MLP step: {_FOLDS} folds x {_BATCH}", "mlp", _FOLDS, _MLP - _FIRST),
    _case(f"Recurrent autoencoder step: {_BATCH}", "recurrent", 1, _RECURRENT),
]
