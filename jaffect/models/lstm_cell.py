"""The LSTM cell's arithmetic, which every form of the recurrence shares."""

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array


def cell(gates: Sequence[Array], memory: Array) -> tuple[Array, Array]:
    """The next output and memory.

    `gates` are the tanh of the input, forget, candidate and output gates. All but the candidate's
    argument is halved, since sigmoid(z) = (1 + tanh(z / 2)) / 2.
    """
    enter, keep, candidate, emit = gates
    memory = (0.5 * keep + 0.5) * memory + (0.5 * enter + 0.5) * candidate
    return (0.5 * emit + 0.5) * jnp.tanh(memory), memory


def cell_gradient(
    gates: Sequence[Array], memory: Array, d_output: Array, d_memory: Array
) -> tuple[list[Array], Array]:
    """Takes gradients back through `cell` and its gates' tanh: to their arguments, and `memory`."""
    enter, keep, candidate, emit = gates
    squashed = jnp.tanh(cell(gates, memory)[1])
    d_memory = d_memory + d_output * (0.5 * emit + 0.5) * (1 - squashed * squashed)
    d_gates = (
        0.5 * d_memory * candidate,
        0.5 * d_memory * memory,
        d_memory * (0.5 * enter + 0.5),
        0.5 * d_output * squashed,
    )
    through_tanh = [d * (1 - gate * gate) for d, gate in zip(d_gates, gates, strict=True)]
    return through_tanh, d_memory * (0.5 * keep + 0.5)
