"""Trains (fold, loss weights) pairs as members, as many at a time as memory allows."""

import dataclasses
import functools
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaffect import engine
from jaffect.data import pipeline
from jaffect.data.splits import Fold
from jaffect.engine import checkpoints
from jaffect.engine.devices import Tree
from jaffect.metrics import regression
from jaffect.models import multitask
from jaffect.models.multitask import MultiTask
from jaffect.tasks import optimizers
from jaffect.tasks.avd import network as networks
from jaffect.tasks.avd.corpus import Corpus

# Of the members that train together. A run peaks at about 300 bytes for each.
_MOST_PARAMETERS = 20_000_000


class Batches:
    """Shuffled batches that hold about `size` of each fold's rows. Call it with a step."""

    def __init__(self, data: Corpus, taught: np.ndarray, size: int, seed: int) -> None:
        """`taught` is `[folds, rows]`."""
        self._data, self._taught, self._seed = data, taught.astype(np.float32), seed
        self._used = np.flatnonzero(taught.any(axis=0))
        self.steps_per_epoch = int(np.ceil(taught.sum(axis=1).mean() / size))
        wanted = round(size * len(self._used) / taught.sum(axis=1).mean())
        self._rows = min(wanted, len(self._used))
        self._order = functools.lru_cache(maxsize=4)(self._shuffled)

    def _shuffled(self, epoch: int) -> np.ndarray:
        """An epoch's last batch is filled up from its first."""
        order = np.random.default_rng([self._seed, epoch]).permutation(self._used)
        return np.resize(order, (self.steps_per_epoch, self._rows))

    def __call__(self, folds: np.ndarray, step: int) -> dict[str, np.ndarray]:
        chosen = self._order(step // self.steps_per_epoch)[step % self.steps_per_epoch]
        weight = self._taught[:, chosen][folds]
        own = chosen[engine.own_rows(weight)]
        ratings = self._data.ratings[own].astype(np.float32)
        return {"features": self._data.features[own], "ratings": ratings, "weight": weight}


@dataclasses.dataclass(frozen=True)
class Grid:
    """What one network's members gave.

    Attributes:
      points: [points, attributes], the loss weights. The corners come first.
      validation: [folds, points, attributes], concordance; -inf where a member diverged.
      test: [folds, points, the most test rows, attributes], predictions.
      kept_at: [folds, points], the step of the state that was scored.
      losses: [folds, points, steps].
      curves: [folds, points, validations], the concordances weighted by the point.
      params: [2, attributes, ...], the first fold's at each attribute's corner and best point.
    """

    points: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    kept_at: np.ndarray
    losses: np.ndarray
    curves: np.ndarray
    params: Tree

    @property
    def eligible(self) -> np.ndarray:
        """`validation`, and -inf for an attribute that a point does not train."""
        return np.where(self.points > 0, self.validation, -np.inf)


class Trainer:
    """Holds what all networks share: the data, the folds' scalers and the batches."""

    def __init__(
        self, config: Any, data: Corpus, folds: Sequence[Fold], workdir: Path | None, steps: int = 0
    ) -> None:
        self._config, self._data, self._folds, self._workdir = config, data, folds, workdir
        settings, taught = config.train, np.stack([fold.train for fold in folds])
        self.scalers = [
            networks.fit_scaler(data.features, data.ratings, rows, data.scale) for rows in taught
        ]
        self._batches = Batches(data, taught, settings.batch_size, config.seed)
        wanted = round(settings.epochs * self._batches.steps_per_epoch)
        self.steps = steps or max(wanted, settings.least_steps)
        self._optimizer = optimizers.build(settings, self.steps)
        self._validate_every = -(-self.steps // settings.validations)
        self.validation_steps = [*range(0, self.steps, self._validate_every), self.steps][1:]

    def _predict(self, network: MultiTask, params: Tree, folds: np.ndarray, part: str) -> list:
        """Each member's predictions for one part of its fold."""
        rows = functools.cache(lambda k: self._data.features[getattr(self._folds[k], part)])
        return [
            multitask.apply(network, engine.select(params, i), self.scalers[k], rows(k))
            for i, k in enumerate(folds.tolist())
        ]

    def _concordance(self, network: MultiTask, params: Tree, folds: np.ndarray) -> np.ndarray:
        pairs = zip(self._predict(network, params, folds, "validation"), folds, strict=True)
        ratings = self._data.ratings
        return np.array(
            [regression.concordance(p, ratings[self._folds[k].validation]) for p, k in pairs]
        )

    def _init(self, network: MultiTask, key: jax.Array, _: Tree = None) -> Tree:
        return network.init(key, self._data.features[:1])["params"]

    def run(
        self, name: str, network: MultiTask, folds: np.ndarray, points: np.ndarray
    ) -> engine.Outcome:
        """Trains a member for each of `folds`, `[members]`, and `points`, `[members, attributes]`.

        All start from the same weights and drop the same units, so only the loss tells them apart.
        """
        settings, count = self._config.train, len(folds)
        constants = {
            "seed": np.full(count, self._config.seed, np.int32),
            "learning_rate": np.full(count, settings.learning_rate, np.float32),
            "momentum": np.full(count, settings.momentum, np.float32),
            "shares": points.astype(np.float32),
            "scaler": engine.select(engine.stack(self.scalers), folds),
        }

        def validate(state: engine.TrainState) -> np.ndarray:
            return 1 - np.sum(points * self._concordance(network, state.params, folds), axis=1)

        validated = self._folds[0].validation.any()
        stage = engine.Stage(
            name,
            engine.gradient_step(
                multitask.weighted_loss(network, settings.loss, settings.input_noise),
                self._optimizer,
            ),
            pipeline.stream(functools.partial(self._batches, folds), self.steps),
            self.steps,
            validate=validate if validated else None,
            validate_every=self._validate_every,
            patience=settings.patience if validated else 0,
            members_at_once=count,
        )
        init = functools.partial(self._init, network)
        state = engine.initial_state(init, self._optimizer, constants)
        names = [
            f"fold_{k + 1}_" + "_".join(f"{share:.3g}" for share in point)
            for k, point in zip(folds, points, strict=True)
        ]
        return engine.run(stage, state, constants, names=names, workdir=self._workdir)

    def _record(
        self, grid: Grid, network: MultiTask, at: tuple[np.ndarray, ...], outcome: engine.Outcome
    ) -> None:
        params, sound = outcome.state.params, (outcome.diverged_at < 0)[:, None]
        scores = self._concordance(network, params, at[0])
        grid.validation[at] = np.where(sound & np.isfinite(scores), scores, -np.inf)
        grid.kept_at[at], grid.losses[at] = outcome.kept_at, outcome.losses.T
        grid.curves[at] = 1 - outcome.validations.T
        best = grid.eligible[0].argmax(axis=0)
        wanted = np.stack([np.arange(len(best)), best])
        for i, predicted in enumerate(self._predict(network, params, at[0], "test")):
            grid.test[at[0][i], at[1][i], : len(predicted)] = predicted
            for kept, own in zip(*map(jax.tree.leaves, (grid.params, params)), strict=True):
                kept[(wanted == at[1][i]) & (at[0][i] == 0)] = own[i]

    def grid(self, name: str, network: MultiTask, points: np.ndarray) -> Grid:
        """Trains every point on every fold. Of the members' weights, only the best are kept."""
        shape, attributes = (len(self._folds), len(points)), points.shape[1]
        like = jax.eval_shape(functools.partial(self._init, network), jax.random.key(0))
        most = max(fold.test.sum() for fold in self._folds)
        arrays = {
            "validation": np.full((*shape, attributes), -np.inf),
            "test": np.zeros((*shape, most, attributes), np.float32),
            "kept_at": np.zeros(shape, np.int32),
            "losses": np.zeros((*shape, self.steps), np.float32),
            "curves": np.zeros((*shape, len(self.validation_steps)), np.float32),
            "params": jax.tree.map(lambda x: np.zeros((2, attributes, *x.shape), x.dtype), like),
        }
        done, folder = 0, self._workdir and self._workdir / "checkpoints" / name
        if folder:
            done, arrays = checkpoints.restore_latest(folder, arrays)
            arrays = jax.tree.map(np.array, arrays) if done else arrays
        grid = Grid(points, **arrays)
        at_once = max(1, _MOST_PARAMETERS // sum(x.size for x in jax.tree.leaves(like)))
        members = np.arange(np.prod(shape))
        groups = np.array_split(members, -(-len(members) // at_once))
        for number, group in enumerate(groups[done:], done + 1):
            at, stage = np.unravel_index(group, shape), f"{name}_{number}_of_{len(groups)}"
            self._record(grid, network, at, self.run(stage, network, at[0], points[at[1]]))
            if folder:
                checkpoints.save_step(folder, number, arrays)
                shutil.rmtree(folder.with_name(stage), ignore_errors=True)
        return grid
