"""Standardising vectors of functionals, which are many, and have far outliers."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.engine.devices import Tree

_FURTHEST = 6.0
_COLUMNS_AT_ONCE = 256


def fit(features: np.ndarray, rows: np.ndarray) -> Tree:
    """Each column's `mean` and `gain` over the chosen rows. A constant column has no gain."""
    moments = []
    for at in range(0, features.shape[1], _COLUMNS_AT_ONCE):
        block = features[rows, at : at + _COLUMNS_AT_ONCE].astype(np.float64)
        moments.append((block.mean(axis=0), block.std(axis=0)))
    mean, deviation = np.concatenate(moments, axis=1)
    varies = deviation > 1e-7 * np.abs(mean) + 1e-30
    gain = varies / np.where(varies, deviation, 1)
    return {"mean": mean.astype(np.float32), "gain": gain.astype(np.float32)}


def standardised(scaler: Tree, features: Array) -> Array:
    """In deviations from the mean, and no further than six."""
    return jnp.clip((features - scaler["mean"]) * scaler["gain"], -_FURTHEST, _FURTHEST)
