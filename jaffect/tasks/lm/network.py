"""A trained network, and how it reads a whole stream."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect import engine
from jaffect.engine.devices import Tree
from jaffect.models.language import END, LanguageModel
from jaffect.models.softmax import cross_entropy

if TYPE_CHECKING:
    from jaffect.data.text.streams import Stream

# Each system's energy term. The control is Speech-LM with its words' speech shuffled.
TERMS = {"baseline": "", "affect_lm": "affect", "speech_lm": "speech", "control": "speech"}
_ROWS, _LENGTH, _WINDOWS = 32, 20, 32
_LEAST_PIECE = 1000  # Tokens. The context is lost wherever a stream is cut.


def _windows(model: LanguageModel, detailed: bool, shared: Any, batch: Any) -> Any:
    """Reads the first `count` of `[rows, windows, length]`."""
    (weights, strength, count), (state, windows) = shared, batch
    bound = model.bind({"params": weights["params"]})
    table = bound.weights(weights["categories"])

    def one(i: Array, so_far: Any) -> Any:
        window = jax.tree.map(lambda x: x[:, i], windows)
        features, state = bound.features(window, so_far[0], strength)
        flat = features.reshape(-1, table.shape[1]), table, window["target"].reshape(-1)
        found = cross_entropy(*flat, model.precision).reshape(-1, _LENGTH, 1)
        found = jnp.concatenate([found, features], axis=-1) if detailed else found
        return state, so_far[1].at[:, i].set(found)

    found = jnp.zeros((*windows["word"].shape, 1 + detailed * table.shape[1]))
    return lax.fori_loop(0, count, one, (state, found))


@functools.cache
def _compiled(model: LanguageModel, detailed: bool) -> Any:
    return engine.map_rows(functools.partial(_windows, model, detailed))


def _pieces(stream: "Stream") -> np.ndarray:
    """[rows + 1]: cuts between utterances. Those that lose context are far apart."""
    total, starts = len(stream.word), np.r_[0, np.flatnonzero(stream.word == END) + 1]
    spaced = starts[np.searchsorted(starts, np.arange(0, total, _LEAST_PIECE))]
    allowed = np.unique(np.r_[spaced, np.flatnonzero(stream.fresh), total])
    return allowed[np.searchsorted(allowed, np.linspace(0, total, _ROWS + 1))]


@dataclasses.dataclass(frozen=True)
class Network:
    """A model, its `params` and its words' `categories`, and the strength that it learnt with."""

    model: LanguageModel
    weights: Tree
    strength: float

    def _read(self, stream: "Stream", detailed: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Positions in the stream, and what was found at them; always in float32."""
        model, edges = self.model.clone(precision="float32"), _pieces(stream)
        state, longest = model.start(_ROWS), np.diff(edges).max()
        for done in range(0, longest, _WINDOWS * _LENGTH):
            at = edges[:-1, None] + done + np.arange(_WINDOWS * _LENGTH)
            inside, count = at < edges[1:, None], min(_WINDOWS, -((done - longest) // _LENGTH))
            windows = stream.window((at * inside).reshape(_ROWS, _WINDOWS, _LENGTH))
            shared = self.weights, np.float32(self.strength), np.int32(count)
            state, found = _compiled(model, detailed)(shared, (state, windows))
            yield at[inside], found.reshape(*at.shape, -1)[inside]

    def losses(self, stream: "Stream") -> np.ndarray:
        """[tokens]: the negative log-probability of each, in nats."""
        losses = np.zeros(len(stream.word), np.float32)
        for at, found in self._read(stream, False):
            losses[at] = found[:, 0]
        return losses

    def endings(self, stream: "Stream") -> tuple[np.ndarray, np.ndarray]:
        """`losses`, and the model's features after the last word of each utterance."""
        losses, ends = np.zeros(len(stream.word), np.float32), np.flatnonzero(stream.word == END)
        features = np.zeros((len(ends), self.table.shape[1]), np.float32)
        for at, found in self._read(stream, True):
            losses[at], last = found[:, 0], stream.word[at] == END
            features[np.searchsorted(ends, at[last])] = found[last, 1:]
        return losses, features

    def _apply(self, method: str) -> np.ndarray:
        variables, categories = {"params": self.weights["params"]}, self.weights["categories"]
        apply = jax.jit(functools.partial(self.model.apply, method=method))
        return np.asarray(apply(variables, categories))

    @functools.cached_property
    def table(self) -> np.ndarray:
        """[words, features]: what turns the model's features into the words' energies."""
        return self._apply("weights")

    def term_embeddings(self) -> np.ndarray:
        """V, `[words, size]`."""
        return self._apply("term_embeddings")
