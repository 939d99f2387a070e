"""The paper's models by name, and their scalers."""

import numpy as np

from jaffect.engine.devices import Tree
from jaffect.models import scaling
from jaffect.models.multitask import MultiTask


def build(model: str, width: int, attributes: int, dropout: float = 0.0) -> MultiTask:
    """STL is MTL-1 with all the loss on one attribute."""
    return MultiTask(attributes, width, model != "MTL-2", dropout)


def fit_scaler(
    features: np.ndarray, ratings: np.ndarray, rows: np.ndarray, scale: tuple[float, float] | None
) -> Tree:
    """From the chosen `rows` alone. Without a `scale`, their ratings' range is taken for it."""
    ends = np.nanmin(ratings[rows], axis=0), np.nanmax(ratings[rows], axis=0)
    low, high = np.array(np.outer(scale, np.ones(ratings.shape[1])) if scale else ends, np.float32)
    return scaling.fit(features, rows) | {"middle": (high + low) / 2, "reach": (high - low) / 2}
