"""LSTM-LM, Affect-LM and Speech-LM: one model with an optional energy term (thesis 6.2 to 6.4).

    P(word i) is proportional to exp(U_i . f(words) + strength * V_i . g(cue) + b_i)

All three parts are one product, `features @ weights.T`. The five binary affect features have only
32 states, so their term is a table with a column for each state, and its feature is one-hot.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.models.initializers import LECUN, if_new, uniform
from jaffect.models.lstm_stream import StreamLSTM
from jaffect.models.softmax import cross_entropy

AFFECTS = ("positive", "negative", "anger", "sad", "anxiety")  # Bit k of an affect state.
STATES = 2 ** len(AFFECTS)
END, UNKNOWN = 0, 1  # The vocabulary's first two words.
_BOUND = 0.1

# drop(purpose, [rows, ...]) applies dropout.
Drop = Callable[[str, Array], Array]


def _undropped(_: str, x: Array) -> Array:
    return x


def side_by_side(parts: list[Array]) -> Array:
    """Joins columns, and adds zeros up to a width that the matrix kernels take whole."""
    spare = -sum(part.shape[-1] for part in parts) % 16
    return jnp.concatenate([*parts, jnp.zeros((*parts[0].shape[:-1], spare))], axis=-1)


def affect_vectors(states: Array) -> Array:
    """`[...]` affect states to `[..., 5]` zeros and ones."""
    return (states[..., None] >> jnp.arange(len(AFFECTS), dtype=states.dtype) & 1) * 1.0


class Context(nn.Module):
    """Stacked LSTM layers over `[rows, steps, inputs]`, with a state `[rows, layers, 2 * size]`."""

    size: int
    layers: int
    precision: str

    @nn.compact
    def __call__(
        self, x: Array, fresh: Array, state: Array, drop: Drop = _undropped
    ) -> tuple[Array, Array]:
        states: list[Array] = []
        for k in range(self.layers):
            layer = StreamLSTM(self.size, self.precision, _BOUND, name=f"layer_{k}")
            x = drop(f"{self.name} {k}", x).swapaxes(0, 1)
            x, last = layer(x, fresh.T, state[:, k])
            x, states = x.swapaxes(0, 1), [*states, last]
        return drop(f"{self.name} output", x), jnp.stack(states, axis=1)


class AffectTerm(nn.Module):
    """`V_i . g(e)`, where g is a perceptron with one sigmoid layer.

    Attributes:
      centred: g(0) is subtracted, so that the term is zero without affect. Otherwise it learns a
        share of the unigram bias, which a change of strength then distorts.
      pooled: V_i is the word's own vector plus one for each of its categories, so that a rare
        word learns from the rest of its category.
    """

    words: int
    size: int
    hidden: int
    centred: bool
    pooled: bool

    def setup(self) -> None:
        dense = {"kernel_init": nn.initializers.normal(1.0 if self.centred else _BOUND)}
        self.inner = nn.Dense(self.hidden, **dense)
        self.outer = nn.Dense(self.size, kernel_init=if_new(self, LECUN))
        self.embedding = self.param("embedding", nn.initializers.zeros, (self.words, self.size))
        if self.pooled:
            self.shared = self.param("shared", nn.initializers.zeros, (len(AFFECTS), self.size))

    def embeddings(self, categories: Array) -> Array:
        """V, `[words, size]`, from each word's categories as an affect state."""
        return self.embedding + (affect_vectors(categories) @ self.shared if self.pooled else 0)

    def cues(self) -> Array:
        """[size, 32]: g of every state."""
        g = self.outer(nn.sigmoid(self.inner(affect_vectors(jnp.arange(STATES)))))
        return (g - g[0] if self.centred else g).T

    def __call__(self, categories: Array) -> Array:
        """[words, 32]: the energy of each word in each state."""
        g = self.cues()
        shared = affect_vectors(categories) @ (self.shared @ g) if self.pooled else 0
        return self.embedding @ g + shared


class LanguageModel(nn.Module):
    """Predicts each next word from a window of a stream, and the state that came before it.

    A window is a dict of `[rows, steps]` arrays: `word`; `fresh`, true where the state is cleared
    before the word; and the term's cue, which is `affect`, the state once that word is read, or
    `speech`, `[rows, steps, features]`, how that word was spoken.

    Attributes:
      words: the size of the vocabulary.
      size: of the embeddings, of each LSTM layer and of the affect term's g.
      layers: of the word LSTM.
      tied: U is also the input embedding.
      term: `affect`, `speech`, or empty for the plain LSTM.
      hidden, centred, pooled: see `AffectTerm`.
      speech_size, speech_layers: of the LSTM that is the speech term's g.
      precision: of the large products' factors.
    """

    words: int
    size: int = 200
    layers: int = 2
    tied: bool = True
    term: str = ""
    hidden: int = 100
    centred: bool = True
    pooled: bool = True
    speech_size: int = 200
    speech_layers: int = 1
    precision: str = "float32"

    def setup(self) -> None:
        shape, start = (self.words, self.size), if_new(self, uniform(_BOUND))
        self.embedding = self.param("embedding", start, shape)
        self.output = self.embedding if self.tied else self.param("output", start, shape)
        self.bias = self.param("bias", nn.initializers.zeros, (self.words,))
        self.verbal = Context(self.size, self.layers, self.precision)
        if self.term == "affect":
            self.affect = AffectTerm(*shape, self.hidden, self.centred, self.pooled)
        if self.term == "speech":
            self.speech = Context(self.speech_size, self.speech_layers, self.precision)
            shape = (self.words, self.speech_size)
            self.speech_embedding = self.param("speech_embedding", nn.initializers.zeros, shape)

    @nn.nowrap
    def start(self, rows: int) -> dict[str, np.ndarray]:
        """The state before any word."""
        state = {"verbal": np.zeros((rows, self.layers, 2 * self.size), np.float32)}
        if self.term == "speech":
            state["speech"] = np.zeros((rows, self.speech_layers, 2 * self.speech_size), np.float32)
        return state

    @nn.nowrap
    def initial(self, key: Array, features: int = 0) -> Any:
        """Random parameters, for speech with so many `features`."""
        window = dict.fromkeys(("word", "fresh", "affect", "target"), jnp.zeros((1, 1), int))
        window["speech"], categories = jnp.zeros((1, 1, features)), jnp.zeros(self.words, int)
        return self.init(key, window, self.start(1), 0.0, categories)["params"]

    def weights(self, categories: Array) -> Array:
        """[words, features]: U, then the term's columns, then b.

        `categories`, `[words]`, holds each word's own categories as an affect state.
        """
        columns = [self.affect(categories)] if self.term == "affect" else []
        columns += [self.speech_embedding] if self.term == "speech" else []
        return side_by_side([self.output, *columns, self.bias[:, None]])

    def term_embeddings(self, categories: Array) -> Array:
        """V, `[words, size]`."""
        if self.term == "affect":
            return self.affect.embeddings(categories)
        return self.speech_embedding

    def penalty(self) -> Array:
        """The squared size of what the term has learnt about single words."""
        if self.term == "affect":
            return jnp.square(self.affect.embedding @ self.affect.cues()).sum() / STATES
        return jnp.square(self.speech_embedding).sum() if self.term else jnp.zeros(())

    def features(
        self, window: Any, state: Any, strength: Array, drop: Drop = _undropped
    ) -> tuple[Array, Any]:
        """`[rows, steps, features]`, which go with `weights`, and the next state."""
        words, fresh = self.embedding[window["word"]], window["fresh"]
        f, verbal = self.verbal(words, fresh, state["verbal"], drop)
        parts, after = [f], {"verbal": verbal}
        if self.term == "affect":
            parts.append(strength * jax.nn.one_hot(window["affect"], STATES))
        if self.term == "speech":
            g, after["speech"] = self.speech(window["speech"], fresh, state["speech"], drop)
            parts.append(strength * g)
        return side_by_side([*parts, jnp.ones_like(f[..., :1])]), after

    def __call__(
        self, window: Any, state: Any, strength: Array, categories: Array, drop: Drop = _undropped
    ) -> tuple[Array, Any]:
        """The cross-entropy of the window's `target` words, `[rows, steps]`, and the next state."""
        features, state = self.features(window, state, strength, drop)
        targets = window["target"]
        flat = features.reshape(targets.size, -1), self.weights(categories), targets.reshape(-1)
        return cross_entropy(*flat, self.precision).reshape(targets.shape), state
