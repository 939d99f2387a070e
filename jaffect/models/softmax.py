"""Cross-entropy over a large vocabulary, with its backward pass written out.

The `[tokens, words]` matrix is the largest thing in a language model's step. Here it is made once,
exponentiated once, and then only summed and multiplied: the division by each token's sum moves into
the small factors, and the one-hot targets become a gather and a scatter.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaffect.models.products import product, times


def _odds(features: Array, weights: Array, targets: Array, precision: str) -> tuple[Array, ...]:
    """Each word's probability over the likeliest's; its log for the targets; and their weights."""
    logits = times(features, weights.T, precision)
    peak, wanted = logits.max(axis=1), weights[targets].astype(jnp.float32)
    return jnp.exp(logits - peak[:, None]), jnp.sum(features * wanted, axis=1) - peak, wanted


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def cross_entropy(features: Array, weights: Array, targets: Array, precision: str) -> Array:
    """The negative log-probability of each target under `softmax(features @ weights.T)`.

    Args:
      features: [tokens, size].
      weights: [words, size].
      targets: [tokens], indices of words.
      precision: of the products' factors.

    Returns:
      [tokens], in nats.
    """
    odds, own, _ = _odds(features.astype(precision), weights.astype(precision), targets, precision)
    return jnp.log(odds.sum(axis=1)) - own


def _forward(
    features: Array, weights: Array, targets: Array, precision: str
) -> tuple[Array, tuple[Array, ...]]:
    features, weights = features.astype(precision), weights.astype(precision)
    odds, own, wanted = _odds(features, weights, targets, precision)
    total, odds = odds.sum(axis=1, keepdims=True), odds.astype(precision)
    d_features = times(odds, weights, precision) / total - wanted
    return jnp.log(total[:, 0]) - own, (features, targets, odds, total, d_features)


def _backward(precision: str, saved: tuple[Array, ...], d: Array) -> tuple[Array, Array, None]:
    features, targets, odds, total, d_features = saved
    scaled = d[:, None] * features
    d_weights = product((scaled / total).T, odds, precision).T.at[targets].add(-scaled)
    return d[:, None] * d_features, d_weights, None


cross_entropy.defvjp(_forward, _backward)
