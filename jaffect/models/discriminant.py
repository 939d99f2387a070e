"""A linear head in closed form: discriminant analysis with a shrunk covariance, then calibration.

With standardised features x, class means m_k and the within-class covariance S, class k's logit is
`(x - m_k / 2) . (S + strength * I)^-1 m_k`, divided by a temperature. Every class counts the same.
It runs in NumPy, as a covariance of thousands of features needs float64.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from jaffect.errors import InputError

_NEVER = -1e4  # The logit of a class that there was nothing to learn from.
_JITTER = 1e-9


class Head(NamedTuple):
    """`softmax(features @ kernel + bias)` are the classes' probabilities.

    Attributes:
      kernel: [features, classes], with the scaler and the temperature folded in.
      bias: [classes].
      strength: the one chosen.
      temperature: likewise.
      losses: [strengths], the calibrated cross-entropy of held-out rows under each.
    """

    kernel: np.ndarray
    bias: np.ndarray
    strength: float
    temperature: float
    losses: np.ndarray


def _shares(labels: np.ndarray) -> np.ndarray:
    counts = np.bincount(labels)
    return 1 / (np.count_nonzero(counts) * counts[labels])


def solutions(
    x: np.ndarray, labels: np.ndarray, classes: int, strengths: Sequence[float]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The kernel and bias for each strength. An absent class has a bias of minus infinity."""
    members = labels == np.arange(classes)[:, None]
    means = members @ x / np.maximum(members.sum(axis=1, keepdims=True), 1)
    residuals = (x - means[labels]) * np.sqrt(_shares(labels))[:, None]
    covariance = residuals.T @ residuals
    for strength in strengths:
        shrunk = covariance.copy()
        np.einsum("ii->i", shrunk)[:] += strength
        factor = linalg.cho_factor(shrunk.T, overwrite_a=True, check_finite=False)
        kernel = linalg.cho_solve(factor, means.T, check_finite=False)
        yield kernel, np.where(members.any(axis=1), -np.sum(means.T * kernel, axis=0) / 2, -np.inf)


def calibrate(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The temperature under which held-out `[rows, classes]` are likeliest, and that loss."""
    possible, shares = np.isfinite(logits), _shares(labels)
    # Platt's targets: a few rows that are all right do not prove certainty.
    doubt = 1 / (len(labels) + 2)
    targets = doubt * possible / possible.sum(axis=1, keepdims=True)
    targets[np.arange(len(labels)), labels] += 1 - doubt

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits / np.exp(log_temperature), axis=1)
        return float(-shares @ np.sum(targets * np.where(possible, logs, 0), axis=1))

    best = optimize.minimize_scalar(loss, bounds=(-14, 14))
    return float(np.exp(best.x)), float(best.fun)


def fit(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    strengths: Sequence[float],
    held_out: Sequence[np.ndarray],
    taught: np.ndarray,
) -> Head:
    """Chooses a strength and a temperature on held-out rows, and fits the head with them.

    Args:
      features: [rows, features].
      labels: [rows], from 0 to `classes`.
      classes: how many.
      strengths: to choose from, as multiples of a feature's variance.
      held_out: masks over the rows. Each is scored by a head fitted on the other `taught` rows.
      taught: a mask of the rows that the head is fitted on.
    """
    mean, deviation = features[taught].mean(0, np.float64), features[taught].std(0, np.float64)
    scale = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
    x = standard = (features - mean) / scale
    if wide := len(x) < x.shape[1]:
        # Only the rows' inner products matter, and this square matrix has the same ones.
        x = linalg.cholesky(x @ x.T + _JITTER * x.shape[1] * np.eye(len(x)), lower=True)

    logits, truths = [], []
    for held in held_out:
        rest = taught & ~held
        scored = held & np.isin(labels, labels[rest])
        if scored.any():
            heads = solutions(x[rest], labels[rest], classes, strengths)
            logits.append([x[scored] @ kernel + bias for kernel, bias in heads])
            truths.append(labels[scored])
    if not truths:
        raise InputError("no class occurs on both sides of a fold, so no head can be validated")
    trials = [calibrate(own, np.concatenate(truths)) for own in np.concatenate(logits, axis=1)]
    temperatures, losses = np.array(trials).T
    best = int(losses.argmin())

    kernel, bias = next(solutions(x[taught], labels[taught], classes, [strengths[best]]))
    if wide:
        kernel = standard.T @ linalg.solve_triangular(x, kernel, trans="T", lower=True)
    kernel = kernel / scale[:, None] / temperatures[best]
    bias = np.where(np.isfinite(bias), bias / temperatures[best] - mean @ kernel, _NEVER)
    return Head(kernel, bias, float(strengths[best]), float(temperatures[best]), losses)
