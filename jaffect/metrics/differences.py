"""Several systems on the same rows, with intervals for their differences."""

import numpy as np

from jaffect.metrics.classification import confusion, unweighted, weighted
from jaffect.metrics.intervals import bootstrap


def _scores(counts: np.ndarray) -> np.ndarray:
    accuracies = np.stack([unweighted(counts), weighted(counts)], axis=-1)
    return np.concatenate([accuracies, accuracies - accuracies[..., :1, :]], axis=-1)


def paired(labels: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Scores every system on the same resamples of the groups, so that hard speakers cancel.

    Args:
      labels: [rows], indices of classes.
      predicted: [systems, rows], likewise.
      groups: [rows], the name of each row's speaker or other group.

    Returns:
      [systems, 4, 3]. Unweighted and weighted accuracy, and the same two less the first system's;
      each as its value, and the ends of its 95% interval, which are NaN with one group.
    """
    members, classes = np.unique(groups, return_inverse=True)[1], max(labels.max(), predicted.max())
    counts = np.stack([confusion(labels, own, members, classes + 1) for own in predicted], axis=1)
    return np.stack([_scores(counts.sum(axis=0)), *bootstrap(counts, _scores)], axis=-1)
