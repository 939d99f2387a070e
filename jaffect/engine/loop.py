"""Runs a stage: steps, validation, early stopping, checkpoints and resumption."""

import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from jaffect.engine import checkpoints, hosts
from jaffect.engine.devices import Layout, Tree
from jaffect.engine.program import Members, Program
from jaffect.engine.progress import Progress
from jaffect.engine.steps import Batch, Prepare, Step

_log = logging.getLogger(__name__)

# On a CPU, a call's copy of its batches should fit in memory that the allocator keeps.
_BYTES_A_CALL, _BYTES_A_CALL_ON_CPU = 2**26, 2**25


@dataclasses.dataclass(frozen=True)
class Stage:
    """One phase of training.

    Attributes:
      name: names the progress bar, the logs and the checkpoint folder.
      step: advances one member. Its batch has that member's `weight`, `[rows]`, which is zero for
        padding, and `row`, each row's place in the whole batch, for keying noise.
      batches: gives the batches from a step onwards. Each is a dict of arrays with a leading rows
        axis, but for `weight`: `[members, rows]`, which selects each member's rows. The others
        need hold only this host's `own_rows`.
      steps: the most steps to take.
      prepare: changes a batch on the devices, given its step, once for all members.
      validate: scores the stacked states: `[members]`, lower is better, NaN for no score.
      validate_every: steps between validations. The last step is always validated.
      patience: stops a member after this many validations without a gain, and keeps its best
        state. With 0, members run to the end and keep their last.
      steps_per_call: the most steps in one call to the devices.
      members_at_once: the most members that one accelerator runs at a time.
      least_rows: with fewer for each device, summing across them costs more than they save.
      checkpoint_seconds: time between checkpoints.
    """

    name: str
    step: Step
    batches: Callable[[int], Iterator[Batch]]
    steps: int
    validate: Callable[[Tree], np.ndarray] | None = None
    validate_every: int = 0
    patience: int = 0
    steps_per_call: int = 8
    members_at_once: int = 64
    least_rows: int = 4
    checkpoint_seconds: float = 30.0
    prepare: Prepare | None = None

    @property
    def validation_steps(self) -> list[int]:
        every = self.validate_every or self.steps
        return [*range(every, self.steps, every), self.steps]

    def layout(self, batch: Batch) -> Layout:
        members, rows = batch["weight"].shape
        return Layout.plan(members, rows, self.members_at_once, self.least_rows)

    def call_steps(self, batch: Batch) -> int:
        """How many steps a call takes on batches of this size."""
        size = sum(array.nbytes for array in jax.tree.leaves(batch))
        room = _BYTES_A_CALL_ON_CPU if jax.default_backend() == "cpu" else _BYTES_A_CALL
        return int(np.clip(room // size, 1, self.steps_per_call))


class Outcome(NamedTuple):
    """What a stage has given so far.

    Attributes:
      state: `[members, ...]`, the state that each member keeps.
      kept_at: `[members]`, the step of that state.
      score: `[members]`, its validation score; infinite if it has none.
      diverged_at: `[members]`, the step at which the loss was not finite, or -1.
      losses: `[steps, members]`, NaN once a member has stopped.
      validations: `[len(stage.validation_steps), members]`, likewise.
    """

    state: Tree
    kept_at: np.ndarray
    score: np.ndarray
    diverged_at: np.ndarray
    losses: np.ndarray
    validations: np.ndarray


def run(
    stage: Stage,
    state: Tree,
    constants: Tree,
    *,
    carry: Tree = None,
    names: Sequence[str] | None = None,
    workdir: Path | None = None,
    layout: Layout | None = None,
) -> Outcome:
    """Trains all members through `stage`.

    Args:
      stage: what to run.
      state: `[members, ...]` arrays that the step updates.
      constants: a dict of `[members, ...]` arrays. Its integer `seed` keys each member's noise.
      carry: `[members, rows, ...]` arrays passed from one batch to the next.
      names: the members' names in logs.
      workdir: where checkpoints and logs go. The run resumes from what is there.
      layout: overrides the choice of devices. Results do not depend on it, but for rounding.
    """
    count = len(constants["seed"])
    names = names or [f"member_{i}" for i in range(count)]
    members = Members(state, carry, np.full(count, -1, np.int32))
    outcome = Outcome(
        state=state,
        kept_at=np.zeros(count, np.int32),
        score=np.full(count, np.inf, np.float32),
        diverged_at=members.diverged_at,
        losses=np.full((stage.steps, count), np.nan, np.float32),
        validations=np.full((len(stage.validation_steps), count), np.nan, np.float32),
    )
    step, folder = 0, workdir / "checkpoints" / stage.name if workdir else None
    if folder:
        step, saved = checkpoints.restore_latest(folder, {"members": members, "outcome": outcome})
        members, outcome = saved["members"], jax.tree.map(np.array, saved["outcome"])
        if 0 < step < stage.steps:
            _log.info("%s: resuming from step %d of %d", stage.name, step, stage.steps)
    if step == stage.steps:
        return outcome

    batches = stage.batches(step)
    first = next(batches)
    layout = layout or stage.layout(first)
    per_call = stage.call_steps(first)
    program = Program(stage.step, layout, members, constants, per_call, stage.prepare)
    calls = _calls(itertools.chain([first], batches), step, stage, per_call)
    logs = workdir / "tensorboard" if workdir else None
    with contextlib.closing(Progress(stage.name, step, stage.steps, names, logs)) as progress:
        running: list[tuple[int, int, Tree]] = []
        active, saved_at = _active(stage, outcome, step), time.monotonic()
        validation_steps = set(stage.validation_steps)
        for sent in program.feed(calls):
            running.append((step, step + sent.steps, program.advance(sent, step, active)))
            step += sent.steps
            due = np.bool_(time.monotonic() - saved_at >= stage.checkpoint_seconds)
            save = folder and hosts.agreed(due)
            pause = save or step in validation_steps
            # One call stays in flight, so that the devices work while the next is prepared.
            while len(running) > (0 if pause else 1):
                start, stop, started = running.pop(0)
                outcome.losses[start:stop] = program.losses(started)[: stop - start]
                progress.trained(stop, outcome.losses[start:stop])
            if not pause:
                continue
            members = program.fetch()
            for i in np.flatnonzero(members.diverged_at != outcome.diverged_at).tolist():
                message = "%s: %s stopped at step %d, where its loss was not finite"
                _log.warning(message, stage.name, names[i], members.diverged_at[i])
            outcome = outcome._replace(diverged_at=members.diverged_at)
            if step in validation_steps:
                outcome = _validated(stage, outcome, members.state, step, active, progress)
            active = _active(stage, outcome, step)
            step = step if active.any() else stage.steps
            if folder and (save or step == stage.steps):
                checkpoints.save_step(folder, step, {"members": members, "outcome": outcome})
                saved_at = time.monotonic()
            if step == stage.steps:
                return outcome
    raise RuntimeError(f"{stage.name}: the batches ended at step {step} of {stage.steps}")


def _calls(batches: Iterator[Batch], step: int, stage: Stage, most: int) -> Iterator[list[Batch]]:
    """Groups neighbouring batches of one shape, never across a validation."""
    for stop in stage.validation_steps:
        stretch = itertools.islice(batches, max(0, stop - step))
        for _, alike in itertools.groupby(stretch, lambda batch: jax.tree.map(np.shape, batch)):
            while call := list(itertools.islice(alike, most)):
                yield call
        step = max(step, stop)


def _active(stage: Stage, outcome: Outcome, step: int) -> np.ndarray:
    """Which members still train."""
    steps = np.array(stage.validation_steps)[:, None]
    waited = ((outcome.kept_at < steps) & (steps <= step)).sum(axis=0)
    return (outcome.diverged_at < 0) & (waited < (stage.patience or np.inf))


def _validated(
    stage: Stage, outcome: Outcome, state: Tree, step: int, active: np.ndarray, progress: Progress
) -> Outcome:
    """Scores the members, and keeps the state of those that should be kept."""
    active = active & (outcome.diverged_at < 0)
    scores = np.where(active, stage.validate(state) if stage.validate else np.nan, np.nan)
    scores = hosts.agreed(scores)  # Hosts that differed by rounding would stop apart.
    outcome.validations[stage.validation_steps.index(step)] = scores
    progress.log("validation", step, scores)
    scores = np.where(np.isnan(scores), np.inf, scores).astype(np.float32)
    keep = active & ((scores < outcome.score) | np.isinf(outcome.score) | (stage.patience == 0))

    def kept(new: np.ndarray, old: np.ndarray) -> np.ndarray:
        return np.where(keep.reshape(-1, *[1] * (new.ndim - 1)), new, old)

    return outcome._replace(
        state=jax.tree.map(kept, state, outcome.state),
        kept_at=kept(np.int32(step) + np.zeros_like(outcome.kept_at), outcome.kept_at),
        score=kept(scores, outcome.score),
    )
