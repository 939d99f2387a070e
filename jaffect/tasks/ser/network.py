"""The speech emotion network: scaler, context windows, encoder, classifier and embedder."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect import dsp, engine, models
from jaffect.data import batches
from jaffect.engine.devices import Tree
from jaffect.models import emotion, scaling


@dataclasses.dataclass(frozen=True)
class Network:
    """Everything about a model but its weights and names.

    Its weights are a dict of `scaler`, `encoder`, `classifier` and `embedder`.

    Attributes:
      bins: features in each frame.
      context: frames in each window.
      stride: frames between windows.
      widths: of the encoder's layers.
      layers: of the BLSTM; 0 for the MLP.
      size: the BLSTM's cells in each direction.
      embedding_size: the recurrent autoencoder's cells in each direction.
      classes: how many.
      vote: `majority` counts the frames' decisions; `soft` averages their probabilities.
    """

    bins: int
    context: int
    stride: int
    widths: tuple[int, ...]
    layers: int
    size: int
    embedding_size: int
    classes: int
    vote: str

    @property
    def code_size(self) -> int:
        return self.widths[-1] if self.widths else self.context * self.bins

    @property
    def classifier(self) -> models.FrameClassifier:
        return models.FrameClassifier(self.classes, self.layers, self.size)

    @property
    def embedder(self) -> models.RecurrentAutoencoder:
        return models.RecurrentAutoencoder(self.embedding_size)

    def codes(self, encoder: Tree, scaled: Array, lengths: Array) -> tuple[Array, Array]:
        """Encodes scaled `[clips, frames, bins]`: `[clips, windows, codes]` and its mask."""
        windows = dsp.context_windows(scaled, lengths, self.context, self.stride)
        mask = jnp.arange(windows.shape[1]) * self.stride < lengths[:, None]
        return models.Encoder(self.widths).apply({"params": encoder}, windows), mask

    def tally(self, weights: Tree, clips: batches.Clips) -> np.ndarray:
        """`[clips, 2, classes]`: votes and summed probabilities. They add over a row's clips."""
        return _over(clips, _compiled(self, _tally), weights)

    def tally_rows(self, weights: Tree, clips: batches.Clips) -> np.ndarray:
        """`tally`, summed for each of the rows that `clips` holds."""
        firsts = np.flatnonzero(np.diff(clips.rows, prepend=-1))
        return np.add.reduceat(self.tally(weights, clips).astype(np.float64), firsts)

    def scores(self, tallies: np.ndarray) -> np.ndarray:
        """`[..., 2, classes]` to `[..., classes]` that sum to one; the largest wins."""
        votes, probabilities = tallies[..., 0, :], tallies[..., 1, :]
        scores = probabilities / probabilities.sum(axis=-1, keepdims=True)
        if self.vote == "majority":
            scores = votes + scores  # Less than one vote, so it only breaks ties.
        return scores / scores.sum(axis=-1, keepdims=True)

    def embeddings(self, weights: Tree, clips: batches.Clips) -> np.ndarray:
        """`[clips, 2 * embedding_size]`."""
        return _over(clips, _compiled(self, _embeddings), weights)

    def frame_codes(self, weights: Tree, clips: batches.Clips) -> list[np.ndarray]:
        """The encoder's `[windows, codes]` for each clip."""
        found = {}
        for chosen, batch in batches.in_order(clips):
            codes, mask = _compiled(self, _codes)(weights, batch)
            found.update({clip: codes[i][mask[i]] for i, clip in enumerate(chosen)})
        return [found[clip] for clip in range(len(clips))]


def scaled(scaler: Tree, frames: Array) -> Array:
    if "gain" in scaler:
        return scaling.standardised(scaler, frames)
    flat = (jnp.maximum(frames, scaler["floor"]) - scaler["mean"]).reshape(-1, frames.shape[-1])
    return (flat @ scaler["transform"]).reshape(frames.shape)


def _codes(network: Network, weights: Tree, batch: batches.Batch) -> tuple[Array, Array]:
    frames = scaled(weights["scaler"], jnp.asarray(batch["frames"]))
    return network.codes(weights["encoder"], frames, jnp.asarray(batch["lengths"]))


def _tally(network: Network, weights: Tree, batch: batches.Batch) -> Array:
    codes, mask = _codes(network, weights, batch)
    logits = network.classifier.apply({"params": weights["classifier"]}, codes, mask)
    return jnp.stack(emotion.tally(logits, mask), axis=1)


def _embeddings(network: Network, weights: Tree, batch: batches.Batch) -> Array:
    codes, mask = _codes(network, weights, batch)
    return network.embedder.apply({"params": weights["embedder"]}, codes, mask)[1]


@functools.cache
def _compiled(network: Network, function: Callable) -> Callable:
    def exact(weights: Tree, batch: batches.Batch) -> Tree:
        # So that a model gives the same scores on an accelerator as on a CPU.
        with jax.default_matmul_precision("highest"):
            return function(network, weights, batch)

    return engine.map_rows(exact)


def _over(clips: batches.Clips, function: Callable, weights: Tree) -> np.ndarray:
    order, results = [], []
    for chosen, batch in batches.in_order(clips):
        order.append(chosen)
        results.append(function(weights, batch)[: len(chosen)])
    return np.concatenate(results)[np.argsort(np.concatenate(order))]
