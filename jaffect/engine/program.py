"""The compiled part of the loop: several steps for all members in one call."""

import contextlib
import contextvars
from collections.abc import Iterator
from concurrent import futures
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect.engine.devices import Layout, Tree
from jaffect.engine.steps import Batch, Prepare, Step

PRECISIONS = {"float32": None, "bfloat16": "BF16_BF16_F32"}
_SMALL_BYTES = 1 << 18
_precision = contextvars.ContextVar("precision", default="float32")


@contextlib.contextmanager
def precision(name: str) -> Iterator[None]:
    """The inputs of training steps' matrix products. Weights, sums and all else stay float32."""
    before = _precision.set(name)
    try:
        yield
    finally:
        _precision.reset(before)


class Members(NamedTuple):
    """What the devices update. Every array has a leading members axis."""

    state: Tree
    carry: Tree
    diverged_at: Tree  # The step at which the loss stopped being finite, or -1.


class Sent(NamedTuple):
    """Batches on their way to the devices."""

    steps: int
    arrays: Tree


class Program:
    """Holds the members on the devices and advances them."""

    def __init__(
        self,
        step: Step,
        layout: Layout,
        members: Members,
        constants: Tree,
        steps_per_call: int,
        prepare: Prepare | None,
    ) -> None:
        if algorithm := PRECISIONS[_precision.get()]:
            step = jax.default_matmul_precision(algorithm)(step)
        self._step, self._layout, self._steps_per_call = step, layout, steps_per_call
        self._prepare = prepare
        self._carry_rows = next((leaf.shape[1] for leaf in jax.tree.leaves(members.carry)), None)
        scattered = Members(
            layout.scatter(members.state, 0),
            layout.scatter(members.carry, 0, 1),
            layout.scatter(members.diverged_at, 0),
        )
        self._members, self._constants = layout.place((scattered, layout.scatter(constants, 0)))
        self._call = layout.parallel(self._on_device)

    def _send(self, batches: list[Batch]) -> Sent:
        """Starts moving batches of one shape to the devices."""
        layout, count = self._layout, len(batches)
        # Always `steps_per_call` batches, so that a shorter call compiles nothing.
        batches = batches + batches[-1:] * (self._steps_per_call - count)
        weight = np.stack([batch["weight"] for batch in batches], axis=1)
        rows = weight.shape[2]

        def together(*own: np.ndarray) -> Tree:
            """A small array costs more to send alone than to copy; a large one, the reverse."""
            if own[0].nbytes < _SMALL_BYTES:
                return layout.deal(np.stack(own), 1, rows)
            return [layout.deal(array, 0, rows) for array in own]

        rest = [{name: x for name, x in batch.items() if name != "weight"} for batch in batches]
        places = layout.scatter(np.arange(rows, dtype=np.int32), None, 0)
        shared = jax.tree.map(together, *rest), places
        return Sent(count, layout.place((layout.scatter(weight, 0, 2), shared)))

    def advance(self, sent: Sent, first_step: int, active: np.ndarray) -> Tree:
        """Starts one step for each batch. `losses` waits for the result."""
        span = self._layout.scatter(np.array([first_step, sent.steps], np.int32), None)
        self._members, losses = self._call(
            self._members, self._constants, self._layout.scatter(active, 0), *sent.arrays, span
        )
        return losses

    def feed(self, calls: Iterator[list[Batch]]) -> Iterator[Sent]:
        """Sends each call's batches while the call before it runs."""
        sending, thread = map(self._send, calls), futures.ThreadPoolExecutor(1)
        coming = thread.submit(next, sending, None)
        while sent := coming.result():
            coming = thread.submit(next, sending, None)
            yield sent

    def losses(self, started: Tree) -> np.ndarray:
        """[steps_per_call, members]; NaN where a member took no step."""
        return self._layout.gather(started).T

    def fetch(self) -> Members:
        state, carry, diverged_at = self._members
        gather = self._layout.gather
        return Members(gather(state), gather(carry, self._carry_rows), gather(diverged_at))

    def _on_device(
        self,
        members: Members,
        constants: Tree,
        active: Array,
        weight: Array,
        shared: tuple[Batch, Array],
        span: Array,
    ) -> tuple[Members, Array]:
        first_step, count, chunk = span[0], span[1], self._layout.chunk
        batches = jax.tree.map(jnp.asarray, shared[0], is_leaf=lambda own: isinstance(own, list))
        if prepare := self._prepare:
            each = batches, first_step + jnp.arange(self._steps_per_call)
            batches = lax.map(lambda one: prepare(one[0] | {"row": shared[1]}, one[1]), each)

        def one_step(
            i: Array, member: Members, own: Tree, awake: Array, weights: Array
        ) -> tuple[Members, Array]:
            batch = jax.tree.map(lambda leaf: leaf[i], batches)
            batch |= {"weight": weights[i], "row": shared[1]}
            key = jax.random.fold_in(jax.random.key(own["seed"]), first_step + i)
            state, carry, loss = self._step(member.state, member.carry, batch, own, key)
            # A stopped member's state is never kept, so it is not worth a pass to hold it still.
            awake &= member.diverged_at < 0
            diverged_at = jnp.where(awake & ~jnp.isfinite(loss), first_step + i, member.diverged_at)
            return Members(state, carry, diverged_at), jnp.where(awake, loss, jnp.nan)

        step = one_step if chunk == 1 else jax.vmap(one_step, (None, 0, 0, 0, 0))

        def one_chunk(k: Array, so_far: tuple[Members, Array]) -> tuple[Members, Array]:
            """Updates the donated arrays in place, where `lax.map` would fill new ones."""

            def part(x: Array) -> Array:
                return x[k] if chunk == 1 else lax.dynamic_slice_in_dim(x, k * chunk, chunk)

            def put(whole: Array, new: Array) -> Array:
                return lax.dynamic_update_index_in_dim(whole, new, k * chunk, 0)

            def body(i: Array, now: tuple[Members, Array]) -> tuple[Members, Array]:
                member, loss = step(i, now[0], own, awake, weights)
                return member, now[1].at[..., i].set(loss)

            start, own, awake, weights = jax.tree.map(part, (so_far, constants, active, weight))
            needed = jnp.any(awake & (start[0].diverged_at < 0))  # Stopped members cost nothing.
            ended = lax.fori_loop(0, jnp.where(needed, count, 0), body, start)
            return jax.tree.map(put, so_far, ended)

        losses = jnp.full((len(active), self._steps_per_call), jnp.nan, jnp.float32)
        return lax.fori_loop(0, len(active) // chunk, one_chunk, (members, losses))
