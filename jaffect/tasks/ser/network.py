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

    def _by_window(
        self, function: Callable, weights: Tree, clips: batches.Clips, pool: Callable
    ) -> list[np.ndarray]:
        """For each clip, `pool` of the `[windows, ...]` that `function` gives."""
        found, windows = {}, -(-clips.lengths // self.stride)
        # No window reaches a neighbour, and one window of padding clears the BLSTM's state.
        gap = max(self.context // 2, self.stride)
        for places, batch in batches.packed(clips, self.stride, gap):
            values = _compiled(self, function)(weights, batch)
            for clip, row, first in places.tolist():
                found[clip] = pool(values[row, first // self.stride :][: windows[clip]])
        return [found[clip] for clip in range(len(clips))]

    def tally(self, weights: Tree, clips: batches.Clips) -> np.ndarray:
        """`[clips, 2, classes]`: votes and summed probabilities. They add over a row's clips."""
        return np.array(self._by_window(_ballots, weights, clips, np.add.reduce))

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
        return np.array(self._by_window(_hidden, weights, clips, lambda own: own.mean(axis=0)))

    def frame_codes(self, weights: Tree, clips: batches.Clips) -> list[np.ndarray]:
        """The encoder's `[windows, codes]` for each clip."""
        return self._by_window(_codes, weights, clips, np.array)


def scaled(scaler: Tree, frames: Array) -> Array:
    if "gain" in scaler:
        return scaling.standardised(scaler, frames)
    flat = (jnp.maximum(frames, scaler["floor"]) - scaler["mean"]).reshape(-1, frames.shape[-1])
    return (flat @ scaler["transform"]).reshape(frames.shape)


def _codes(network: Network, weights: Tree, codes: Array, mask: Array) -> Array:
    return codes


def _ballots(network: Network, weights: Tree, codes: Array, mask: Array) -> Array:
    return emotion.ballots(network.classifier.apply({"params": weights["classifier"]}, codes, mask))


def _hidden(network: Network, weights: Tree, codes: Array, mask: Array) -> Array:
    layer = models.BLSTM(network.embedding_size)
    return layer.apply({"params": weights["embedder"]["blstm"]}, codes, mask)


@functools.cache
def _compiled(network: Network, function: Callable) -> Callable:
    def exact(weights: Tree, batch: Tree) -> Tree:
        # So that a model gives the same scores on an accelerator as on a CPU.
        with jax.default_matmul_precision("highest"):
            mask = batch["mask"]
            frames = jnp.where(mask[..., None], scaled(weights["scaler"], batch["frames"]), 0)
            codes, _ = network.codes(weights["encoder"], frames, jnp.full(1, mask.shape[1]))
            return function(network, weights, codes, mask[:, :: network.stride])

    return engine.map_rows(exact)
