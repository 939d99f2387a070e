"""The L1 subproblem, by iterative shrinkage and thresholding (ISTA)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax


def soft_threshold(x: Array, threshold: Array | float) -> Array:
    """Shrinks `x` towards zero: the proximal operator of the L1 norm."""
    return x - jnp.clip(x, -threshold, threshold)


def ista(
    target: Array,
    sparsity: Array | float,
    operator: Callable[[Array], Array] = lambda w: w,
    squared_norm: float = 1.0,
    tolerance: float = 1e-6,
    most_steps: int = 1000,
) -> Array:
    """Minimises `|operator(w) - target|² + sparsity |w|₁` for one vector. Use `vmap` for many.

    Args:
      target: [samples].
      sparsity: the thesis's λ.
      operator: linear, from `[samples]` to `[samples]`. With the identity, as in Algorithm 1, the
        first step lands on the minimum and the second confirms it.
      squared_norm: at least the operator's largest singular value, squared.
      tolerance: stops when a step moves no entry by more than this share of its size.
      most_steps: stops regardless.
    """
    adjoint = jax.linear_transpose(operator, target)

    def step(w: Array) -> Array:
        moved = w - adjoint(operator(w) - target)[0] / squared_norm
        return soft_threshold(moved, sparsity / (2 * squared_norm))

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        return state[1], step(state[1]), state[2] + 1

    def moving(state: tuple[Array, Array, Array]) -> Array:
        w, following, count = state
        excess = jnp.abs(following - w) - tolerance * (jnp.abs(w) + sparsity)
        # As a product, which a CPU runs several times as fast as a maximum.
        return (jnp.maximum(excess, 0) @ jnp.ones_like(excess) > 0) & (count < most_steps)

    first = step(jnp.zeros_like(target))
    return lax.while_loop(moving, advance, (first, step(first), jnp.int32(2)))[1]
