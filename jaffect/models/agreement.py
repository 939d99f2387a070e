"""How well each modality of a row agrees with the row's other modalities.

A critic learns a score for pairs. On rows that it never saw, the true partner's rank among random
ones is uniform for an input that is unrelated to its partners, whatever the critic has learnt. So
ranks tell noise from signal where the codes of the training rows, which are memorised, cannot.
"""

import itertools
from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.models.ima import Drop, Modality, encoders, keep
from jaffect.models.importance import Total, cross_covariance, here

_RANDOM_PARTNERS = 255
_ROWS_AT_ONCE = 8192
_EDGES = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1])
_PSEUDO_ROWS = 10


class Critic(nn.Module):
    """`[rows, modalities, dimensions]` codes, whose dot products score pairs."""

    modalities: tuple[Modality, ...]
    dimensions: int

    @nn.compact
    def __call__(self, inputs: Sequence[Array], drop: Drop = keep) -> Array:
        nets = encoders(self.modalities, self.dimensions)
        return jnp.stack([net(x, drop) for net, x in zip(nets, inputs, strict=True)], axis=1)


def critic_loss(codes: Array, weight: Array, total: Total = here) -> Array:
    """Least squares between the centred dot product and p(a, b) / p(a) p(b) - 1, less a constant.

    It needs the batch's moments and no negative pairs. `weight` is `[rows, modalities]`.
    """
    loss, size = jnp.zeros(()), codes.shape[-1]
    for a, b in itertools.combinations(range(codes.shape[1]), 2):
        both = jnp.concatenate([codes[:, a], codes[:, b]], axis=1)
        moments = cross_covariance(both, both, weight[:, a] * weight[:, b], total)
        loss += 0.5 * jnp.sum(moments[:size, :size] * moments[size:, size:])
        loss -= jnp.trace(moments[:size, size:])
    return loss


def ranks(own: np.ndarray, partners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of random partners that score higher than each row's own: a p-value.

    Both are `[rows, dimensions]`. Ties are broken at random, which keeps chance uniform.
    """
    found = np.empty(len(own))
    for start in range(0, len(own), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        others = partners[rng.integers(len(partners), size=_RANDOM_PARTNERS)]
        true = np.sum(own[rows] * partners[rows], axis=1, keepdims=True)
        margins, rounding = own[rows] @ others.T - true, 1e-5 * np.abs(true)
        above, level = (margins > rounding).sum(axis=1), (np.abs(margins) <= rounding).sum(axis=1)
        found[rows] = (above + rng.uniform(size=len(true)) * (level + 1)) / (_RANDOM_PARTNERS + 1)
    return found


def evidence(ranked: np.ndarray, known: np.ndarray) -> np.ndarray:
    """log R for each rank: its density among the `known` ranks, over its density by chance."""
    density = np.histogram(known, _EDGES)[0] / np.diff(_EDGES) + _PSEUDO_ROWS
    return np.log(density / (len(known) + _PSEUDO_ROWS))[np.digitize(ranked, _EDGES[1:-1])]
