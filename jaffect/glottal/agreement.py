"""How alike two estimates of the flow derivative are, frame by frame (thesis Table 4.2)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import prediction, tiling

MEASURES = ("pearson", "lsd_db")
_FLOOR = 1e-10  # Of a spectrum whose power sums to 1.


def _compare(estimate: Array, reference: Array) -> Array:
    def unit(rows: Array) -> Array:
        return rows / jnp.maximum(jnp.linalg.norm(rows, axis=1, keepdims=True), 1e-18)

    def decibels(frames: Array) -> Array:
        amplitude = unit(jnp.abs(jnp.fft.rfft(frames * prediction.hann(frames.shape[1]))))
        return 10 * jnp.log10(amplitude**2 + _FLOOR)

    first, second = (unit(x - x.mean(axis=1, keepdims=True)) for x in (estimate, reference))
    distortion = jnp.sqrt(jnp.mean((decibels(first) - decibels(second)) ** 2, axis=1))
    return jnp.stack([jnp.sum(first * second, axis=1), distortion], axis=1)


_compare_all = tiling.over_rows(_compare)


def compare(estimate: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Pearson's correlation and log-spectral distortion. Neither depends on either signal's gain.

    Args:
      estimate: [frames, samples].
      reference: [frames, samples].

    Returns:
      [frames, len(MEASURES)].
    """
    return _compare_all(estimate.astype(np.float32), reference.astype(np.float32))
