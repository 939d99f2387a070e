"""Runs an objective through the engine, and a trained network over any number of rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaffect import engine
from jaffect.data import pipeline
from jaffect.data.paired import Paired, Shuffled
from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch
from jaffect.errors import InputError
from jaffect.models.ima_objectives import Objective
from jaffect.models.importance import here
from jaffect.models.noise import Noise
from jaffect.tasks import optimizers

_VALIDATIONS = 20
_VALIDATION_ROWS = 5000
_ROWS_AT_ONCE = 2048
_LEAST_ROWS, _LEAST_PRODUCTS = 64, 10**8  # For each device that shares a batch.


class Rows(NamedTuple):
    """What a stage learns from. The weights are `[members or 1, rows]`."""

    data: Paired
    train: np.ndarray
    validation: np.ndarray
    extras: Mapping[str, np.ndarray] | None = None


class Fitted(NamedTuple):
    """`params` has a leading members axis. `losses` is `[steps, members]`."""

    params: Tree
    score: np.ndarray
    losses: np.ndarray


def _batches(rows: Rows, weights: np.ndarray, members: int, size: int, seed: int) -> Shuffled:
    used = np.flatnonzero(weights.any(axis=0))
    shared = np.broadcast_to(weights[:, used], (members, len(used)))
    return Shuffled(rows.data.subset(used), shared, size, seed, rows.extras, used)


def _validator(objective: Objective, batch: Batch, constants: Tree) -> Callable[[Tree], np.ndarray]:
    """The loss without dropout, on one fixed batch."""
    plain = {name: value for name, value in constants.items() if name != "dropout"}
    batch = jax.device_put(batch, jax.local_devices()[0])

    @jax.jit
    def losses(params: Tree, constants: Tree, batch: Batch) -> jax.Array:
        noise = Noise(jax.random.key(0), jnp.arange(len(batch["present"])))

        def one(member: tuple) -> jax.Array:
            return objective.loss(member[0], batch | {"weight": member[2]}, member[1], noise, here)

        return jax.lax.map(one, (params, constants, batch["weight"]))

    return lambda state: np.asarray(losses(state.params, plain, batch))


def fit(
    name: str,
    objective: Objective,
    rows: Rows,
    settings: Any,
    members: Sequence[Mapping[str, Any]],
    seed: int,
    workdir: Path | None,
) -> Fitted:
    """Trains one member for each mapping of constants, and keeps each at its best validation loss.

    `settings` has the schedule, and the values of the constants that a member does not give.
    """
    common = {"learning_rate": settings.learning_rate, "momentum": 0.9}
    common |= {"dropout": settings.dropout} if settings.dropout else {}
    constants = engine.stack(
        [{key: np.float32(value) for key, value in {**common, **own}.items()} for own in members]
    )
    constants["seed"] = np.full(len(members), seed, np.int32)
    batches = _batches(rows, rows.train, len(members), settings.batch_size, seed)
    held_out = _batches(rows, rows.validation, len(members), _VALIDATION_ROWS, seed)(0, whole=True)
    steps = max(settings.least_steps, math.ceil(settings.epochs * batches.steps_per_epoch))
    optimizer = optimizers.build(settings, steps)

    def batch_at(step: int) -> Batch:
        batch = batches(step)
        if share := settings.get("annealing"):
            ramp = min(1, (step + 1) / (share * steps))
            batch["annealing"] = np.full(len(batch["present"]), ramp, np.float32)
        return batch

    example = {key: x[:1] for key, x in held_out.items()} | {"row": np.zeros(1, np.int32)}
    state = engine.initial_state(lambda key, _: objective.init(key, example), optimizer, constants)
    weights = sum(leaf[0].size for leaf in jax.tree.leaves(state.params))
    stage = engine.Stage(
        name,
        objective.step(optimizer),
        pipeline.stream(batch_at, steps),
        steps,
        _validator(objective, held_out, constants),
        validate_every=-(-steps // _VALIDATIONS),
        patience=settings.patience,
        least_rows=max(_LEAST_ROWS, _LEAST_PRODUCTS // weights),
    )
    outcome = engine.run(stage, state, constants, workdir=workdir)
    if np.isinf(outcome.score).any():
        raise InputError(f"{name}: the loss was not finite; lower that stage's learning_rate")
    return Fitted(outcome.state.params, outcome.score, outcome.losses)


def over_rows(function: Callable[[Tree, Batch], Tree]) -> Callable[..., Tree]:
    """Compiles `function(params, batch)` into `call(params, data, **extras)` over all rows."""
    compiled = engine.map_rows(function)

    def call(params: Tree, data: Paired, **extras: np.ndarray) -> Tree:
        size, whole = min(_ROWS_AT_ONCE, 8 ** math.ceil(math.log(len(data) + 1, 8))), None
        for start in range(0, len(data), size):
            rows = np.minimum(start + np.arange(size), len(data) - 1)
            found = compiled(params, data.take(rows) | {k: x[rows] for k, x in extras.items()})
            if whole is None:
                whole = jax.tree.map(lambda x: np.empty((len(data), *x.shape[1:]), x.dtype), found)
            for into, part in zip(jax.tree.leaves(whole), jax.tree.leaves(found), strict=True):
                into[start : start + size] = part[: len(data) - start]
        return whole

    return call
