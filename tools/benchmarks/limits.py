"""The machine's limits: its best rate of matrix products, and of memory traffic."""

import functools
from typing import NamedTuple

import numpy as np

from benchmarks import harness
from benchmarks.harness import ON_GPU, Case, Side, Work

_SHAPE = (8192, 8192, 8192) if ON_GPU else (1536, 512, 2048)  # The fastest that we found.
_VALUES = 1 << (28 if ON_GPU else 26)
_CALLS = 8


def _repeated(name: str) -> Work:
    """Every device works on arrays that are already in place, and on its own share of the rows."""
    import jax
    import jax.numpy as jnp

    from jaffect import engine

    engine.configure()
    devices, (rows, inner, columns) = jax.local_device_count(), _SHAPE
    rows, narrow = rows // devices * _parts(), jnp.float16 if ON_GPU else jnp.bfloat16
    given = narrow if name == "half" else jnp.float32
    made = given if ON_GPU else jnp.float32  # XLA's fast product on a CPU sums in 32 bits.
    shapes = [(rows, columns), (rows, inner), (inner, columns)]
    if name == "traffic":
        shapes = [(1, _VALUES // devices)]
    keys = jax.random.split(jax.random.key(0), devices)

    def drawn(key: jax.Array) -> list[jax.Array]:
        types = zip(shapes, (made, given, given), strict=False)
        return [jax.random.normal(key, shape, dtype) for shape, dtype in types]

    def one(out: jax.Array, *factors: jax.Array) -> jax.Array:
        return jnp.matmul(*factors, preferred_element_type=made) if factors else out + 1

    arrays, parallel = jax.pmap(drawn)(keys), jax.pmap(one, donate_argnums=0)

    def work() -> None:
        for _ in range(_CALLS):
            arrays[0] = parallel(*arrays)
        arrays[0].block_until_ready()

    return work


def _parts() -> int:
    return 1 if ON_GPU else harness.CORES


_NAMES = ("single", "half", "traffic")
CASE = Case("Limits", {name: Side(functools.partial(_repeated, name)) for name in _NAMES}, _CALLS)


class Limits(NamedTuple):
    """Operations a second in float32 (TensorFloat-32 on a GPU) and in 16 bits; bytes a second."""

    single: float
    half: float
    traffic: float

    @classmethod
    def measure(cls, budget_seconds: float) -> "Limits":
        rates = {}
        timings = harness.time_apart([(CASE, name) for name in _NAMES], budget_seconds)
        for name, timing in zip(_NAMES, timings, strict=True):
            if isinstance(timing, str):
                raise RuntimeError(f"the machine's limits could not be measured: {timing}")
            amount = 8 * _VALUES if name == "traffic" else 2 * np.prod(_SHAPE) * _parts()
            rates[name] = float(amount / timing.seconds)
        return cls(**rates)

    def share(self, case: Case, seconds: float) -> float | None:
        """The least time that `case` could take, over `seconds`."""
        products = case.flops / (self.half if case.half else self.single)
        return max(products, case.traffic / self.traffic) / seconds or None
