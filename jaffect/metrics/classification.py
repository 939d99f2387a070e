"""Accuracies as the thesis defines them (section 4.2.11), from confusion matrices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaffect.metrics.intervals import bootstrap


def confusion(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: int
) -> np.ndarray:
    """Counts as `[groups, true class, predicted class]`, from three `[rows]` index arrays."""
    counts = np.zeros((groups.max() + 1, classes, classes), np.int64)
    np.add.at(counts, (groups, labels, predicted), 1)
    return counts


def recalls(counts: np.ndarray) -> np.ndarray:
    """`[..., classes, classes]` to each class's accuracy; NaN for a class with no rows."""
    with np.errstate(invalid="ignore"):
        return np.diagonal(counts, axis1=-2, axis2=-1) / counts.sum(axis=-1)


def weighted(counts: np.ndarray) -> np.ndarray:
    """The share of all rows that are right."""
    return np.trace(counts, axis1=-2, axis2=-1) / counts.sum(axis=(-2, -1))


def unweighted(counts: np.ndarray) -> np.ndarray:
    """The mean recall of the classes that occur, also called UAR."""
    return np.nanmean(recalls(counts), axis=-1)


def _scores(counts: np.ndarray) -> np.ndarray:
    overall = np.stack([unweighted(counts), weighted(counts)], axis=-1)
    return np.concatenate([overall, recalls(counts)], axis=-1)


def summarise(
    labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray, classes: Sequence[str]
) -> dict[str, Any]:
    """All scores over the pooled rows, with 95% intervals over groups, ready for JSON.

    Args:
      labels: [rows], indices into `classes`.
      predicted: likewise.
      groups: [rows], the name of each row's speaker or other group.
      classes: their names.
    """
    names, members = np.unique(groups, return_inverse=True)
    counts = confusion(labels, predicted, members, len(classes))
    pooled = counts.sum(axis=0)
    values = [None if np.isnan(value) else float(value) for value in _scores(pooled)]
    ends = [
        None if np.isnan(pair).any() else pair.tolist() for pair in bootstrap(counts, _scores).T
    ]
    return {
        "unweighted_accuracy": values[0],
        "unweighted_accuracy_interval": ends[0],
        "weighted_accuracy": values[1],
        "weighted_accuracy_interval": ends[1],
        "rows": len(labels),
        "per_class": {
            name: {"accuracy": values[2 + i], "interval": ends[2 + i], "rows": int(pooled[i].sum())}
            for i, name in enumerate(classes)
        },
        "per_group": {
            str(name): {
                "unweighted_accuracy": float(unweighted(own)),
                "weighted_accuracy": float(weighted(own)),
                "rows": int(own.sum()),
            }
            for name, own in zip(names, counts, strict=True)
        },
        "confusion": pooled.tolist(),
    }
