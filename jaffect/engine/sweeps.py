"""Building the members axis, and taking members out of it."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from jaffect.engine.devices import Tree


def stack(members: Sequence[Tree]) -> Tree:
    """Joins trees of one structure along a new leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *members)


def select(tree: Tree, members: int | Sequence[int] | np.ndarray) -> Tree:
    """One member's tree, or the stacked trees of several."""
    return jax.tree.map(lambda leaf: np.asarray(leaf)[np.asarray(members)], tree)


def random_search(
    ranges: Mapping[str, Sequence[Any]], trials: int, seed: int
) -> list[dict[str, Any]]:
    """Draws distinct points from the grid that `ranges` spans; all of it, if it is smaller."""
    names = sorted(ranges)
    shape = [len(ranges[name]) for name in names]
    size = int(np.prod(shape))
    points = np.random.default_rng(seed).choice(size, min(trials, size), replace=False)
    return [
        {name: ranges[name][i] for name, i in zip(names, np.unravel_index(at, shape), strict=True)}
        for at in points
    ]
