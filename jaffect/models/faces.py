"""From crops of faces to the CNN's inputs: normalisation (section 3.3.2) and augmentation."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.models.noise import Noise

_TINY = 1e-3  # A quarter of a grey level.


def _blur(side: int, deviation: float) -> np.ndarray:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(side), np.arange(side)) / deviation) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def contrast(crops: Any, pixels: float) -> Any:
    """Scales `[rows, side, side]` of 8 bits to 0..1, in NumPy or JAX, and evens out the lighting.

    Each pixel loses the mean, and is divided by the deviation, of a Gaussian window of so many
    `pixels`. With 0, the crops are only scaled.
    """
    x = crops.astype(np.float32) / 255
    if not pixels:
        return x
    blur = _blur(x.shape[-1], pixels)
    detail = x - blur @ x @ blur.T
    deviation = (blur @ detail**2 @ blur.T) ** 0.5
    return detail / (deviation + deviation.mean(axis=(1, 2), keepdims=True) / 2 + _TINY)


def standardise(x: Array) -> Array:
    """Caffe's mean-variance normalisation of each of `[rows, side, side]`."""
    centred = x - x.mean(axis=(1, 2), keepdims=True)
    return centred / (jnp.sqrt(jnp.mean(centred**2, axis=(1, 2), keepdims=True)) + _TINY)


def augment(x: Array, noise: Noise, mirror: bool, shift: float, zoom: float) -> Array:
    """Mirrors half of `[rows, side, side]`, and crops each anew. Edges are repeated outwards.

    The crop moves by up to `shift` pixels, and its side changes by up to the share `zoom`.
    """
    side = x.shape[-1]
    places, middle = np.arange(side, dtype=np.float32), (side - 1) / 2
    scale = noise.uniform("zoom", 1, low=1 - zoom, high=1 + zoom)

    def resampling(purpose: str, step: Array) -> Array:
        source = (
            middle + noise.uniform(purpose, 1, low=-shift, high=shift) + step * (places - middle)
        )
        return jnp.maximum(0, 1 - jnp.abs(jnp.clip(source, 0, side - 1)[..., None] - places))

    direction = jnp.where(noise.uniform("mirror", 1) < 0.5 * mirror, -1, 1)
    return resampling("down", scale) @ x @ resampling("across", scale * direction).mT
