"""The variational baselines of thesis section 5.4.2.

Each gives, for every row, its reconstruction losses `[rows, modalities]`, its divergence from the
prior, and its divergence between encoders; and `embed` gives its posterior means.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaffect.models import ima
from jaffect.models.ima import Drop, Modality, Terms, keep

# Standard normal `[rows, dimensions]` for a named purpose.
Draw = Callable[[str], Array]


class Gaussian(NamedTuple):
    mean: Array
    log_variance: Array

    @classmethod
    def of(cls, output: Array) -> "Gaussian":
        mean, raw = jnp.split(output, 2, axis=-1)
        return cls(mean, 12 * jnp.tanh(raw / 12))  # Bounded, so that no precision overflows.

    def sample(self, normal: Array) -> Array:
        return self.mean + jnp.exp(0.5 * self.log_variance) * normal


STANDARD = Gaussian(0.0, 0.0)  # type: ignore[arg-type]


def divergence(q: Gaussian, p: Gaussian = STANDARD) -> Array:
    """KL(q || p) for each row."""
    ratio = q.log_variance - p.log_variance
    distance = jnp.square(q.mean - p.mean) * jnp.exp(-p.log_variance)
    return 0.5 * jnp.sum(jnp.exp(ratio) + distance - 1 - ratio, axis=-1)


def product_of_experts(experts: Sequence[Gaussian], present: Array) -> Gaussian:
    """Equation A.10 over the `present` experts, `[rows, experts]`, and the standard prior."""
    means, log_variances = (jnp.stack(part, axis=1) for part in zip(*experts, strict=True))
    precisions = present[..., None] * jnp.exp(-log_variances)
    precision = 1 + precisions.sum(axis=1)
    return Gaussian((means * precisions).sum(axis=1) / precision, -jnp.log(precision))


class _Variational(nn.Module):
    modalities: tuple[Modality, ...]
    dimensions: int

    def setup(self) -> None:
        self.encoder = ima.encoders(self.modalities, 2 * self.dimensions)
        self.decoder = ima.decoders(self.modalities)

    def experts(self, inputs: Sequence[Array], drop: Drop = keep) -> list[Gaussian]:
        return [Gaussian.of(net(x, drop)) for net, x in zip(self.encoder, inputs, strict=True)]

    def terms(
        self, posteriors: Sequence[Gaussian], inputs: Sequence[Array], normal: Array
    ) -> tuple[Array, Array]:
        """Each modality's loss when decoded from its posterior, and that posterior's divergence."""
        errors = [
            ima.reconstruction_loss(each.likelihood, net(q.sample(normal)), x)
            for each, net, q, x in zip(
                self.modalities, self.decoder, posteriors, inputs, strict=True
            )
        ]
        return jnp.stack(errors, axis=1), jnp.stack([divergence(q) for q in posteriors], axis=1)


class UnimodalVAEs(_Variational):
    """An independent VAE for each modality. `embed` lays their means side by side."""

    def embed(self, inputs: Sequence[Array], present: Array) -> Array:
        means = jnp.stack([q.mean for q in self.experts(inputs)], axis=1)
        return (means * present[..., None]).reshape(len(means), -1)

    def __call__(
        self, inputs: Sequence[Array], present: Array, draw: Draw, drop: Drop = keep
    ) -> Terms:
        errors, divergences = self.terms(self.experts(inputs, drop), inputs, draw("own"))
        return Terms((present * divergences).sum(axis=1), present * errors, jnp.zeros_like(errors))


class MVAE(_Variational):
    """Wu and Goodman (2018): a product of experts, trained on the joint bound and each single one.

    Their further bounds on random subsets, which only three or more modalities have, are left out.
    """

    def embed(self, inputs: Sequence[Array], present: Array) -> Array:
        return product_of_experts(self.experts(inputs), present).mean

    def __call__(
        self, inputs: Sequence[Array], present: Array, draw: Draw, drop: Drop = keep
    ) -> Terms:
        experts = self.experts(inputs, drop)
        joint = product_of_experts(experts, present)
        singles = [product_of_experts([q], jnp.ones((len(present), 1))) for q in experts]
        together, _ = self.terms([joint] * len(inputs), inputs, draw("joint"))
        alone, divergences = self.terms(singles, inputs, draw("own"))
        prior = divergence(joint) + (present * divergences).sum(axis=1)
        return Terms(prior, present * (together + alone), jnp.zeros_like(alone))


class JMVAE(_Variational):
    """JMVAE-KL of Suzuki et al. (2016): a joint encoder that each single encoder learns to match.

    A row that lacks a modality uses the product of its single encoders.
    """

    def setup(self) -> None:
        super().setup()
        width = max(2 * self.dimensions, *(w for each in self.modalities for w in each.hidden))
        shallow = [each._replace(hidden=each.hidden[:-1]) for each in self.modalities]
        self.tower, self.head = ima.encoders(shallow, width), nn.Dense(2 * self.dimensions)

    def joint(
        self, inputs: Sequence[Array], present: Array, experts: Sequence[Gaussian], drop: Drop
    ) -> Gaussian:
        top = sum(net(x, drop) for net, x in zip(self.tower, inputs, strict=True))
        whole = Gaussian.of(self.head(drop("head", nn.relu(top))))
        complete = present.all(axis=1, keepdims=True)
        partial = product_of_experts(experts, present)
        return jax.tree.map(lambda a, b: jnp.where(complete, a, b), whole, partial)

    def embed(self, inputs: Sequence[Array], present: Array) -> Array:
        return self.joint(inputs, present, self.experts(inputs), keep).mean

    def __call__(
        self, inputs: Sequence[Array], present: Array, draw: Draw, drop: Drop = keep
    ) -> Terms:
        experts = self.experts(inputs, drop)
        joint = self.joint(inputs, present, experts, drop)
        errors, _ = self.terms([joint] * len(inputs), inputs, draw("joint"))
        between = jnp.stack([divergence(joint, q) for q in experts], axis=1)
        return Terms(divergence(joint), present * errors, present * between)


BASELINES: dict[str, type[_Variational]] = {"vae": UnimodalVAEs, "mvae": MVAE, "jmvae": JMVAE}
