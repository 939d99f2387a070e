"""Matrix products whose factors may be rounded to bfloat16. Sums are always in float32."""

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaffect import processor

PRECISIONS = ("bfloat16", "float32")


def worthwhile(precision: str) -> str:
    """`precision`, or float32 on a CPU that would have to emulate bfloat16."""
    emulated = jax.default_backend() == "cpu" and not processor.multiplies_bfloat16()
    return "float32" if emulated else precision


def _as_it_stands(x: Array, precision: str) -> Array:
    """Keeps XLA's CPU backend from folding a transposition into a product.

    Its bfloat16 kernel takes only plain row-major matrices.
    """
    if jax.default_backend() != "cpu" or precision == "float32":
        return x
    return lax.optimization_barrier(x.reshape(-1)).reshape(x.shape)


def times(a: Array, b: Array, precision: str) -> Array:
    """`a @ b`, for code that writes out its own backward pass."""
    a, b = (_as_it_stands(x.astype(precision), precision) for x in (a, b))
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def product(a: Array, b: Array, precision: str) -> Array:
    """`a @ b` for matrices. The two products of its backward pass have the same `precision`."""
    return _as_it_stands(times(a, b, precision), precision)


def _remember(a: Array, b: Array, precision: str) -> tuple[Array, tuple[Array, Array]]:
    return product(a, b, precision), (a, b)


def _backward(precision: str, saved: tuple[Array, Array], d: Array) -> tuple[Array, Array]:
    a, b = saved
    return product(d, b.T, precision), product(a.T, d, precision)


product.defvjp(_remember, _backward)
