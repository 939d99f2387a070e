"""One quadratic discriminant for each binary label, all on the same features."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

_CHUNK = 8192


class Discriminants(NamedTuple):
    """A Gaussian for each label's absence and presence.

    Attributes:
      means: [labels, 2, features].
      whiteners: [labels, 2, features, features]; each makes its class's covariance the identity.
      offsets: [labels, 2]: the log prior, less half the covariance's log determinant.
    """

    means: np.ndarray
    whiteners: np.ndarray
    offsets: np.ndarray


def _moments(features: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each class's count, mean and scatter, from a chunk of rows at a time."""
    size, centre = features.shape[1], features.mean(axis=0, dtype=np.float64)
    sums = np.zeros((labels.shape[1], 2, size + 1, size + 1))
    for start in range(0, len(features), _CHUNK):
        chunk, truth = features[start : start + _CHUNK] - centre, labels[start : start + _CHUNK]
        chunk = np.column_stack([chunk, np.ones(len(chunk))])
        for label, value in np.ndindex(sums.shape[:2]):
            own = chunk[truth[:, label] == value]
            sums[label, value] += own.T @ own
    counts = sums[..., -1, -1]
    means = sums[..., -1, :-1] / np.maximum(counts, 1)[..., None]
    return counts, means + centre, sums[..., :-1, :-1] - means[..., None] * sums[..., -1:, :-1]


def fit(
    features: np.ndarray, labels: np.ndarray, shrinkage: float, pooling: float = 0.0
) -> Discriminants:
    """Fits regularised QDA (Friedman, 1989).

    With no pooling, and features whose mean variance is 1, this is scikit-learn's
    `QuadraticDiscriminantAnalysis(reg_param=shrinkage)`. A label that lacks one class gets the
    same odds for every row, as if that class had half a row.

    Args:
      features: [rows, features].
      labels: [rows, labels]: 1 present, 0 absent, -1 left out.
      shrinkage: the share of each covariance that is a sphere of the features' mean variance.
      pooling: the share of the rest that is the covariance of both classes together.
    """
    counts, means, scatters = _moments(features, labels)
    rows, size = counts[..., None, None], features.shape[1]
    pooled = scatters.sum(axis=1, keepdims=True) / np.maximum(rows.sum(axis=1, keepdims=True), 1)
    own = (1 - pooling) * scatters / np.maximum(rows, 1) + pooling * pooled
    sphere = (np.mean([column.var(dtype=np.float64) for column in features.T]) or 1.0) * np.eye(
        size
    )
    covariances = (1 - shrinkage) * own + shrinkage * sphere
    lacking = (counts == 0).any(axis=1)
    means[lacking], covariances[lacking] = 0, sphere

    roots, priors = np.linalg.cholesky(covariances), np.maximum(counts, 0.5)
    whiteners = [
        linalg.lapack.dtrtri(root, lower=True)[0].T for root in roots.reshape(-1, size, size)
    ]
    volumes = np.log(np.diagonal(roots, axis1=-2, axis2=-1)).sum(axis=-1)
    offsets = np.log(priors / priors.sum(axis=1, keepdims=True)) - volumes
    return Discriminants(means, np.reshape(whiteners, roots.shape), offsets)


def log_odds(model: Discriminants, features: Any) -> Any:
    """`[rows, labels]`: the log posterior odds that each label is present, in NumPy or JAX."""
    size = features.shape[1]
    centres = (model.means[..., None] * model.whiteners).sum(axis=-2)
    white = features @ model.whiteners.transpose(2, 0, 1, 3).reshape(size, -1) - centres.reshape(-1)
    scores = model.offsets - (white**2).reshape(-1, *centres.shape).sum(axis=-1) / 2
    return scores[..., 1] - scores[..., 0]
