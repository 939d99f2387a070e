"""A bidirectional LSTM, in the form that runs fastest on each kind of device.

The gates are ordered input, forget, candidate, output. Two rewrites leave the result unchanged:
sigmoid(z) = (1 + tanh(z / 2)) / 2, so one tanh serves all gates; and padding shuts the input and
forget gates, which clears the state. So no sequence needs reversing within its own length, and
clips with a frame of padding between them can share a row.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from jaffect.models import lstm_cpu
from jaffect.models.initializers import if_new, uniform
from jaffect.models.lstm_cell import cell

_SHUT = -1e4


def _rewritten(kernel: Array, bias: Array) -> Array:
    """`[2, 2 + inputs + size, 4 * size]`: weights for (1, is padding, input, last output)."""
    size = bias.shape[-1] // 4
    shut = jnp.broadcast_to(jnp.repeat(jnp.array([_SHUT, _SHUT, 0, 0]), size), bias.shape)
    weights = jnp.concatenate([bias[:, None], shut[:, None], kernel], axis=1)
    return weights * jnp.repeat(jnp.array([0.5, 0.5, 1, 0.5]), size)


def scan_recurrence(weights: Array, driven: Array) -> Array:
    """Both directions in one loop.

    Args:
      weights: [2, size, 4 * size], from the last output to the gates.
      driven: [2, frames, clips, 4 * size], the input's share of the gates.

    Returns:
      [2, frames, clips, size].
    """

    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        output, memory = cell(jnp.split(jnp.tanh(x + state[0] @ weights), 4, -1), state[1])
        return (output, memory), output

    zeros = jnp.zeros((2, driven.shape[2], weights.shape[1]))
    paired = jnp.stack([driven[0], driven[1, ::-1]], axis=1)
    _, outputs = lax.scan(step, (zeros, zeros), paired, unroll=4)
    return jnp.stack([outputs[:, 0], outputs[::-1, 1]])


def _recurrence(weights: Array, driven: Array) -> Array:
    if str(getattr(jax.devices()[0], "compute_capability", "")) == "9.0":
        from jaffect.models import lstm_kernel  # Pallas is slow to import.

        if weights.shape[1] <= lstm_kernel.CELLS:
            return lstm_kernel.recurrence(weights, driven)
    return scan_recurrence(weights, driven)


def _layers_on_accelerator(layers: list[Array], x: Array, flags: Array) -> Array:
    x, flags = x.swapaxes(0, 1), flags.swapaxes(0, 1)
    for weights in layers:
        size = weights.shape[-1] // 4
        driven = jnp.einsum("tbi,dig->dtbg", jnp.concatenate([flags, x], -1), weights[:, :-size])
        x = jnp.concatenate(list(_recurrence(weights[:, -size:], driven)), axis=-1)
    return x.swapaxes(0, 1)


class BLSTM(nn.Module):
    """Stacked bidirectional LSTM layers.

    Layer k has `kernel_k`, `[direction, inputs + size, 4 * size]`, and `bias_k`.

    Attributes:
      size: cells in each direction.
      layers: how many.
      platform: whose form to use; by default that of the platform JAX runs on.
    """

    size: int
    layers: int = 1
    platform: str | None = None

    @nn.compact
    def __call__(self, x: Array, mask: Array) -> Array:
        """Maps `[clips, frames, inputs]` to `[clips, frames, 2 * size]`.

        `mask`, `[clips, frames]`, is false on padding, where the output and the state become 0.
        """
        size, start = self.size, if_new(self, uniform(self.size**-0.5))

        def remembering(_: Array) -> Array:
            return jnp.tile(jnp.repeat(jnp.array([0.0, 1.0, 0.0, 0.0]), size), (2, 1))

        layers = []
        for k in range(self.layers):
            inputs = 2 * size if k else x.shape[-1]
            kernel = self.param(f"kernel_{k}", start, (2, inputs + size, 4 * size))
            layers.append(_rewritten(kernel, self.param(f"bias_{k}", remembering)))
        flags = jnp.stack([jnp.ones_like(mask), ~mask], axis=-1).astype(jnp.float32)
        on_cpu = (self.platform or jax.default_backend()) == "cpu"
        form = lstm_cpu.layers if on_cpu else _layers_on_accelerator
        return jnp.where(mask[..., None], form(layers, jnp.where(mask[..., None], x, 0), flags), 0)
