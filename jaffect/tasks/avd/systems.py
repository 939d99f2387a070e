"""The rows of the paper's table: each model at each width, with its points chosen on validation."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaffect.data.splits import Fold
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.models import multitask
from jaffect.models.multitask import MultiTask
from jaffect.tasks.avd import network as networks
from jaffect.tasks.avd.training import Grid, Trainer

MODELS = ("STL", "MTL-1", "MTL-2")


@dataclasses.dataclass(frozen=True)
class System:
    """One of `MODELS` at one width, and the grid that it chooses from."""

    model: str
    width: int
    grid: Grid

    @property
    def name(self) -> str:
        return f"{self.model}, {self.width}"

    @property
    def network(self) -> MultiTask:
        return networks.build(self.model, self.width, self.grid.points.shape[1])

    @property
    def candidates(self) -> np.ndarray:
        """`[folds, points, attributes]`: validation concordance; -inf where there is no choice."""
        allowed = self.grid.points == 1 if self.model == "STL" else True
        return np.where(allowed, self.grid.eligible, -np.inf)

    @property
    def chosen(self) -> np.ndarray:
        """`[folds, attributes]`, the best point."""
        return self.candidates.argmax(axis=1)

    def params(self, attribute: int) -> Tree:
        """The first fold's weights at the point that it chose for an attribute."""
        return jax.tree.map(lambda x: x[int(self.model != "STL"), attribute], self.grid.params)

    def predictions(self, folds: Sequence[Fold]) -> np.ndarray:
        """`[test rows, attributes]`, one fold after another."""
        parts = [
            np.take_along_axis(test, chosen[None, None], 0)[0, : fold.test.sum()]
            for test, chosen, fold in zip(self.grid.test, self.chosen, folds, strict=True)
        ]
        return np.concatenate(parts)


def train(config: Any, trainer: Trainer, attributes: int) -> list[System]:
    """Trains each width's grids. STL is the corners of MTL-1's, and costs nothing beside it."""
    models, systems = [m for m in MODELS if m in config.models] if attributes > 1 else ["STL"], []
    for width in sorted(set(config.widths)):
        step = config.grid.step if width == min(config.widths) else config.grid.wide_step
        grids: dict[bool, Grid] = {}
        for model in reversed(models):
            network = networks.build(model, width, attributes, config.dropout)
            if network.shared not in grids:
                points = multitask.weight_grid(attributes, 1 if model == "STL" else step)
                grids[network.shared] = trainer.grid(f"{model}_{width}", network, points)
        systems += [System(model, width, grids[model != "MTL-2"]) for model in models]
    for system in systems:
        if np.isinf(system.candidates.max(axis=1)).any():
            raise InputError(f"{system.name} diverged; lower train.learning_rate")
    return systems


def best(systems: Sequence[System]) -> np.ndarray:
    """`[folds, attributes]`: the system that validates best."""
    return np.argmax([system.candidates.max(axis=1) for system in systems], axis=0)


def best_predictions(systems: Sequence[System], folds: Sequence[Fold]) -> np.ndarray:
    """`[test rows, attributes]` from each fold's `best`."""
    winners = best(systems).repeat([fold.test.sum() for fold in folds], axis=0)
    every = np.stack([system.predictions(folds) for system in systems])
    return np.take_along_axis(every, winners[None], 0)[0]


def best_on_average(systems: Sequence[System], attribute: int) -> tuple[System, int]:
    """The system and point whose mean validation concordance over the folds is highest."""
    means = [system.candidates[..., attribute].mean(axis=0) for system in systems]
    winner = int(np.argmax([own.max() for own in means]))
    return systems[winner], int(means[winner].argmax())
