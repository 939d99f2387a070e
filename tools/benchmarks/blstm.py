"""Training the 2 x 30 BLSTM: forward, backward and Adam in float32, from batches in host memory."""

import functools
import itertools
from typing import Any

import numpy as np

from benchmarks.harness import KEEP_MEMORY, Case, Side, Work

INPUTS, CLASSES = 80, 7
_STEPS = 16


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
    import optax

    from jaffect import engine, models
    from jaffect.engine.program import Layout, Members, Program

    engine.configure()
    codes, labels = batch(clips, frames)
    mask, weight = np.ones((clips, frames), bool), np.ones((members, clips), np.float32)
    one = {"codes": codes, "mask": mask, "label": labels.astype(np.int32), "weight": weight}
    model, constants = models.FrameClassifier(CLASSES), {"seed": np.arange(members, dtype=np.int32)}

    def adam(_: Any) -> optax.GradientTransformation:
        return optax.adam(1e-3)

    def init(key: Any, _: Any) -> Any:
        return model.init(key, codes[:1, :1], mask[:1, :1])["params"]

    per_call, active = engine.Stage.steps_per_call, np.ones(members, bool)
    program = Program(
        engine.gradient_step(loss, adam),
        Layout.plan(members, clips, engine.Stage.members_at_once),
        Members(engine.initial_state(init, adam, constants), None, np.full(members, -1, np.int32)),
        constants,
        per_call,
    )

    feed = program.feed(itertools.repeat([one] * per_call))

    def work() -> object:
        calls = [program.advance(next(feed), at, active) for at in range(0, _STEPS, per_call)]
        return program.losses(calls[-1])

    return work


def _torch(members: int, clips: int, frames: int, *, graph: bool = False) -> Work:
    import torch

    from benchmarks import twins

    gpu = torch.cuda.is_available()
    device = "cuda" if gpu else "cpu"
    torch.set_float32_matmul_precision("high" if gpu else "highest")  # As JAX does by default.
    torch.set_flush_denormal(True)  # Likewise.
    codes, labels = batch(clips, frames)
    host = torch.from_numpy(codes).transpose(0, 1).contiguous()
    host = host.pin_memory() if gpu else host
    x, y = host.to(device), torch.from_numpy(labels).to(device)

    def trainer() -> Any:
        model = twins.FrameClassifier(INPUTS, CLASSES).to(device)
        optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True, capturable=graph)

        def step() -> None:
            optimizer.zero_grad()
            model.loss(x, y).backward()
            optimizer.step()

        if not graph:
            return step
        with torch.cuda.stream(torch.cuda.Stream()):
            for _ in range(3):
                step()
        torch.cuda.synchronize()
        recorded = torch.cuda.CUDAGraph()
        with torch.cuda.graph(recorded):
            step()
        return lambda keep=step: recorded.replay()  # The graph needs the model to stay alive.

    steps = [trainer() for _ in range(members)]

    def work() -> None:
        for _ in range(_STEPS):
            if gpu:
                x.copy_(host, non_blocking=True)
            for step in steps:
                step()
        if gpu:
            torch.cuda.synchronize()

    return work


def _case(name: str, *shape: int) -> Case:
    peer = functools.partial(_torch, *shape)
    sides = {
        "jaffect": Side(functools.partial(_jaffect, *shape)),
        "torch.nn.LSTM": Side(peer),
        "torch.nn.LSTM, tuned allocator": Side(peer, KEEP_MEMORY, only_on="cpu"),
        "torch.nn.LSTM in a CUDA graph": Side(functools.partial(peer, graph=True), only_on="gpu"),
    }
    return Case(name, sides, _STEPS)


CASES = [
    _case("BLSTM step: 64 clips x 300 frames", 1, 64, 300),
    _case("BLSTM step: 11 models x 32 clips x 64 frames", 11, 32, 64),
]
