"""The multimodal autoencoder with alignment (thesis section 5.2.1), and its building blocks."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

LIKELIHOODS = ("bernoulli", "gaussian", "categorical")

# Applies dropout to the layer of a given name.
Drop = Callable[[str, Array], Array]


def keep(_: str, x: Array) -> Array:
    return x


class Modality(NamedTuple):
    """One input of the networks.

    Attributes:
      name: as the user calls it.
      likelihood: one of `LIKELIHOODS`.
      size: its columns, or its classes if it is categorical.
      hidden: the widths of its encoder's hidden layers; the decoder mirrors them.
    """

    name: str
    likelihood: str
    size: int
    hidden: tuple[int, ...] = ()

    @property
    def classes(self) -> int:
        return self.size if self.likelihood == "categorical" else 0


def inputs_of(batch: Mapping[str, Array]) -> list[Array]:
    """A batch's modalities, in order."""
    return [batch[f"input_{j}"] for j in range(batch["present"].shape[1])]


def as_float(x: Array) -> Array:
    """Intensities travel as bytes, which are a quarter of the size."""
    return x * jnp.float32(1 / 255) if x.dtype == jnp.uint8 else x


class Perceptron(nn.Module):
    """ReLU layers and a linear one, on `[rows, columns]` or on `[rows]` of `classes`."""

    widths: tuple[int, ...]
    classes: int = 0

    @nn.compact
    def __call__(self, x: Array, drop: Drop = keep) -> Array:
        if self.classes:
            small = nn.initializers.normal(0.02)  # A class that is hardly seen stays neutral.
            x = nn.Embed(self.classes, self.widths[0], embedding_init=small, name="layer_0")(x)
        else:
            x = nn.Dense(self.widths[0], name="layer_0")(drop(f"{self.name}/0", as_float(x)))
        for k, width in enumerate(self.widths[1:], 1):
            x = nn.Dense(width, name=f"layer_{k}")(drop(f"{self.name}/{k}", nn.relu(x)))
        return x


def encoders(modalities: Sequence[Modality], outputs: int) -> list[Perceptron]:
    return [Perceptron((*each.hidden, outputs), each.classes) for each in modalities]


def decoders(modalities: Sequence[Modality]) -> list[Perceptron]:
    return [Perceptron((*each.hidden[::-1], each.size)) for each in modalities]


def reconstruction_loss(likelihood: str, output: Array, x: Array) -> Array:
    """Each row's negative log-likelihood, less its constant. Gaussians have unit variance."""
    if likelihood == "categorical":
        chosen = jnp.take_along_axis(output, x[:, None], axis=-1)[:, 0]
        return jax.nn.logsumexp(output, axis=-1) - chosen
    if likelihood == "bernoulli":
        return jnp.sum(jax.nn.softplus(output) - as_float(x) * output, axis=-1)
    return 0.5 * jnp.sum(jnp.square(output - x), axis=-1)


def fuse(codes: chex.Array, weights: chex.Array) -> chex.Array:
    """Equation 5.8, and with equal weights equation 5.1. Takes NumPy or JAX arrays.

    Args:
      codes: [rows, modalities, dimensions].
      weights: [rows, modalities], zero where a modality is missing.

    Returns:
      [rows, dimensions]; zero for a row without any weight.
    """
    whole = weights.sum(axis=1, keepdims=True)
    return (codes * (weights / (whole + (whole == 0)))[..., None]).sum(axis=1)


class Terms(NamedTuple):
    """The parts of equation 5.3 for each row. A missing modality's are zero."""

    prior: Array  # [rows]
    reconstruction: Array  # [rows, modalities]
    alignment: Array  # [rows, modalities]


class AlignedAutoencoder(nn.Module):
    """Encodes each modality, averages the codes, and decodes every modality from the average."""

    modalities: tuple[Modality, ...]
    dimensions: int

    def setup(self) -> None:
        self.encoder = encoders(self.modalities, self.dimensions)
        self.decoder = decoders(self.modalities)

    def encode(self, inputs: Sequence[Array], drop: Drop = keep) -> Array:
        """`[rows, modalities, dimensions]`: the u of the thesis."""
        return jnp.stack([net(x, drop) for net, x in zip(self.encoder, inputs, strict=True)], 1)

    def errors(self, latents: Sequence[Array], inputs: Sequence[Array]) -> Array:
        """`[rows, modalities]`: the loss of decoding each modality from a latent of its own."""
        parts = zip(self.modalities, self.decoder, latents, inputs, strict=True)
        losses = [reconstruction_loss(each.likelihood, net(z), x) for each, net, z, x in parts]
        return jnp.stack(losses, axis=1)

    def describe(self, inputs: Sequence[Array]) -> tuple[Array, Array]:
        """The codes, and `[rows, modalities, 2]` cues to how unusual each input is by itself.

        The cues are the logarithms of its error when decoded from its own code, and of that code's
        squared length.
        """
        codes = self.encode(inputs)
        errors = self.errors(jnp.unstack(codes, axis=1), inputs)
        return codes, jnp.log(jnp.stack([errors, jnp.sum(codes**2, axis=-1)], axis=-1) + 1e-3)

    def __call__(
        self, inputs: Sequence[Array], present: Array, jitter: Array | float = 0, drop: Drop = keep
    ) -> Terms:
        """`present` is `[rows, modalities]`. `jitter` samples the posterior of equation A.9."""
        chex.assert_shape(present, (len(inputs[0]), len(self.modalities)))
        codes = self.encode(inputs, drop)
        joint = fuse(codes, present)
        return Terms(
            prior=0.5 * jnp.sum(joint**2, axis=-1),
            reconstruction=present * self.errors([joint + jitter] * len(inputs), inputs),
            alignment=present * jnp.sum(jnp.square(joint[:, None] - codes), axis=-1),
        )
