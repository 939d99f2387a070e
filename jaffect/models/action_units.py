"""The multi-label CNN for facial action units (thesis section 3.2), and its losses."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from jaffect import engine
from jaffect.engine.devices import Tree
from jaffect.models import convolution, faces, qda
from jaffect.models.initializers import LECUN
from jaffect.models.noise import Noise

Dropout = Callable[[str, Array], Array]
Source = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

HEADS = ("qda", "sigmoid")
MEMBERS_AT_ONCE = 16


class ActionUnitCNN(nn.Module):
    """Two stages of convolution and pooling, then two dense layers.

    Attributes:
      outputs: the action units, and one more for the neutral label if the loss has it.
      filters: in each stage.
      kernel: the side of both stages' filters.
      pool: the side of their pooling windows.
      hidden: the size of the shared representation.
      platform: whose form to use; by default that of the platform JAX runs on.
    """

    outputs: int
    filters: tuple[int, ...] = (70, 10)
    kernel: int = 5
    pool: int = 2
    hidden: int = 100
    platform: str | None = None

    def _layer(self, name: str, inputs: int, filters: int) -> convolution.Layer:
        shape = (self.kernel, self.kernel, inputs, filters)
        kernel = self.param(f"kernel_{name}", LECUN, shape)
        return kernel, self.param(f"bias_{name}", nn.initializers.zeros, (filters,))

    @nn.compact
    def __call__(self, images: Array, drop: Dropout = lambda _, x: x) -> tuple[Array, Array]:
        """Maps `[rows, side, side]` to logits, and to `[rows, hidden]` before its ReLU."""
        on_cpu = (self.platform or jax.default_backend()) == "cpu"
        stages = convolution.on_cpu if on_cpu else convolution.on_accelerator
        first, second = self._layer("1", 1, self.filters[0]), self._layer("2", *self.filters)
        maps = stages(images, first, second, self.pool)
        shared = nn.Dense(self.hidden, name="shared")(drop("maps", maps))
        return nn.Dense(self.outputs, name="output")(drop("shared", nn.relu(shared))), shared


def softmax_loss(logits: Array, labels: Array) -> Array:
    """Equation 3.1 for each row, with a neutral label that is on when no coded unit is.

    Args:
      logits: [rows, units + 1]; the last is the neutral label's.
      labels: [rows, units]: 1 present, 0 absent, -1 not coded. An uncoded unit stays out of the
        softmax, so it is pushed neither up nor down.
    """
    neutral = ~jnp.any(labels > 0, axis=1, keepdims=True)
    labels = jnp.hstack([labels, neutral.astype(labels.dtype)])
    normaliser = jax.nn.logsumexp(logits, axis=1, keepdims=True, where=labels >= 0)
    return jnp.sum(normaliser - logits, axis=1, where=labels > 0)


def sigmoid_loss(logits: Array, labels: Array) -> Array:
    """The binary cross-entropies of each row's coded units, summed. Both are `[rows, units]`."""
    losses = optax.sigmoid_binary_cross_entropy(logits, (labels > 0).astype(logits.dtype))
    return jnp.sum(losses, axis=1, where=labels >= 0)


@dataclasses.dataclass(frozen=True)
class Network:
    """The CNN with what comes before and after it.

    Its weights are the CNN's `params`, the training faces' `mean`, and for that head, `qda`.

    Attributes:
      units: how many.
      head: `qda`, on a representation that equation 3.1 trains; or `sigmoid`.
      contrast: as for `faces.contrast`.
      variance: whether each input is standardised.
    """

    units: int
    head: str = "qda"
    filters: tuple[int, ...] = (70, 10)
    kernel: int = 5
    pool: int = 2
    hidden: int = 100
    contrast: float = 0.0
    variance: bool = True

    @property
    def cnn(self) -> ActionUnitCNN:
        outputs = self.units + (self.head == "qda")
        return ActionUnitCNN(outputs, self.filters, self.kernel, self.pool, self.hidden)

    def init(self, key: Array, side: int) -> Tree:
        """New `params` for crops of this side."""
        return self.cnn.clone(platform="gpu").init(key, jnp.zeros((1, side, side)))["params"]

    def inputs(self, crops: Array, references: Array, mean: Array) -> Array:
        """`references` are the subjects' means, or zero."""
        x = faces.contrast(crops, self.contrast) - references - mean
        return faces.standardise(x) if self.variance else x

    def losses(self, logits: Any, labels: Any) -> Array:
        return (softmax_loss if self.head == "qda" else sigmoid_loss)(logits, labels)

    def training_losses(
        self, params: Tree, inputs: Array, labels: Array, noise: Noise, dropout: float
    ) -> Array:
        def drop(purpose: str, x: Array) -> Array:
            return noise.drop(purpose, x, dropout) / (1 - dropout)

        return self.losses(self.cnn.apply({"params": params}, inputs, drop)[0], labels)

    def _outputs(self, weights: Tree, batch: tuple[Array, Array]) -> tuple[Array, Array]:
        return self.cnn.apply({"params": weights["params"]}, self.inputs(*batch, weights["mean"]))

    def outputs(self, weights: Tree, batch_at: Source, rows: np.ndarray) -> tuple[Any, Any]:
        """The logits and representations of `rows`, whose crops and references `batch_at` gives."""
        return _over_rows(_compiled(self, False), weights | {"qda": None}, batch_at, rows)

    def scores(self, weights: Tree, batch_at: Source, rows: np.ndarray) -> np.ndarray:
        """`[rows, units]` from 0 to 1, above 0.5 for a unit that is present."""
        return _over_rows(_compiled(self, True), weights, batch_at, rows)


@functools.cache
def _compiled(network: Network, scored: bool) -> Callable[[Tree, Tree], Tree]:
    def forward(weights: Tree, batch: tuple[Array, Array]) -> Tree:
        size = convolution.BLOCK if _on_cpu() else 1024
        blocks = jax.tree.map(lambda x: x.reshape(-1, size, *x.shape[1:]), batch)
        found = jax.lax.map(functools.partial(network._outputs, weights), blocks)
        logits, shared = (x.reshape(-1, x.shape[-1]) for x in found)
        if not scored:
            return logits, shared
        if network.head == "sigmoid":
            return jax.nn.sigmoid(logits)
        with jax.default_matmul_precision("highest"):
            odds = qda.log_odds(qda.Discriminants(**weights["qda"]), shared)
        # QDA's log odds run into the hundreds, where probabilities are all 0 or 1 and rank nothing.
        return jax.nn.sigmoid(jnp.arcsinh(odds))

    return engine.map_rows(forward)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _over_rows(function: Callable, weights: Tree, batch_at: Source, rows: np.ndarray) -> Tree:
    """In chunks of one size, so that there is one program whatever the count of rows."""
    size = jax.local_device_count() * (256 if _on_cpu() else 4096)
    chunks = np.split(rows, range(size, len(rows), size))
    found = [function(weights, batch_at(np.resize(chunk, size))) for chunk in chunks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *found)
