"""Networks that predict several emotional attributes at once (Parthasarathy and Busso, 2017)."""

import functools
import itertools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import tiling
from jaffect.engine.devices import Tree, map_rows, total
from jaffect.engine.steps import Batch, Loss
from jaffect.models.noise import Noise
from jaffect.models.scaling import standardised

LOSSES = ("mse", "concordance")
_ROWS_PER_CALL = (64, 1024)


class MultiTask(nn.Module):
    """Two hidden ReLU layers and a linear output for each attribute.

    Attributes:
      attributes: how many.
      width: of a hidden layer.
      shared: both layers serve all attributes (MTL-1). Otherwise each has a second layer of its
        own (MTL-2).
      dropout: the share of each hidden layer's units that `noise` drops.
    """

    attributes: int
    width: int
    shared: bool
    dropout: float = 0.0

    @nn.compact
    def __call__(self, x: Array, noise: Noise | None = None) -> tuple[Array, Array]:
        """Maps `[rows, features]` to `[rows, attributes]`, and the second layer's output.

        That is `[rows, 1 or attributes, width]`.
        """
        branches = 1 if self.shared else self.attributes
        for name, width in (("first", self.width), ("second", branches * self.width)):
            x = nn.relu(nn.Dense(width, name=name)(x))
            if noise is not None and self.dropout:
                x = noise.drop(name, x, self.dropout) / (1 - self.dropout)
        kernel = self.param("kernel", nn.initializers.zeros, (self.attributes, self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.attributes,))
        if not self.shared:  # Block-diagonal, so that each output reads only its own branch.
            kernel = (np.eye(branches, dtype="f")[..., None] * kernel).reshape(branches, -1)
        return x @ kernel.T + bias, x.reshape(len(x), branches, self.width)


def weight_grid(attributes: int, step: float) -> np.ndarray:
    """`[points, attributes]`: all loss weights that are multiples of `step` and sum to one.

    The corners come first, in the order of the attributes.
    """
    parts = round(1 / step)
    heads = itertools.product(range(parts + 1), repeat=attributes - 1)
    points = [(*head, parts - sum(head)) for head in heads if sum(head) <= parts]
    return np.array(sorted(points, key=lambda p: (max(p), p), reverse=True)) / parts


def attribute_losses(predicted: Array, target: Array, weight: Array, kind: str) -> Array:
    """Each attribute's mean squared error, or one less its concordance, over the whole batch.

    Args:
      predicted: [rows, attributes], this device's share.
      target: likewise.
      weight: likewise; 0 for padding and gaps.
      kind: one of `LOSSES`.

    Returns:
      [attributes]; 0 for one that the batch has no rating of.
    """
    count = jnp.maximum(total(weight.sum(axis=0)), 1e-6)

    def mean(x: Array) -> Array:
        return total(jnp.sum(weight * x, axis=0)) / count

    error = mean((predicted - target) ** 2)
    if kind == "mse":
        return error
    # Lin's own definition: the error, over what it would be if the two were independent.
    unrelated = mean(predicted**2 + target**2) - 2 * mean(predicted) * mean(target)
    return error / jnp.maximum(unrelated, 1e-6)


def weighted_loss(network: MultiTask, kind: str, input_noise: float = 0.0) -> Loss:
    """The sum of the attributes' losses, each times the member's constant in `shares`.

    A batch has `features`, and `ratings` with NaN for gaps. The member's `scaler` has the features'
    `mean` and `gain`, and the `middle` and `reach` that take ratings to [-1, 1].
    `input_noise` is the deviation of the noise that is added to the standardised features.
    """

    def loss(params: Tree, carry: None, batch: Batch, own: Tree, key: Array) -> tuple:
        scaler, rated = own["scaler"], ~jnp.isnan(batch["ratings"])
        features, noise = standardised(scaler, batch["features"]), Noise(key, batch["row"])
        if input_noise:  # Uniform, which is as good as Gaussian here, and cheaper to draw.
            reach = input_noise * 3**0.5
            features += noise.uniform("input", features.shape[1], low=-reach, high=reach)
        predicted = network.apply({"params": params}, features, noise)[0]
        target = jnp.where(rated, (batch["ratings"] - scaler["middle"]) / scaler["reach"], 0)
        losses = attribute_losses(predicted, target, rated * batch["weight"][:, None], kind)
        # Every device has the whole batch's loss, so each counts as one, and they are averaged.
        return jnp.sum(losses * own["shares"]), jnp.ones(()), carry

    return loss


@functools.cache
def _compiled(network: MultiTask, hidden: bool) -> Callable[[Tree, np.ndarray], np.ndarray]:
    def apply(weights: Tree, features: Array) -> Array:
        params, scaler = weights
        # So that a model gives the same ratings on an accelerator as on a CPU.
        with jax.default_matmul_precision("highest"):
            scaled = standardised(scaler, features)
            predicted, second = network.apply({"params": params}, scaled)
        return second if hidden else scaler["middle"] + scaler["reach"] * jnp.clip(predicted, -1, 1)

    return map_rows(apply)


def apply(
    network: MultiTask, params: Tree, scaler: Tree, features: np.ndarray, hidden: bool = False
) -> np.ndarray:
    """`[rows, attributes]`; or, for `hidden`, the second layer: `[rows, branches, width]`."""
    size = int(np.clip(2 ** np.ceil(np.log2(len(features))), *_ROWS_PER_CALL))
    blocks = (tiling.padded(features[at : at + size], size) for at in range(0, len(features), size))
    results = [_compiled(network, hidden)((params, scaler), block) for block in blocks]
    return np.concatenate(results)[: len(features)]
