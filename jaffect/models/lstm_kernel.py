"""The LSTM recurrence as one Pallas kernel in each pass, for NVIDIA Hopper GPUs.

A loop in XLA launches kernels at every frame, and an LSTM this small then waits on the launches.
Here a block of 128 threads takes four clips in one direction through all their frames. Thread
4 * j + r holds cell j of clip r, with its weights in registers. The threads' outputs are written
to shared memory twice over, so that reading at offset 4 * k hands every thread cell (j + k) % 32
of its own clip: the matrix product runs diagonal by diagonal, on plain 128-wide vectors.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mosaic
from jax.experimental.pallas import mosaic_gpu as plgpu

from jaffect.models.lstm_cell import cell, cell_gradient

CELLS, _CLIPS = 32, 4
_THREADS = CELLS * _CLIPS
_AHEAD = 2  # Frames fetched at a time.


def _launch(body: Callable, outputs: Sequence[tuple[int, ...]], *inputs: Array) -> Any:
    """Runs `body(frame_at, diagonals, shared, *refs)` for each direction and group of clips.

    The first input is `[2, 4, CELLS, threads]`. The others and the outputs are
    `[2, groups, frames, ..., threads]`.
    """
    _, groups, frames = inputs[1].shape[:3]

    def kernel(weights: Any, *refs: Any) -> None:
        direction, group = lax.axis_index("direction"), lax.axis_index("group")

        def frame_at(i: Array) -> Array:
            i = lax.max(0, lax.min(i, frames - 1))
            return i + direction * (frames - 1 - 2 * i)

        diagonals = [[weights[direction, gate, k] for k in range(CELLS)] for gate in range(4)]
        body(frame_at, diagonals, refs[-1], *(ref.at[direction, group] for ref in refs[:-1]))

    return plgpu.kernel(
        kernel,
        out_type=[jax.ShapeDtypeStruct(shape, jnp.float32) for shape in outputs],
        scratch_types=[plgpu.SMEM((4, 2 * _THREADS), jnp.float32)],
        compiler_params=plgpu.CompilerParams(
            lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
        ),
        grid=(2, groups),
        grid_names=("direction", "group"),
    )(*inputs)


@plgpu.inline_mgpu()
def _barrier(_: Any) -> None:
    """Only `_rotations` passes data between threads, so only it needs them to wait."""
    mosaic.warpgroup_barrier()


def _slots(ref: Any) -> list[Array]:
    return [ref[slot] for slot in range(ref.shape[0])]


def _rotations(shared: Any, vectors: Sequence[Array]) -> list[list[Array]]:
    """Each vector with its cells rotated by 0 to `CELLS - 1` places."""
    _barrier()
    for slot, vector in enumerate(vectors):
        shared[slot, pl.ds(0, _THREADS)] = vector
        shared[slot, pl.ds(_THREADS, _THREADS)] = vector
    _barrier()
    offsets = range(0, _THREADS, _CLIPS)
    return [[shared[slot, pl.ds(at, _THREADS)] for at in offsets] for slot in range(len(vectors))]


def _dot(weights: Sequence[Array], rotations: Sequence[Array]) -> Array:
    return functools.reduce(operator.add, map(operator.mul, weights, rotations))


def _zeros() -> Array:
    layout = plgpu.Layout.WG_STRIDED((_THREADS,), vec_size=1)
    return plgpu.layout_cast(jnp.zeros(_THREADS, jnp.float32), layout)


def _walk(frames: int, fetch: Callable, step: Callable) -> None:
    """Runs `state = step(i, state, fetch(i))`, fetching early to hide global memory's latency."""

    def body(turn: Array, carried: Any) -> Any:
        state, now = carried
        coming = [fetch((turn + 1) * _AHEAD + k) for k in range(_AHEAD)]
        for k in range(_AHEAD):
            state = step(turn * _AHEAD + k, state, now[k])
        return state, coming

    lax.fori_loop(
        0, frames // _AHEAD, body, ((_zeros(), _zeros()), list(map(fetch, range(_AHEAD))))
    )


def _forward(frame_at: Any, diagonals: Any, shared: Any, driven: Any, out: Any, kept: Any) -> None:
    def step(i: Array, state: Any, now: list[Array]) -> Any:
        (rotations,) = _rotations(shared, state[:1])
        gates = [jnp.tanh(x + _dot(own, rotations)) for x, own in zip(now, diagonals, strict=True)]
        output, memory = cell(gates, state[1])
        at = frame_at(i)
        out[at] = output
        for slot, value in enumerate([*gates, state[1]]):
            kept[at, slot] = value
        return output, memory

    _walk(driven.shape[0], lambda i: _slots(driven.at[frame_at(i)]), step)


def _backward(frame_at: Any, diagonals: Any, shared: Any, kept: Any, d_out: Any, d_in: Any) -> None:
    last = kept.shape[0] - 1

    def fetch(i: Any) -> list[Array]:
        at = frame_at(last - i)
        return [*_slots(kept.at[at]), d_out[at]]

    def step(i: Array, state: Any, now: list[Array]) -> Any:
        d_gates, d_memory = cell_gradient(now[:4], now[4], state[0] + now[5], state[1])
        at = frame_at(last - i)
        for gate in range(4):
            d_in[at, gate] = d_gates[gate]
        parts = map(_dot, diagonals, _rotations(shared, d_gates))
        return functools.reduce(operator.add, parts), d_memory

    _walk(last + 1, fetch, step)


def _diagonals(weights: Array) -> Array:
    """`[2, gate, from, to]` to `[2, gate, k, threads]`, from cell (j + k) % CELLS to cell j."""
    to = np.arange(CELLS)
    return jnp.repeat(weights[:, :, (to + to[:, None]) % CELLS, to], _CLIPS, axis=-1)


def _run(weights: Array, driven: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    shapes = [(*driven.shape[:3], _THREADS), (*driven.shape[:3], 5, _THREADS)]
    outputs, kept = _launch(_forward, shapes, _diagonals(weights), driven)
    return outputs, (weights, outputs, kept)


def _run_back(saved: tuple[Array, Array, Array], d_outputs: Array) -> tuple[Array, Array]:
    weights, outputs, kept = saved
    shape = (*kept.shape[:3], 4, _THREADS)
    (d_driven,) = _launch(_backward, [shape], _diagonals(weights.mT), kept, d_outputs)
    padded = jnp.pad(outputs, [(0, 0), (0, 0), (1, 1), (0, 0)])
    before = jnp.stack([padded[0, :, :-2], padded[1, :, 2:]])
    cells = [x.reshape(*x.shape[:-1], CELLS, _CLIPS) for x in (before, d_driven)]
    return jnp.einsum("dntir,dntgjr->dgij", *cells), d_driven


@jax.custom_vjp
def _recur(weights: Array, driven: Array) -> Array:
    return _run(weights, driven)[0]


_recur.defvjp(_run, _run_back)


def recurrence(weights: Array, driven: Array) -> Array:
    """Does what `lstm.scan_recurrence` does, for at most `CELLS` cells."""
    _, frames, clips, _ = driven.shape
    size = weights.shape[1]
    spare, whole = (0, CELLS - size), (0, 0)
    weights = jnp.pad(
        weights.reshape(2, size, 4, size).swapaxes(1, 2), [whole, whole, spare, spare]
    )
    driven = driven.reshape(2, frames, clips, 4, size)
    driven = jnp.pad(driven, [whole, (0, -frames % _AHEAD), (0, -clips % _CLIPS), whole, spare])
    padded = driven.shape[1]  # Frames with no drive leave a zero state as it is.
    driven = driven.reshape(2, padded, -1, _CLIPS, 4, CELLS).transpose(0, 2, 1, 4, 5, 3)
    outputs = _recur(weights, driven.reshape(2, -1, padded, 4, _THREADS))
    outputs = outputs.reshape(2, -1, padded, CELLS, _CLIPS).transpose(0, 2, 1, 4, 3)
    return outputs.reshape(2, padded, -1, CELLS)[:, :frames, :clips, :size]
