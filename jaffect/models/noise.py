"""Random numbers for training that depend on (key, row) and not on the device count."""

import math
import zlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def _mix(x: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


class Noise:
    """Draws `[rows, ...]` arrays by hashing (key, purpose, row, position).

    The hash fuses into the operation that uses it. On a CPU, `jax.random`'s Threefry takes as long
    over a dropout mask as these small models take over their products.
    """

    def __init__(self, key: Array, rows: Array) -> None:
        """`rows` gives each row's place in the whole batch."""
        self._words, self._rows = jax.random.key_data(key), rows.astype(jnp.uint32)

    def uniform(self, purpose: str, *shape: int, low: float = 0.0, high: float = 1.0) -> Array:
        """`[rows, *shape]`, between `low` and `high`. Each purpose has its own stream."""
        stream = _mix(self._words[0] ^ np.uint32(zlib.crc32(purpose.encode())))
        seeds = _mix(_mix(self._rows + stream) ^ self._words[1])
        positions = lax.iota(jnp.uint32, math.prod(shape)).reshape(shape) * np.uint32(0x9E3779B9)
        bits = _mix(seeds.reshape(-1, *[1] * len(shape)) ^ positions)
        unit = ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23
        return low + (high - low) * unit

    def normal(self, purpose: str, *shape: int) -> Array:
        return math.sqrt(2) * lax.erf_inv(self.uniform(purpose, *shape, low=-1.0))

    def drop(self, purpose: str, x: Array, rate: float | Array) -> Array:
        """Sets a share of `x`, `[rows, ...]`, to zero, and leaves the rest as it is."""
        return jnp.where(self.uniform(purpose, *x.shape[1:]) < rate, 0, x)


def perturb(params: dict, key: Array, deviation: float | Array) -> dict:
    """Adds Gaussian noise to every weight, the same for all rows and devices."""
    noise = Noise(key, jnp.zeros(1))

    def noisy(path: tuple, weight: Array) -> Array:
        return weight + deviation * noise.normal(jax.tree_util.keystr(path), *weight.shape)[0]

    return jax.tree.map_with_path(noisy, params)
