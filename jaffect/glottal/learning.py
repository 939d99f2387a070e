"""Algorithm 1 of the thesis, as a stage for the engine. Frames stream past once in each pass."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import engine
from jaffect.dsp import prediction, tiling
from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch
from jaffect.errors import InputError
from jaffect.glottal import dictionary

Stream = Callable[[Callable[[int], Batch], int], Callable[[int], Iterator[Batch]]]

_TILE = 256
_SPARE_SETS = 4
_RIDGE = 1e-6


class Fit(NamedTuple):
    """One member's result.

    Attributes:
      atoms: [K, P].
      usage: [K], how many frames each atom was last fitted to.
      objectives: [iterations], equation 4.9 after each.
    """

    atoms: np.ndarray
    usage: np.ndarray
    objectives: np.ndarray


class _State(NamedTuple):
    atoms: Tree  # [K, P]
    sums: Tree  # [K, entries + P + 1]: this pass's Gram matrices, moments and counts so far.
    usage: Tree  # [K], in the last whole pass.
    objectives: Tree  # This pass's so far, the last one's, and the one's before.


def _step(
    state: _State, chosen: Array, batch: Batch, constants: Tree, key: Array
) -> tuple[_State, Array, Array]:
    """`chosen`, `[rows, batches]`, holds every frame's atom: all that is kept of the corpus."""
    (size, order), (rows, entries) = state.atoms.shape, batch["grams"].shape
    sweep, slot = jnp.divmod(batch["step"][0], chosen.shape[1])
    choose = dictionary.chooser(state.atoms, entries, constants["sparsity"])

    def tile(samples: Array, grams: Array, present: Array) -> tuple[Array, Array, Array]:
        atom, moment, objective = choose(samples, grams.T, present, sweep == 0)
        return atom, jnp.concatenate([grams, moment.T, jnp.ones((_TILE, 1))], axis=1), objective

    def tiled(x: Array) -> Array:
        x = jnp.pad(x, [(0, -rows % _TILE)] + [(0, 0)] * (x.ndim - 1))
        return x.reshape(-1, _TILE, *x.shape[1:])

    found = tiling.map_tiles(tile, *map(tiled, (batch["samples"], batch["grams"], chosen[:, slot])))
    atom, terms, objective = (x.reshape(-1, *x.shape[2:])[:rows] for x in found)
    weight = batch["weight"]
    sums, objective = engine.total(
        (jax.ops.segment_sum(terms * weight[:, None], atom, size), jnp.sum(objective * weight))
    )
    state = state._replace(sums=state.sums + sums, objectives=state.objectives.at[0].add(objective))

    def update_basis(state: _State) -> _State:
        """Step 2, solved for the change in each atom. An idle atom is free to start afresh."""
        grams, moments, usage = jnp.split(state.sums, [entries, entries + order], axis=1)
        change = prediction.solve(grams[:, dictionary.gram_places(order, entries)], moments, _RIDGE)
        atoms = jnp.where(usage > 0, state.atoms + change, constants["spares"][sweep % _SPARE_SETS])
        return _State(
            atoms, 0 * state.sums, usage[:, 0], jnp.roll(state.objectives, 1).at[0].set(0)
        )

    state = jax.lax.cond(slot == chosen.shape[1] - 1, update_basis, lambda same: same, state)
    return state, chosen.at[:, slot].set(atom), objective


def first_atoms(
    samples: np.ndarray, used: np.ndarray, shape: tuple[int, int], start: str, seed: int
) -> np.ndarray:
    """`[sets, K, P]`: the atoms to start from, then sets of spares for those that fall idle."""
    rng, (size, order), sets = np.random.default_rng(seed), shape, 1 + _SPARE_SETS
    if start == "random":
        return np.repeat(rng.random((1, *shape), np.float32), sets, axis=0)
    rows = np.concatenate([rng.choice(np.flatnonzero(used), size, False) for _ in range(sets)])
    filters = _own_filters(samples[rows].T, order)
    return -np.asarray(filters)[1:].T.reshape(sets, size, order)


_own_filters = jax.jit(prediction.lpc, static_argnums=1)


def _in_order(batch_at: Callable[[int], Batch], steps: int) -> Callable[[int], Iterator[Batch]]:
    return lambda first: map(batch_at, range(first, steps))


def fit(
    samples: np.ndarray,
    grams: np.ndarray,
    used: np.ndarray,
    atoms: np.ndarray,
    *,
    sparsity: float,
    iterations: int,
    tolerance: float = 0.0,
    batch_size: int = 8192,
    stream: Stream = _in_order,
    names: Sequence[str] | None = None,
    workdir: Path | None = None,
) -> list[Fit]:
    """Learns a dictionary for each member.

    Args:
      samples: [frames, P + T], from `dictionary.examples`. It may be mapped from a file.
      grams: [frames, entries], likewise.
      used: [members, frames], which frames each member learns from.
      atoms: [members, sets, K, P], each from `first_atoms`.
      sparsity: λ.
      iterations: the most to run. One more pass measures the last one's objective.
      tolerance: a member stops when an iteration gains less than this share of its objective.
      batch_size: the most frames in a step.
      stream: makes the stage's batches from a function of the step.
      names: the members' names in logs.
      workdir: for checkpoints and logs.
    """
    (members, count), (size, order) = used.shape, atoms.shape[2:]
    batches, multiple = -(-count // batch_size), _TILE * jax.local_device_count()
    rows = -(-count // (batches * multiple)) * multiple

    def batch_at(step: int) -> Batch:
        part = slice(step % batches * rows, (step % batches + 1) * rows)
        return {
            "samples": tiling.padded(samples[part], rows),
            "grams": tiling.padded(grams[part], rows),
            "weight": tiling.padded(used[:, part].T, rows).T.astype(np.float32),
            "step": np.full(rows, step, np.int32),
        }

    def unless_converged(state: _State) -> np.ndarray:
        _, last, before = state.objectives.T
        return np.where((before > 0) & (last >= before * (1 - tolerance)), np.nan, last)

    steps = batches * (iterations + 1)
    stage = engine.Stage(
        "dictionary",
        _step,
        stream(batch_at, steps),
        steps,
        validate=unless_converged,
        validate_every=batches,
        patience=1,
    )
    zeros = [(size, grams.shape[1] + order + 1), (size,), (3,)]
    state = _State(atoms[:, 0], *(np.zeros((members, *shape), np.float32) for shape in zeros))
    constants = {
        "seed": np.zeros(members, np.int32),
        "sparsity": np.full(members, sparsity, np.float32),
        "spares": atoms[:, 1:],
    }
    carry = np.zeros((members, rows, batches), np.int32)
    outcome = engine.run(stage, state, constants, carry=carry, names=names, workdir=workdir)
    if (outcome.diverged_at >= 0).any():
        raise InputError("the dictionary's objective is not finite; check the frames and sparsity")
    objectives = outcome.losses.reshape(-1, batches, members).sum(axis=1, dtype=np.float64)[1:].T
    kept = zip(outcome.state.atoms, outcome.state.usage, objectives, strict=True)
    return [Fit(own, usage.astype(int), values[np.isfinite(values)]) for own, usage, values in kept]
