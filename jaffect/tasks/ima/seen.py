"""Recognises rows that a model was trained on, in any order and under any name."""

from collections.abc import Sequence

import numpy as np

from jaffect.data.paired import Paired

_KEPT = 256
_ROWS_AT_ONCE = 4096
_ODD = np.uint64(0x9E3779B97F4A7C15)


def _hashes(data: Paired) -> np.ndarray:
    """`[rows]`, of the modalities that have columns. Classes alone repeat by chance."""
    found = np.zeros(len(data), np.uint64)
    for items, index in zip(data.items.values(), data.index.T, strict=True):
        if items.ndim == 1:
            continue
        factors = np.cumprod(np.full(items.shape[1] + 1, _ODD))
        for start in range(0, len(data), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            bits = items[index[rows]].astype(np.float32).view(np.uint32)
            found[rows] = (found[rows] + (bits @ factors[1:]) * (index[rows] >= 0)) * factors[-1]
    return found >> np.uint64(12)  # As many bits as every JSON reader keeps.


def sample(data: Paired) -> list[int]:
    """The lowest hashes of the rows; none if rows of this kind often repeat."""
    distinct = np.unique(_hashes(data))
    return distinct[:_KEPT].tolist() if len(distinct) > 0.9 * len(data) else []


def share(known: Sequence[int], data: Paired) -> float:
    """Estimates how much of `data` is among the rows whose `sample` is `known`."""
    hashes = _hashes(data)
    comparable = hashes[hashes <= max(known, default=-1)]
    return float(np.isin(comparable, np.array(known, np.uint64)).mean()) if len(comparable) else 0.0
