"""The importance networks and their losses (thesis section 5.2.2).

The losses are functions of a whole batch's moments. `total` sums over the devices that share the
batch, so that their number does not matter.
"""

from collections.abc import Callable, Sequence
from typing import Any

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaffect.models.ima import Drop, Modality, Perceptron, keep

Total = Callable[[Any], Any]

_TINY = 1e-6
_CUE_WIDTH = 16
_CONVEX_WEIGHT = 0.3


def here(sums: Any) -> Any:
    """The `total` of a batch that is all on one device."""
    return sums


def weighted_mean(x: Array, weight: Array, total: Total = here) -> Array:
    """The mean over the leading axis; zero if no row has any weight. The two broadcast."""
    sums, mass = total((jnp.sum(x * weight, axis=0), jnp.sum(weight, axis=0)))
    return sums / jnp.maximum(mass, _TINY)


def cross_covariance(a: Array, b: Array, weight: Array, total: Total = here) -> Array:
    """Of `[rows, m]` and `[rows, n]` under `[rows]` weights, about their weighted means."""
    chex.assert_equal_shape_prefix([a, b, weight], 1)
    weight = weight[:, None]
    a, b = (x - weighted_mean(x, weight, total) for x in (a, b))
    products, mass = total((jnp.matmul((a * weight).T, b, precision="highest"), weight.sum()))
    return products / jnp.maximum(mass, _TINY)


def cross_covariance_loss(
    code: Array, partner: Array, rejection: Array, total: Total = here
) -> Array:
    """Equations 5.4 and 5.5: how much the rejected rows of a modality still covary.

    Args:
      code: [rows, dimensions], the modality's u.
      partner: [rows, dimensions]; as printed, the joint z.
      rejection: [rows], 1 - y, and zero for rows that do not count.
      total: sums over devices.
    """
    return jnp.sum(jnp.square(cross_covariance(partner, code, rejection, total)))


def prior_loss(mean_importance: Array, importance_prior: Array) -> Array:
    """Equation 5.6: the divergence between two Bernoulli distributions."""
    mean = jnp.clip(mean_importance, _TINY, 1 - _TINY)
    kept = mean * jnp.log(mean / importance_prior)
    return kept + (1 - mean) * jnp.log((1 - mean) / (1 - importance_prior))


def evidence_loss(logits: Array, evidence: Array) -> Array:
    """-log(y R + 1 - y): an input is informative with probability y, and otherwise unrelated.

    `evidence` is log R, from `agreement.evidence`. The best y for a kind of input is 0 if it agrees
    with its partners by chance alone, and 1 if it agrees as well as the average input or better.

    That loss is flat near y = 1, where a network soon sends every input and then stays. So a convex
    term is added: a logistic loss on the sign of the evidence, weighted so that it does not move
    the boundary y = 0.5.
    """
    mixture = jax.nn.softplus(logits) - jax.nn.softplus(logits + evidence)
    vote = jnp.tanh(evidence / 2)
    return mixture + _CONVEX_WEIGHT * jnp.abs(vote) * jax.nn.softplus(-jnp.sign(vote) * logits)


class ImportanceNetworks(nn.Module):
    """For each modality, the logit of y from that modality alone."""

    modalities: tuple[Modality, ...]
    hidden: tuple[int, ...]

    @nn.compact
    def __call__(
        self, inputs: Sequence[Array], cues: Array, drop: Drop = keep
    ) -> tuple[Array, list[Array]]:
        """Gives `[rows, modalities]` logits, and each network's top layer.

        `cues`, `[rows, modalities, 2]`, are those of `AlignedAutoencoder.describe`, standardised.
        They have a path of their own, or a wide input would drown them.
        """
        logits, tops = [], []
        for j, (each, x) in enumerate(zip(self.modalities, inputs, strict=True)):
            top = nn.relu(Perceptron(self.hidden, each.classes, name=f"input_{j}")(x, drop))
            output = nn.Dense(1, kernel_init=nn.initializers.zeros, name=f"output_{j}")
            cued = Perceptron((_CUE_WIDTH, 1), name=f"cue_{j}")(cues[:, j])
            logits.append(output(top) + cued)
            tops.append(top)
        return jnp.concatenate(logits, axis=1), tops
