"""Intervals that resample whole groups, since one speaker's rows are not independent."""

import warnings
from collections.abc import Callable

import numpy as np


def bootstrap(
    sums: np.ndarray,
    statistic: Callable[[np.ndarray], np.ndarray],
    level: float = 0.95,
    draws: int = 4000,
) -> np.ndarray:
    """A percentile bootstrap interval, widened as Student's t widens a normal one.

    Plain percentiles cover too little with as few groups as a corpus has speakers.

    Args:
      sums: [groups, ...], quantities that add over groups, such as confusion matrices.
      statistic: maps their totals, `[draws, ...]`, to scores, `[draws, scores...]`.
      level: the coverage.
      draws: how many resamples.

    Returns:
      [2, scores...]: the lower and upper ends; NaN with fewer than two groups.
    """
    groups, rng = len(sums), np.random.default_rng(0)
    if groups < 2:
        return np.full((2, *statistic(sums).shape[1:]), np.nan)
    even, sums = np.full(groups, 1 / groups), sums.astype(np.float64)
    scores = [
        statistic(np.tensordot(rng.multinomial(groups, even, 100), sums, 1))
        for _ in range(-(-draws // 100))
    ]
    from scipy import special  # `predict` is spared this import.

    t = special.stdtrit(groups - 1, (1 - level) / 2)
    tail = special.ndtr(t * np.sqrt(groups / (groups - 1)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An absent class.
        return np.nanquantile(np.concatenate(scores), [tail, 1 - tail], axis=0)
