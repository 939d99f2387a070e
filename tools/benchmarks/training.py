"""Training steps as timed work, in the engine and in PyTorch, from batches in host memory."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from benchmarks.harness import KEEP_MEMORY, ON_GPU, Case, Side, Work


def round_steps(members: int, on_cpu: int = 16) -> int:
    """A GPU ends one model's few steps before the next call has been sent, so it gets more."""
    return 128 if ON_GPU and members < 3 else on_cpu


def adam(_: Any) -> Any:
    import optax

    return optax.adam(1e-3)


class EngineSteps:
    """`steps` steps of all members on `batch`. `stage` holds settings of `engine.Stage`."""

    def __init__(
        self,
        step: Any,
        state: Any,
        constants: Any,
        batch: Any,
        steps: int,
        carry: Any = None,
        **stage: Any,
    ) -> None:
        from jaffect import engine

        self._stage = engine.Stage("", step, lambda _: itertools.repeat(batch), steps, **stage)
        self._state, self._constants, self._batch, self._carry = state, constants, batch, carry

    @functools.cached_property
    def _started(self) -> tuple[Any, Any, int]:
        from jaffect.engine.program import Members, Program

        members, stage = len(self._batch["weight"]), self._stage
        per_call = math.gcd(stage.steps, 2 ** int(math.log2(stage.call_steps(self._batch))))
        start = Members(self._state, self._carry, np.full(members, -1, np.int32))
        program = Program(
            stage.step, stage.layout(self._batch), start, self._constants, per_call, stage.prepare
        )
        return program, program.feed(itertools.repeat([self._batch] * per_call)), per_call

    def __call__(self) -> None:
        (program, feed, per_call), active = self._started, np.ones(len(self._batch["weight"]), bool)
        starts = range(0, self._stage.steps, per_call)
        calls = [program.advance(next(feed), at, active) for at in starts]
        _check(program.losses(calls[-1]))

    def whole(self, steps: int) -> None:
        """A stage from start to end, as a task runs it: with tracing, and the weights' return."""
        from jaffect import engine

        stage = dataclasses.replace(self._stage, steps=steps)
        _check(engine.run(stage, self._state, self._constants, carry=self._carry).losses)


def _check(losses: np.ndarray) -> None:
    if not np.isfinite(losses).all():
        raise ArithmeticError("a member diverged, and a stopped member costs no time")


def protocol(name: str, case: Case, steps: int) -> Case:
    """`steps` of a training case through `engine.run`.

    The peers take their steady time for a step, so that they pay nothing to start or to end.
    """
    ours, *peers = case.sides

    def prepare() -> Work:
        return functools.partial(cast(EngineSteps, case.sides[ours].prepare()).whole, steps)

    sides = {ours: Side(prepare)}
    sides |= {n: dataclasses.replace(case.sides[n], share=case.units / steps) for n in peers}
    work = (case.flops * steps, case.traffic * steps)
    return Case(f"Protocol: {name}, {steps:,} steps", sides, 1, *work, case.half, profiled=False)


def torch_device() -> str:
    """Gives PyTorch JAX's default arithmetic, and names the device."""
    import torch

    torch.set_float32_matmul_precision("high" if ON_GPU else "highest")
    torch.set_flush_denormal(True)
    return "cuda" if ON_GPU else "cpu"


def graphed(call: Callable[[], object]) -> Callable[[], object]:
    """Records `call`, which must read and write the same tensors every time, in a CUDA graph."""
    import torch

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    recorded = torch.cuda.CUDAGraph()
    with torch.cuda.graph(recorded):
        call()
    return lambda keep=call: recorded.replay()  # type: ignore[misc]  # Its tensors must live on.


def torch_steps(
    models: Sequence[Any],
    batch: Sequence[np.ndarray],
    steps: int,
    mode: str,
    optimizer: Callable[[Any], Any] | None = None,
) -> Work:
    """`steps` steps of each model on `model.loss(*batch)`; with fused Adam, unless `optimizer`.

    Args:
      mode: `eager`; `graph`, for a CUDA graph of the whole step; or `compile`, which on a GPU is
        also recorded in a graph.
    """
    import torch

    device = torch_device()
    host = [torch.from_numpy(np.ascontiguousarray(array)) for array in batch]
    host = [tensor.pin_memory() if ON_GPU else tensor for tensor in host]
    placed, graph = [tensor.to(device) for tensor in host], ON_GPU and mode != "eager"
    optimizer = optimizer or functools.partial(torch.optim.Adam, fused=True, capturable=graph)

    def trainer(model: Any) -> Callable[[], object]:
        descent = optimizer(model.to(device).parameters())
        loss = torch.compile(model.loss) if mode == "compile" else model.loss

        def step() -> None:
            descent.zero_grad()
            loss(*placed).backward()
            descent.step()

        return graphed(step) if graph else step

    trainers = [trainer(model) for model in models]

    def work() -> None:
        for _ in range(steps):
            for target, source in zip(placed, host, strict=True):
                target.copy_(source, non_blocking=True)  # On a CPU they are one tensor.
            for step in trainers:
                step()
        if ON_GPU:
            torch.cuda.synchronize()

    return work


def torch_sides(prepare: Callable[[str], Work], compiles: bool = True) -> dict[str, Side]:
    """PyTorch in each of its forms, from `prepare(mode)`."""
    eager, graph, compiled = (functools.partial(prepare, m) for m in ("eager", "graph", "compile"))
    sides = {
        "PyTorch": Side(eager),
        "PyTorch, tuned allocator": Side(eager, KEEP_MEMORY, only_on="cpu"),
        "PyTorch, CUDA graph": Side(graph, only_on="gpu"),
    }
    if compiles:
        sides["torch.compile, CUDA graph"] = Side(compiled, only_on="gpu")
    return sides
