"""Training the 2 x 30 BLSTM: forward, backward and Adam in float32, from batches in host memory."""

import functools
from typing import Any

import numpy as np

from benchmarks import training
from benchmarks.harness import ON_GPU, Case, Side, Work

INPUTS, CLASSES = 80, 7


def batch(clips: int, frames: int) -> tuple[np.ndarray, np.ndarray]:
    """Codes and labels. No clip is padded, which is `torch.nn.LSTM`'s best case."""
    rng = np.random.default_rng(0)
    return rng.standard_normal((clips, frames, INPUTS), np.float32), rng.integers(
        CLASSES, size=clips
    )


def loss(params: Any, carry: None, batch: Any, constants: Any, key: Any) -> tuple:
    from jax.nn import one_hot

    from jaffect.models import emotion

    logits = emotion.FrameClassifier(CLASSES).apply(
        {"params": params}, batch["codes"], batch["mask"]
    )
    losses = emotion.replicated_loss(logits, one_hot(batch["label"], CLASSES), batch["mask"])
    return losses @ batch["weight"], batch["mask"].sum(axis=1) @ batch["weight"], carry


def _jaffect(members: int, clips: int, frames: int) -> Work:
    from jaffect import engine, models

    engine.configure()
    codes, labels = batch(clips, frames)
    mask, weight = np.ones((clips, frames), bool), np.ones((members, clips), np.float32)
    one = {"codes": codes, "mask": mask, "label": labels.astype(np.int32), "weight": weight}
    model, constants = models.FrameClassifier(CLASSES), {"seed": np.arange(members, dtype=np.int32)}

    def init(key: Any, _: Any) -> Any:
        return model.init(key, codes[:1, :1], mask[:1, :1])["params"]

    state = engine.initial_state(init, training.adam, constants)
    return training.EngineSteps(
        engine.gradient_step(loss, training.adam),
        state,
        constants,
        one,
        training.round_steps(members),
    )


def _torch(members: int, clips: int, frames: int, mode: str) -> Work:
    from benchmarks import twins

    codes, labels = batch(clips, frames)
    models = [twins.FrameClassifier(INPUTS, CLASSES) for _ in range(members)]
    return training.torch_steps(
        models, [codes.swapaxes(0, 1), labels], training.round_steps(members), mode
    )


def _case(name: str, members: int, clips: int, frames: int) -> Case:
    shape = members, clips, frames
    sides = {"jaffect": Side(functools.partial(_jaffect, *shape))}
    # `torch.compile` does not trace `torch.nn.LSTM`.
    sides |= training.torch_sides(functools.partial(_torch, *shape), compiles=False)
    # Forward, and two gradients; the first layer's input needs none.
    weights = 3 * (2 * 120 * (INPUTS + 30 + 60 + 30) + 60 * CLASSES) - 2 * 120 * INPUTS
    return Case(
        name,
        sides,
        training.round_steps(members),
        2 * weights * members * clips * frames,
        quick=members == 1,
    )


CASES = [
    _case("BLSTM step: 64 clips x 300 frames", 1, 64, 300),
    training.protocol(
        "BLSTM, 11 folds x 32 clips x 64 frames", _case("", 11, 32, 64), 4000 if ON_GPU else 400
    ),
]
