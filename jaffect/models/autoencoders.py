"""The autoencoders of thesis sections 4.2.1 to 4.2.3."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from jaffect.models.initializers import LECUN, if_new
from jaffect.models.lstm import BLSTM


def pyramid(inputs: int, layers: int) -> tuple[int, ...]:
    """Widths that halve at each layer (section 4.2.10): 640 gives 320, 160, 80."""
    return tuple(max(1, inputs >> (k + 1)) for k in range(layers))


def squared_error(reconstruction: Array, target: Array) -> Array:
    """The sum of squared errors over the last axis."""
    return jnp.sum((reconstruction - target) ** 2, axis=-1)


class Encoder(nn.Module):
    """Dense tanh layers, `layer_0` upwards (eq. 4.3): `[..., inputs]` to `[..., widths[-1]]`."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        leading, x = x.shape[:-1], x.reshape(-1, x.shape[-1])
        for k, width in enumerate(self.widths):
            x = jnp.tanh(nn.Dense(width, kernel_init=if_new(self, LECUN), name=f"layer_{k}")(x))
        return x.reshape(*leading, x.shape[-1])


class Autoencoder(nn.Module):
    """An encoder and its mirror image, with a linear output (eq. 4.1 and 4.2).

    With one width it is a layer of the greedily stacked autoencoder; with several, the deep one.

    Attributes:
      widths: of the encoder's layers.
      tied: the decoder uses the encoder's weights, transposed.
    """

    widths: tuple[int, ...]
    tied: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Reconstructs `[..., inputs]`."""
        encoder = Encoder(self.widths, name="encoder")
        y = encoder(x)
        for k in reversed(range(len(self.widths))):
            kernel = encoder.variables["params"][f"layer_{k}"]["kernel"].T
            if not self.tied:
                kernel = self.param(f"kernel_{k}", LECUN, kernel.shape)
            y = y @ kernel + self.param(f"bias_{k}", nn.initializers.zeros, kernel.shape[1:])
            y = jnp.tanh(y) if k else y
        return y


class RecurrentAutoencoder(nn.Module):
    """One BLSTM layer that reproduces its input sequence. `size` is its cells in each direction."""

    size: int

    @nn.compact
    def __call__(self, x: Array, mask: Array) -> tuple[Array, Array]:
        """Gives the reconstruction of `[clips, frames, inputs]`, and the embeddings.

        An utterance's embedding, `[2 * size]`, is the mean of the layer's output over its frames.
        """
        hidden = BLSTM(self.size, name="blstm")(x, mask)
        embeddings = hidden.sum(axis=1) / jnp.maximum(mask.sum(axis=1, keepdims=True), 1)
        return nn.Dense(x.shape[-1], name="output")(hidden), embeddings
