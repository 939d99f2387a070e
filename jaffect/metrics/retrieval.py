"""Precision at K among exact nearest neighbours (thesis equation 5.9), in bounded memory."""

from collections.abc import Sequence
from concurrent import futures

import numpy as np
import threadpoolctl

from jaffect import processor

_DISTANCES_AT_ONCE = 2**22
_MOST_THREADS = 16
_BLOCK = 16


def _smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` smallest values, in order; the width divides by `_BLOCK`.

    They lie in the `count` blocks with the least minima, so only those need sorting.
    """
    rows, stride = len(distances), distances.shape[1] // _BLOCK
    columns = np.arange(distances.shape[1])[None].repeat(rows, 0) if stride <= count else None
    if columns is None:
        minima = distances.reshape(rows, _BLOCK, stride).min(axis=1)
        blocks = np.argpartition(minima, count, axis=1)[:, :count]
        columns = (blocks[:, None, :] + stride * np.arange(_BLOCK)[:, None]).reshape(rows, -1)
    values = distances.take(columns + distances.shape[1] * np.arange(rows)[:, None])
    best = np.argpartition(values, count - 1, axis=1)[:, :count]
    best = np.take_along_axis(best, np.take_along_axis(values, best, axis=1).argsort(axis=1), 1)
    return np.take_along_axis(columns, best, axis=1)


def precision_at(
    points: np.ndarray,
    labels: np.ndarray,
    counts: Sequence[int],
    sources: np.ndarray | None = None,
    queries: np.ndarray | None = None,
) -> np.ndarray:
    """The share of each query's nearest neighbours, by Euclidean distance, that have its label.

    Args:
      points: [rows, dimensions].
      labels: [rows].
      counts: the values of K.
      sources: [rows]; a row is no neighbour of one with the same source, such as a recording.
      queries: the rows to look up among all rows; by default, every one.

    Returns:
      [queries, counts]; NaN where a query has fewer than K possible neighbours.
    """
    rows = len(points)
    queries = np.arange(rows) if queries is None else queries
    # In random order, ties cannot favour a label that the rows were sorted by.
    order = np.random.default_rng(0).permutation(rows)
    places = np.argsort(order)[queries]
    labels = np.unique(labels, return_inverse=True)[1][order]
    sources = order if sources is None else np.unique(sources, return_inverse=True)[1][order]
    sizes, by_source = np.bincount(sources), np.argsort(sources)
    alike = np.cumsum(sizes) - sizes
    centred = (points[order] - points.mean(axis=0, dtype=np.float64)).astype(np.float32)
    # [q, 1] . [-2 p, |p|^2] is the squared distance, but for the query's own length.
    table = np.zeros((centred.shape[1] + 1, -(-rows // _BLOCK) * _BLOCK), np.float32)
    table[:-1, :rows], table[-1, :rows] = -2 * centred.T, np.sum(centred**2, axis=1)
    table[-1, rows:] = np.finfo(np.float32).max
    ks, most = np.array(counts), min(max(counts), rows)

    def look_up(asked: np.ndarray) -> np.ndarray:
        distances = np.pad(centred[asked], [(0, 0), (0, 1)], constant_values=1) @ table
        for own, source in zip(distances, sources[asked], strict=True):
            own[by_source[alike[source] :][: sizes[source]]] = np.inf
        nearest = np.minimum(_smallest(distances, most), rows - 1)
        hits = np.cumsum(labels[nearest] == labels[asked, None], axis=1)
        possible = rows - sizes[sources[asked], None]
        return np.where(ks <= possible, hits[:, np.minimum(ks, most) - 1] / ks, np.nan)

    size = max(16, _DISTANCES_AT_ONCE // max(rows, most * _BLOCK))
    with (
        threadpoolctl.threadpool_limits(1),
        futures.ThreadPoolExecutor(min(_MOST_THREADS, processor.cores())) as pool,
    ):
        parts = pool.map(look_up, np.split(places, range(size, len(places), size)))
        return np.concatenate(list(parts))
