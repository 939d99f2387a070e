"""Concordance and its relatives, from sums that add over rows and groups."""

import numpy as np


def moments(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each row's terms of the sums, `[rows, ..., 6]`; all zero where `target` is NaN.

    Both are `[rows, ...]`, or broadcast to that.
    """
    p, t = np.broadcast_arrays(np.asarray(predicted, float), np.asarray(target, float))
    terms = np.stack([np.ones_like(p), p, t, p * p, t * t, p * t], axis=-1)
    return np.where(np.isnan(t)[..., None], 0, terms)


def scores(sums: np.ndarray) -> np.ndarray:
    """From summed `moments`, `[..., 3]`: concordance, correlation and root mean squared error.

    All are NaN for no rows. A constant prediction or target has a correlation of 0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        _, p, t, pp, tt, pt = np.moveaxis(sums / sums[..., :1], -1, 0)
        covariance, least = pt - p * t, 1e-12 * (pp + tt)  # Less than that is rounding.
        spreads, unrelated = np.stack([pp - p * p, tt - t * t]), pp + tt - 2 * p * t
        agreement = np.where(unrelated <= least, 0, 2 * covariance / unrelated)
        correlation = np.where((spreads <= least).any(0), 0, covariance / np.sqrt(spreads.prod(0)))
    return np.stack([agreement, correlation, np.sqrt(np.maximum(0, pp + tt - 2 * pt))], axis=-1)


def concordance(predicted: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Lin's concordance correlation coefficient, over all the rows that have a target.

    Args:
      predicted: [utterances, attributes].
      target: [utterances, attributes], NaN for gaps.

    Returns:
      [attributes], in [-1, 1].
    """
    return scores(moments(predicted, target).sum(axis=0))[..., 0]
