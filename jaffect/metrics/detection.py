"""Scores for several binary labels at once: 2AFC, F1 and accuracy (thesis section 3.3.5)."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaffect.metrics.intervals import bootstrap

MEASURES = ("2afc", "f1", "accuracy")


def _wins(scores: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """The share of `rivals` that each score beats. A tie, or a NaN on either side, is half."""
    known = np.sort(rivals[~np.isnan(rivals)])
    beaten = np.searchsorted(known, scores, "left") + np.searchsorted(known, scores, "right")
    shares = (beaten + len(rivals) - len(known)) / (2 * max(1, len(rivals)))
    return np.where(np.isnan(scores), 0.5, shares)


def _tallies(labels: np.ndarray, scores: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`[groups, labels, 2, 3]`: the absent and the present rows' count, hits and 2AFC wins."""
    sums = np.zeros((groups.max() + 1, labels.shape[1], 2, 3))
    for label, value in np.ndindex(sums.shape[1:3]):
        own, others = labels[:, label] == value, labels[:, label] == 1 - value
        signed = scores[:, label] * (2 * value - 1)
        hits = (scores[own, label] > 0.5) == value
        for k, weights in enumerate([None, hits, _wins(signed[own], signed[others])]):
            sums[:, label, value, k] = np.bincount(groups[own], weights, len(sums))
    return sums


def _measures(sums: np.ndarray, two_afc: np.ndarray | None = None) -> np.ndarray:
    """From `[..., labels, 2, 3]` to `[..., labels + 1, 3]`. The last row is the labels' mean.

    Given the whole sample's `two_afc`, a resample's is taken to first order in each row's wins, as
    in DeLong's and Obuchowski's variances. That makes it a sum over groups.
    """
    rows, hits, wins = np.moveaxis(sums, -1, 0)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        shares = wins / rows
        ranked = shares.mean(axis=-1) if two_afc is None else shares.sum(axis=-1) - two_afc
        f1 = 2 * hits[..., 1] / (hits[..., 1] + rows.sum(axis=-1) - hits[..., 0])
        each = np.stack([ranked.clip(0, 1), f1, hits.sum(axis=-1) / rows.sum(axis=-1)], axis=-1)
        each[..., 1] = np.where(rows[..., 1] > 0, f1, np.nan)
        # A label with one class only would flatter the mean accuracy.
        mean = np.nanmean(each + 0 * ranked[..., None], axis=-2, keepdims=True)
    return np.concatenate([each, mean], axis=-2)


def summarise(
    labels: np.ndarray, scores: np.ndarray, groups: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """Each label's scores and their means, with 95% intervals over groups, ready for JSON.

    2AFC is the area under the ROC curve. The means are over the labels that have both classes.

    Args:
      labels: [rows, labels]: 1 present, 0 absent, -1 not coded.
      scores: likewise, above 0.5 for present. A NaN is taken as absent, and in 2AFC as a guess.
      groups: [rows], the name of each row's subject or other group.
      names: the labels'.
    """
    sums = _tallies(labels, scores, np.unique(groups, return_inverse=True)[1])
    total = sums.sum(axis=0)
    values = _measures(total)
    ends = bootstrap(sums, lambda drawn: _measures(drawn, values[:-1, 0]))

    def described(row: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value, pair in zip(MEASURES, values[row], ends[:, row].T, strict=True):
            found[name] = None if np.isnan(value) else float(value)
            found[f"{name}_interval"] = None if np.isnan(pair).any() else pair.tolist()
        return found

    counts = total[..., 0].astype(int).tolist()
    each = {
        name: described(i) | {"rows": sum(counts[i]), "present": counts[i][1]}
        for i, name in enumerate(names)
    }
    return described(-1) | {"rows": len(labels), "per_unit": each}


def phi(labels: np.ndarray) -> np.ndarray:
    """`[labels, labels]`: each pair's correlation where both are coded; NaN if one is constant."""
    coded, present = (labels >= 0).astype(np.float64), (labels > 0).astype(np.float64)
    rows, ones, both = coded.T @ coded, present.T @ coded, present.T @ present
    spread = ones * (rows - ones)
    with np.errstate(invalid="ignore", divide="ignore"):
        return (rows * both - ones * ones.T) / np.sqrt(spread * spread.T)
