"""Steps built from a loss and an optax optimiser."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaffect.engine.devices import Tree, total

if TYPE_CHECKING:
    import optax

Batch = dict[str, Tree]
# step(state, carry, batch, constants, key) -> (state, carry, loss), for one member.
Step = Callable[[Tree, Tree, Batch, Tree, Array], tuple[Tree, Tree, Array]]
# prepare(batch, step) -> batch. It sees `row`, and no member's `weight`.
Prepare = Callable[[Batch, Array], Batch]
# loss(params, carry, batch, constants, key) -> (sum over rows, what to divide it by, carry).
Loss = Callable[[Tree, Tree, Batch, Tree, Array], tuple[Array, Array, Tree]]
# Builds one member's optimiser from its constants, such as its learning rate.
Optimizer = Callable[[Tree], "optax.GradientTransformation"]


class TrainState(NamedTuple):
    params: Tree
    optimizer: Tree


def initial_state(
    init: Callable[[Array, Tree], Tree], optimizer: Optimizer, constants: Tree
) -> TrainState:
    """Every member's state: parameters from `init(key, its constants)`, keyed by its `seed`."""

    def one(own: Tree) -> TrainState:
        params = init(jax.random.key(own["seed"]), own)
        return TrainState(params, optimizer(own).init(params))

    return jax.device_get(jax.jit(jax.vmap(one))(constants))


def gradient_step(loss: Loss, optimizer: Optimizer) -> Step:
    """One update. Sums cross the devices and are divided once, so their number does not matter."""
    import optax  # Commands that do not train are spared it.

    def step(
        state: TrainState, carry: Tree, batch: Batch, constants: Tree, key: Array
    ) -> tuple[TrainState, Tree, Array]:
        def summed(params: Tree) -> tuple[Array, tuple[Array, Tree]]:
            value, count, next_carry = loss(params, carry, batch, constants, key)
            return value, (count, next_carry)

        (value, (count, carry)), grads = jax.value_and_grad(summed, has_aux=True)(state.params)
        value, count, grads = total((value, count, grads))
        scale = jnp.where(count > 0, 1 / count, 0.0)  # A batch may hold none of a fold's rows.
        grads = jax.tree.map(lambda grad: grad * scale, grads)
        updates, moments = optimizer(constants).update(grads, state.optimizer, state.params)
        return TrainState(optax.apply_updates(state.params, updates), moments), carry, value * scale

    return step
