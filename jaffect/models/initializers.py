"""How weights start."""

import flax.linen as nn
import jax
from flax.typing import Initializer
from jax import Array

LECUN = nn.initializers.lecun_normal()  # The default of `nn.Dense`.


def uniform(bound: float) -> Initializer:
    def draw(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape, minval=-bound, maxval=bound)

    return draw


def if_new(module: nn.Module, initializer: Initializer) -> Initializer:
    """Flax traces a given weight's initializer only to check its shape, and zeros are quick."""
    return initializer if module.is_mutable_collection("params") else nn.initializers.zeros
