"""What each stage of IMA minimises for one member, as a mean over the batch on all devices."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaffect import engine
from jaffect.engine.devices import Tree
from jaffect.engine.steps import Batch, Optimizer, Step
from jaffect.models import agreement, ima, importance
from jaffect.models.importance import Total, weighted_mean
from jaffect.models.noise import Noise


class Objective(NamedTuple):
    """`init(key, batch)` gives parameters; `loss(params, batch, constants, noise, total)`."""

    init: Callable[[Array, Batch], Tree]
    loss: Callable[[Tree, Batch, Tree, Noise, Total], Array]

    def step(self, optimizer: Optimizer) -> Step:
        def loss(params: Tree, carry: None, batch: Batch, constants: Tree, key: Array) -> tuple:
            value = self.loss(params, batch, constants, Noise(key, batch["row"]), engine.total)
            # Each device has the whole batch's loss, and counts 1: gradients are averaged.
            return value, jnp.ones(()), carry

        return engine.gradient_step(loss, optimizer)


@dataclasses.dataclass(frozen=True)
class _Dropout:
    noise: Noise
    rate: Array

    def __call__(self, name: str, x: Array) -> Array:
        return self.noise.drop(name, x, self.rate) * (1 / (1 - self.rate))


def _drop(noise: Noise, constants: Tree) -> ima.Drop:
    return _Dropout(noise, constants["dropout"]) if "dropout" in constants else ima.keep


def autoencoder(model: Any) -> Objective:
    """Equation 5.3 for an `AlignedAutoencoder`, or the bound of a variational baseline.

    A batch's `annealing` scales the penalties, which empty the codes if they act from the start.
    """

    def arguments(batch: Batch, noise: Noise, deviation: Array | float) -> tuple:
        def draw(purpose: str) -> Array:
            return noise.normal(purpose, model.dimensions)

        aligned = isinstance(model, ima.AlignedAutoencoder)
        return ima.inputs_of(batch), batch["present"], deviation * draw("z") if aligned else draw

    def init(key: Array, batch: Batch) -> Tree:
        return model.init(key, *arguments(batch, Noise(key, batch["row"]), 0.0))["params"]

    def loss(params: Tree, batch: Batch, constants: Tree, noise: Noise, total: Total) -> Array:
        given = arguments(batch, noise, constants.get("latent_deviation", 0.0))
        terms = model.apply({"params": params}, *given, _drop(noise, constants))
        losses = jnp.sum(constants["reconstruction_weight"] * terms.reconstruction, axis=1)
        penalties = constants["global_weight"] * terms.prior
        penalties += constants["alignment_weight"] * terms.alignment.sum(axis=1)
        losses += batch.get("annealing", 1.0) * penalties
        return weighted_mean(losses, batch["weight"], total)

    return Objective(init, loss)


def critic(model: agreement.Critic) -> Objective:
    def loss(params: Tree, batch: Batch, constants: Tree, noise: Noise, total: Total) -> Array:
        codes = model.apply({"params": params}, ima.inputs_of(batch), _drop(noise, constants))
        return agreement.critic_loss(codes, batch["present"] * batch["weight"][:, None], total)

    return Objective(lambda key, batch: model.init(key, ima.inputs_of(batch))["params"], loss)


def importances(model: importance.ImportanceNetworks) -> Objective:
    """Equation 5.7, with the evidence term. A term whose arrays the batch lacks is left out.

    `paired`, `[rows, modalities]`, marks the inputs that are present and have a partner.
    """

    def init(key: Array, batch: Batch) -> Tree:
        return model.init(key, ima.inputs_of(batch), batch["cues"])["params"]

    def loss(params: Tree, batch: Batch, constants: Tree, noise: Noise, total: Total) -> Array:
        given = (ima.inputs_of(batch), batch["cues"], _drop(noise, constants))
        logits, _ = model.apply({"params": params}, *given)
        weight = batch["paired"] * batch["weight"][:, None]
        mean = weighted_mean(jax.nn.sigmoid(logits), weight, total)
        losses = constants["local_weight"] * importance.prior_loss(mean, constants["prior"])
        if "evidence" in batch:
            mixture = importance.evidence_loss(logits, batch["evidence"])
            losses += constants["evidence_weight"] * weighted_mean(mixture, weight, total)
        if "code_0" in batch:
            rejection = jax.nn.sigmoid(-logits) * weight
            covariances = [
                importance.cross_covariance_loss(
                    batch[f"code_{j}"], batch[f"partner_{j}"], r, total
                )
                for j, r in enumerate(rejection.T)
            ]
            losses += constants["covariance_weight"] * jnp.stack(covariances)
        return losses.sum()

    return Objective(init, loss)
