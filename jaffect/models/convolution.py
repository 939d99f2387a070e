"""Two stages of convolution, max pooling and ReLU, in a form for accelerators and one for CPUs.

XLA's own convolutions are slow on a CPU for layers with one input channel or ten output channels.
There both layers are plain matrix products, with the images as the innermost axis.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Layer = tuple[Array, Array]  # The kernel, [size, size, inputs, filters], and the bias.

BLOCK = 32  # Images at a time. A row of their first layer then fits a core's cache.
_LANES = 8  # A product whose width fills whole vectors is a third faster.
_MOST_BLOCKS = 4  # Each is compiled.


def output_side(side: int, kernel: int, pool: int) -> int:
    """What both stages leave of an image's side. It is under 1 if they do not fit."""
    return ((side - kernel + 1) // pool - kernel + 1) // pool


def _pooled(x: Array, pool: int) -> Array:
    """`[rows, height, width, channels]`, with any remainder cut off."""
    side = x.shape[1] // pool
    windows = x[:, : side * pool, : side * pool].reshape(len(x), side, pool, side, pool, -1)
    return windows.max(axis=(2, 4))


def on_accelerator(images: Array, first: Layer, second: Layer, pool: int) -> Array:
    """Maps `[rows, side, side]` to `[rows, y * filters * x]`."""
    x, axes = images[..., None], ("NHWC", "HWIO", "NHWC")
    for kernel, bias in (first, second):
        x = lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=axes)
        x = jax.nn.relu(_pooled(x, pool) + bias)
    return x.swapaxes(2, 3).reshape(len(x), -1)


def _tag_mask(pool: int) -> int:
    return (1 << (pool**2 - 1).bit_length()) - 1


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _winners(windows: Array, pool: int) -> Array:
    """Pools and rectifies `[a, pool, b, pool, ...]`. The result's last bits say which place won.

    Positive floats are ordered as their bits are, so one integer maximum finds value and place.
    """
    bits, mask = lax.bitcast_convert_type(windows, jnp.int32), _tag_mask(pool)
    places = enumerate(itertools.product(range(pool), repeat=2))
    tagged = [(bits[:, y, :, x] & ~mask) | (mask - place) for place, (y, x) in places]
    best = functools.reduce(jnp.maximum, tagged)
    return lax.bitcast_convert_type(jnp.where(best > mask, best, 0), jnp.float32)


def _winners_forward(windows: Array, pool: int) -> tuple[Array, Array]:
    winners = _winners(windows, pool)
    return winners, winners


def _winners_backward(pool: int, winners: Array, cotangent: Array) -> tuple[Array]:
    bits, mask = lax.bitcast_convert_type(winners, jnp.int32), _tag_mask(pool)
    place = jnp.where(bits > 0, mask - (bits & mask), -1)[:, None, :, None]
    won = place == np.arange(pool**2).reshape(pool, 1, pool, *[1] * (winners.ndim - 2))
    return (jnp.where(won, cotangent[:, None, :, None], 0),)


_winners.defvjp(_winners_forward, _winners_backward)


@jax.custom_vjp
def _first_stage(weights: Array, patches: Array) -> Array:
    """`[pool, filters, taps]` by `[y, pool, taps, columns]`, to `[y, filters, columns]`.

    The products are the network's largest array, so only a row of them exists at a time.
    """
    pool, filters, taps = weights.shape
    both = jnp.tile(weights.reshape(-1, taps), (pool, 1, 1))

    def row(own: Array) -> Array:
        products = both @ own
        return _winners(products.reshape(1, pool, 1, pool, filters, -1), pool)[0, 0]

    return lax.map(row, patches)


def _first_forward(weights: Array, patches: Array) -> tuple[Array, tuple]:
    winners = _first_stage(weights, patches)
    return winners, (weights, patches, winners)


def _first_backward(kept: tuple, cotangent: Array) -> tuple[Array, None]:
    weights, patches, winners = kept
    pool, filters, taps = weights.shape

    def row(total: Array, own: tuple[Array, Array, Array]) -> tuple[Array, None]:
        (products,) = _winners_backward(pool, own[1][None, None], own[2][None, None])
        return total + products.reshape(pool, pool * filters, -1) @ own[0].mT, None

    start = jnp.zeros((pool, pool * filters, taps))
    total, _ = lax.scan(row, start, (patches, winners, cotangent))
    return total.sum(axis=0).reshape(weights.shape), None


_first_stage.defvjp(_first_forward, _first_backward)


def _window_weights(layer: Layer, pool: int) -> Array:
    """`[pool, filters, taps]`: the kernel at each height in a pooling window, then the bias."""
    kernel, bias = layer
    lowered = [jnp.pad(kernel[:, :, 0], [(y, pool - 1 - y), (0, 0), (0, 0)]) for y in range(pool)]
    taps = jnp.stack([jnp.vstack([own.reshape(-1, len(bias)), bias]).T for own in lowered])
    return jnp.pad(taps, [(0, 0), (0, 0), (0, -taps.shape[2] % _LANES)])


def _window_patches(images: Array, size: int, pool: int) -> Array:
    """`[y, pool, taps, x * rows]`: the pixels under each column of a pooling window, and ones."""
    side = (images.shape[1] - size + 1) // pool
    pixels, reach = _transposed(images.reshape(len(images), -1)), side * pool
    pixels = pixels.reshape(*images.shape[1:], -1)
    cut = [pixels[:, x : x + reach].reshape(len(pixels), side, pool, -1) for x in range(size)]
    strips = jnp.stack([strip.swapaxes(1, 2) for strip in cut], axis=2)
    strips = strips.reshape(len(pixels), pool, size, -1)
    taps = [strips[y : y + reach : pool] for y in range(size + pool - 1)]
    ones = jnp.ones((side, pool, 1 + -(len(taps) * size + 1) % _LANES, strips.shape[3]))
    return jnp.concatenate([*taps, ones], axis=2)


def _transposed(x: Array) -> Array:
    """`x.T` as a product. XLA would fuse a transpose into its neighbours, and unvectorise them."""
    if len(x) < x.shape[1]:
        return x.T @ np.eye(len(x), dtype=np.float32)
    return jnp.matmul(np.eye(x.shape[1], dtype=np.float32), x.T)


def _fourier(height: int) -> np.ndarray:
    """`[frequencies, 2, height]`: orthogonal cosines and sines, of which none is constant."""
    pairs = -(-height // 2)
    angles = np.pi * np.outer(np.arange(pairs) + 0.5, np.arange(height)) / pairs
    return np.stack([np.cos(angles), np.sin(angles)], axis=1).astype(np.float32)


def _spectral_weights(kernel: Array, height: int) -> Array:
    """`[frequencies, 2 * size * filters, 2 * inputs]`: the kernel's columns as complex factors."""
    cos, sin = _fourier(height)[..., : len(kernel)].transpose(1, 0, 2)
    parts = jnp.einsum("uqy,yxif->uqxfi", np.stack([cos, sin], 1), kernel)
    real, imaginary = jnp.unstack(parts.reshape(len(cos), 2, -1, kernel.shape[2]), axis=1)
    return jnp.block([[real, imaginary], [-imaginary, real]])


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _along_rows(weights: Array, spectra: Array, size: int, rows: int) -> Array:
    """One product over the channels, then shifted sums, which have only the few filters to move."""
    products = (weights @ spectra).reshape(2 * len(weights), size, -1, spectra.shape[2])
    width = spectra.shape[2] - (size - 1) * rows
    return functools.reduce(
        jnp.add, [products[:, i, :, i * rows :][..., :width] for i in range(size)]
    )


def _rows_forward(weights: Array, spectra: Array, size: int, rows: int) -> tuple[Array, tuple]:
    return _along_rows(weights, spectra, size, rows), (weights, spectra)


def _rows_backward(size: int, rows: int, kept: tuple, cotangent: Array) -> tuple[Array, Array]:
    weights, spectra = kept
    margin, width = (size - 1) * rows, spectra.shape[2]
    padded = jnp.pad(cotangent, [(0, 0), (0, 0), (margin, margin)])
    shifted = jnp.stack([padded[..., margin - i * rows :][..., :width] for i in range(size)], 1)
    products = shifted.reshape(len(weights), -1, width)
    return products @ spectra.mT, weights.mT @ products


_along_rows.defvjp(_rows_forward, _rows_backward)


def _second_stage(x: Array, weights: Array, bias: Array, size: int, pool: int) -> Array:
    """From `[y, inputs, x * rows]` to `[rows, y * filters * x]`.

    A Fourier transform down the columns turns a product for each of the kernel's rows into two.
    """
    height, filters = len(x), len(bias)
    rows, side = x.shape[2] // height, (height - size + 1) // pool
    basis = _fourier(height).reshape(-1, height)
    spectra = (basis @ x.reshape(height, -1)).reshape(len(weights), -1, x.shape[2])
    sums = _along_rows(weights, spectra, size, rows)[..., : side * pool * rows]
    inverse = basis.T[: side * pool] / len(weights)
    maps = (inverse @ sums.reshape(len(basis), -1)).reshape(side, pool, filters, -1)
    windows = (maps + bias[:, None]).reshape(side, pool, filters * side, pool, rows)
    return _transposed(_winners(windows, pool).reshape(-1, rows))


def on_cpu(images: Array, first: Layer, second: Layer, pool: int) -> Array:
    """The same as `on_accelerator`, but it gives the images no gradient."""
    size = len(first[0])
    window = _window_weights(first, pool)
    spectral = _spectral_weights(second[0], (images.shape[1] - size + 1) // pool)

    def block(own: Array) -> Array:
        hidden = _first_stage(window, _window_patches(own, size, pool))
        return _second_stage(hidden, spectral, second[1], size, pool)

    blocks = jnp.array_split(images, min(math.ceil(len(images) / BLOCK), _MOST_BLOCKS))
    return jnp.concatenate([block(own) for own in blocks])
