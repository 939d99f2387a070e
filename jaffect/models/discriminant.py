"""A linear head in closed form: discriminant analysis with a shrunk covariance, then calibration.

With a layer's standardised features x, class means m_k and within-class covariance S, its vote for
class k is `(x - m_k / 2) . (S + strength * I)^-1 m_k`. The logit is the sum of the layers' votes,
over a temperature. Every class counts the same. Leaving out the covariance between layers is a
second regulariser, and keeps the matrices small. It runs in NumPy, for float64.
"""

from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import NamedTuple

import numpy as np
import threadpoolctl
from scipy import linalg, optimize, special

from jaffect import processor
from jaffect.errors import InputError

_NEVER = -1e4  # The logit of a class that there was nothing to learn from.
_JITTER = 1e-6


class Head(NamedTuple):
    """`softmax(features @ kernel + bias)` are the classes' probabilities.

    Attributes:
      kernel: [layers * width, classes], with the scaler and the temperature folded in.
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


def _layer(
    features: np.ndarray,
    labels: np.ndarray,
    classes: int,
    strengths: Sequence[float],
    taught: Sequence[np.ndarray],
) -> np.ndarray:
    """`[masks, strengths, features + 1, classes]`: kernels on raw features, each over its bias."""
    known = features[np.any(taught, axis=0)]
    mean, deviation = known.mean(axis=0, dtype=np.float64), known.std(axis=0, dtype=np.float64)
    scale = np.where(deviation > 1e-6 * np.abs(mean), deviation, np.inf)
    x = standard = (features - mean) / scale
    if wide := len(x) < x.shape[1]:
        # Only the rows' inner products matter, and this square matrix has the same ones.
        x = linalg.cholesky(x @ x.T + _JITTER * np.eye(len(x)), lower=True)
    heads = [list(solutions(x[rows], labels[rows], classes, strengths)) for rows in taught]
    kernels = np.hstack([kernel for own in heads for kernel, _ in own])
    biases = np.hstack([bias for own in heads for _, bias in own])
    if wide:
        kernels = standard.T @ linalg.solve_triangular(x, kernels, trans="T", lower=True)
    kernels /= scale[:, None]
    joined = np.vstack([kernels, biases - mean @ kernels])
    return joined.reshape(-1, len(taught), len(strengths), classes).transpose(1, 2, 0, 3)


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
      features: [rows, layers, width].
      labels: [rows], from 0 to `classes`.
      classes: how many.
      strengths: to choose from, as multiples of a feature's variance.
      held_out: masks over the rows. Each is scored by a head fitted on the other `taught` rows.
      taught: a mask of the rows that the head is fitted on.
    """
    parts = [(taught & ~held, held & np.isin(labels, labels[taught & ~held])) for held in held_out]
    if not (parts := [(rest, scored) for rest, scored in parts if scored.any()]):
        raise InputError("no class occurs on both sides of a fold, so no head can be validated")
    masks = [*(rest for rest, _ in parts), taught]
    # The matrices are too small for BLAS's own threads, so each core takes whole layers.
    with threadpoolctl.threadpool_limits(1), futures.ThreadPoolExecutor(processor.cores()) as pool:
        layers = features.swapaxes(0, 1)
        heads = list(pool.map(lambda x: _layer(x, labels, classes, strengths, masks), layers))
    kernels = np.concatenate([head[..., :-1, :] for head in heads], axis=2)
    biases = np.sum([head[..., -1:, :] for head in heads], axis=0)

    flat = features.reshape(len(features), -1)
    logits = [flat[scored] @ kernels[i] + biases[i] for i, (_, scored) in enumerate(parts)]
    truth = np.concatenate([labels[scored] for _, scored in parts])
    temperatures, losses = np.array([calibrate(own, truth) for own in np.hstack(logits)]).T
    best = int(losses.argmin())
    kernel, bias = kernels[-1, best] / temperatures[best], biases[-1, best, 0] / temperatures[best]
    bias = np.where(np.isfinite(bias), bias, _NEVER)
    return Head(kernel, bias, float(strengths[best]), float(temperatures[best]), losses)
