"""A one-way LSTM over a window of a stream, whose state passes from one window to the next.

It has the cell of `lstm.BLSTM`, but is wide and its windows are short. So only the product with
the last output stays in the loop; those for the inputs and for the weights' gradients are made
once for the whole window.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaffect.models.initializers import uniform
from jaffect.models.lstm_cell import cell, cell_gradient
from jaffect.models.products import product, times

_MOST_UNROLLED = 40


def halved(weights: Array) -> Array:
    """`[..., 4 * size]` weights as `cell` wants them: halved for the three sigmoid gates."""
    return weights * jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5]), weights.shape[-1] // 4)


def _scan(step: Any, start: Any, inputs: tuple[Array, ...], reverse: bool = False) -> Any:
    # An accelerator waits on the host at each turn of a loop. A CPU only compiles for longer.
    unroll = 1 if jax.default_backend() == "cpu" else _MOST_UNROLLED
    return lax.scan(step, start, inputs, reverse=reverse, unroll=unroll)


def _forward(weights: Array, driven: Array, keep: Array, state: Any, precision: str) -> Any:
    weights = weights.astype(precision)

    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> Any:
        before, memory = state[0] * now[1], state[1] * now[1]
        gates = jnp.tanh(now[0] + times(before, weights, precision))
        state = cell(jnp.split(gates, 4, axis=1), memory)
        return state, (state[0], gates, memory)

    last, (outputs, gates, memories) = _scan(step, state, (driven, keep))
    return (outputs, last), (weights, keep, state[0], outputs, gates, memories)


@functools.partial(jax.custom_vjp, nondiff_argnums=(4,))
def _recur(weights: Array, driven: Array, keep: Array, state: Any, precision: str) -> Any:
    return _forward(weights, driven, keep, state, precision)[0]


def _backward(precision: str, saved: Any, d: Any) -> Any:
    weights, keep, first, outputs, gates, memories = saved
    size, back = len(weights), weights.T

    def step(d_state: tuple[Array, Array], now: tuple[Array, ...]) -> Any:
        own, memory, d_output, kept = now
        parts = jnp.split(own, 4, axis=1)
        d_parts, d_memory = cell_gradient(parts, memory, d_output + d_state[0], d_state[1])
        d_gates = jnp.concatenate(d_parts, axis=1)
        return (times(d_gates, back, precision) * kept, d_memory * kept), d_gates

    d_state, d_driven = _scan(step, d[1], (gates, memories, d[0], keep), reverse=True)
    before = (jnp.concatenate([first[None], outputs[:-1]]) * keep).reshape(-1, size)
    d_weights = times(before.T, d_driven.reshape(-1, 4 * size), precision)
    return d_weights, d_driven, None, d_state


_recur.defvjp(_forward, _backward)


class StreamLSTM(nn.Module):
    """One layer, with `kernel`, `[inputs + size, 4 * size]`, and `bias`.

    Attributes:
      size: how many cells.
      precision: of the products' factors.
      bound: the weights start uniform within this much of zero.
    """

    size: int
    precision: str = "float32"
    bound: float = 0.1

    @nn.compact
    def __call__(self, x: Array, fresh: Array, state: Array) -> tuple[Array, Array]:
        """Reads a window.

        Args:
          x: [steps, rows, inputs].
          fresh: [steps, rows], true where the state is cleared before the step.
          state: [rows, 2 * size], the last output and the memory.

        Returns:
          The outputs, `[steps, rows, size]`, and the state after the window.
        """
        size, (steps, rows, inputs) = self.size, x.shape
        kernel = self.param("kernel", uniform(self.bound), (inputs + size, 4 * size))
        bias = self.param("bias", lambda _: jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), size))
        kernel, bias = halved(kernel), halved(bias)
        driven = product(x.reshape(-1, inputs), kernel[:inputs], self.precision) + bias
        keep, start = 1.0 - fresh[..., None], (state[:, :size], state[:, size:])
        outputs, last = _recur(
            kernel[inputs:], driven.reshape(steps, rows, -1), keep, start, self.precision
        )
        return outputs, jnp.concatenate(last, axis=1)
