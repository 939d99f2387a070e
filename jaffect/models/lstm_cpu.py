"""The BLSTM in the form that XLA compiles best for a CPU.

Clips run along the last axis, so that each gate is one contiguous block, and every array in a loop
body is flat, which lets LLVM vectorise it. The backward pass recomputes the gates, as that is
cheaper than storing them, and is written out so that each product is one that XLA does quickly.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaffect.models.lstm_cell import cell, cell_gradient


def _gates(weights: Array, parts: list[Array]) -> tuple[list[Array], Array]:
    """The four flat gates, and the `[inputs, clips]` matrix that `parts` make."""
    joined = jnp.concatenate(parts).reshape(weights.shape[1], -1)
    return jnp.split(jnp.tanh((weights @ joined).reshape(-1)), 4), joined


def _forward(weights: Array, inputs: Array, reverse: bool) -> tuple[Array, Array]:
    """Flat outputs, and the memory before each frame."""

    def step(state: tuple[Array, Array], x: Array) -> Any:
        output, memory = cell(_gates(weights, [x, state[0]])[0], state[1])
        return (output, memory), (output, state[1])

    zeros = jnp.zeros(len(weights) // 4 * inputs.shape[-1])
    return lax.scan(step, (zeros, zeros), inputs.reshape(len(inputs), -1), reverse=reverse)[1]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _direction(weights: Array, inputs: Array, reverse: bool) -> Array:
    """`[frames, inputs, clips]` to `[frames, size * clips]`; `weights` is `[4 * size, ...]`."""
    return _forward(weights, inputs, reverse)[0]


def _remember(weights: Any, inputs: Any, reverse: bool) -> Any:
    outputs, memories = _forward(weights.value, inputs.value, reverse)
    # Residuals must be pytrees of arrays, so the flag is the presence of an empty tuple.
    wanted = () if inputs.perturbed else None
    return outputs, (weights.value, inputs.value, outputs, memories, wanted)


def _backward(reverse: bool, saved: Any, d_outputs: Array) -> tuple[Array, Array | None]:
    weights, inputs, outputs, memories, wanted = saved
    frames, width, clips = inputs.shape
    back = weights[:, width if wanted is None else 0 :].T
    zeros = jnp.zeros_like(outputs[0])
    padded = jnp.pad(outputs, [(1, 1), (0, 0)])

    def step(state: tuple[Array, Array, Array], now: tuple[Array, ...]) -> Any:
        x, before, memory, d_output = now
        gates, joined = _gates(weights, [x, before])
        d_gates, d_memory = cell_gradient(gates, memory, d_output + state[0], state[1])
        d_all = jnp.concatenate(d_gates).reshape(-1, clips)
        d_x, d_before = jnp.split((back @ d_all).reshape(-1), [len(back) * clips - len(zeros)])
        return (d_before, d_memory, state[2] + (d_all @ joined.T).reshape(-1)), d_x

    steps = (
        inputs.reshape(frames, -1),
        padded[2:] if reverse else padded[:-2],
        memories,
        d_outputs,
    )
    start = (zeros, zeros, jnp.zeros(weights.size))
    (_, _, d_weights), d_inputs = lax.scan(step, start, steps, reverse=not reverse)
    d_weights = d_weights.reshape(weights.shape)
    return d_weights, None if wanted is None else d_inputs.reshape(inputs.shape)


_direction.defvjp(_remember, _backward, symbolic_zeros=True)


def layers(stack: list[Array], x: Array, flags: Array) -> Array:
    """Runs each layer's `[2, flags + inputs + size, 4 * size]` over `[clips, frames, inputs]`."""
    clips, frames, _ = x.shape
    outputs, flags = [x.transpose(1, 2, 0)], flags.transpose(1, 2, 0)
    for weights in stack:
        inputs = jnp.concatenate([flags, *outputs], axis=1)
        both = [_direction(weights[i].T, inputs, bool(i)) for i in range(2)]
        outputs = [flat.reshape(frames, -1, clips) for flat in both]
    return jnp.concatenate(outputs, axis=1).transpose(2, 0, 1)
