"""Puts modalities on one scale, by statistics of the training rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import special

from jaffect.data.paired import Paired
from jaffect.engine.devices import Tree
from jaffect.models.ima import Modality

_ROWS_AT_ONCE = 4096
_MOST_DEVIATIONS = 20
_BALANCED_LOSS = 100.0


def _moments(items: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts = np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))
    mean = sum(items[part].sum(axis=0, dtype=np.float64) for part in parts) / len(rows)
    variance = sum(np.square(items[part] - mean).sum(axis=0) for part in parts) / len(rows)
    return np.asarray(mean), np.sqrt(variance)


def fit(modalities: Sequence[Modality], data: Paired) -> dict[str, Tree]:
    """Each Gaussian modality's mean and scale, and every modality's `balance`.

    That weight brings the loss of guessing a modality's mean to 100, so that a wide modality does
    not drown a narrow one, and so that one alignment weight suits different data.
    """
    scaler: dict[str, Tree] = {}
    blind = []
    for j, each in enumerate(modalities):
        items, rows = data.items[each.name], data.index[data.present[:, j], j]
        if each.classes:
            blind.append(special.entr(np.bincount(items[rows]) / len(rows)).sum())
            continue
        mean, deviation = _moments(items, rows)
        if each.likelihood == "bernoulli":
            share = np.clip(mean / (255 if items.dtype == np.uint8 else 1), 0, 1)
            blind.append(np.sum(special.entr(share) + special.entr(1 - share)))
        else:
            varies = deviation > 1e-12 * np.abs(mean)
            scaler[f"mean_{j}"], scaler[f"scale_{j}"] = mean, varies / (deviation + ~varies)
            blind.append(0.5 * varies.sum())
    return scaler | {"balance": (_BALANCED_LOSS / np.maximum(blind, 0.1)).astype(np.float32)}


def apply(scaler: dict[str, Tree], data: Paired) -> Paired:
    """Standardises the Gaussian modalities. A column that never varied in training becomes 0."""
    scaled = dict(data.items)
    for j, (name, items) in enumerate(data.items.items()):
        if f"mean_{j}" in scaler:
            scaled[name] = np.empty(items.shape, np.float32)
            for start in range(0, len(items), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                standard = (items[rows] - scaler[f"mean_{j}"]) * scaler[f"scale_{j}"]
                scaled[name][rows] = np.clip(standard, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    return dataclasses.replace(data, items=scaled)
