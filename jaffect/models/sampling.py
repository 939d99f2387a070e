"""Draws sentences from a language model, many at a time, in one compiled loop.

Sentences differ in length, so a row that finishes one starts the next at once. A word's random
numbers are keyed by (seed, sentence, position): it does not matter which row draws it.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect import engine
from jaffect.models.language import END, UNKNOWN, LanguageModel, side_by_side
from jaffect.models.lstm_cell import cell
from jaffect.models.lstm_stream import halved
from jaffect.models.noise import Noise
from jaffect.models.products import times

LONGEST = 256  # Words in a prompt, and in what is added to it.
_BLOCK = 128
_NEVER = -1e4
_COLDEST = 1e-4


class Request(NamedTuple):
    """What to sample. None of it is compiled in.

    Attributes:
      prompt: [LONGEST + 1], `END` and the prompt's words, then padding.
      length: how many of those count.
      cue: an affect state; or the speech input for the prompt and for every word after it.
      extra: [words], added to the term's energies.
      strength: the term's weight.
      temperature: divides the energies.
      seed: of the random numbers.
    """

    prompt: Any
    length: Any
    cue: Any
    extra: Any
    strength: Any
    temperature: Any
    seed: Any


def _offsets(model: LanguageModel, weights: Any, request: Request, longest: int) -> Array:
    """[positions or 1, words]: the energies that do not depend on the words drawn."""
    params, bound = weights["params"], model.bind({"params": weights["params"]})
    term = jnp.zeros((1, model.words))
    if model.term == "affect":
        term = bound.affect(weights["categories"])[None, :, request.cue]
    if model.term == "speech":
        speech, start = request.cue[None], model.start(1)["speech"]
        g = bound.speech(speech, jnp.zeros(speech.shape[:2], bool), start)[0][0]
        g = lax.dynamic_slice_in_dim(g, request.length - 1, longest)
        term = g @ params["speech_embedding"].T
    return params["bias"] + request.strength * (term + request.extra)


def _pick(odds: Array, chance: Array) -> Array:
    """Inverts each row's distribution at `chance`, in (0, 1). An entry of zero is never picked."""
    sums = jnp.cumsum(odds, axis=1)
    last = odds.shape[1] - 1 - jnp.argmax(odds[:, ::-1] > 0, axis=1)
    passed = (sums >= chance[:, None] * sums[:, -1:]) & (odds > 0)
    return jnp.where(passed.any(axis=1), jnp.argmax(passed, axis=1), last)


def draw(logits: Array, temperature: Array, chances: Array) -> Array:
    """A word for each row: first a block of the vocabulary, then a word in it.

    That takes two random numbers a row, `chances`, and not one for every word.
    """
    rows, scale = len(logits), 1 / jnp.maximum(temperature, _COLDEST)
    peak, blocks = logits.max(axis=1, keepdims=True), logits.reshape(rows, -1, _BLOCK)
    block = _pick(jnp.exp((blocks - peak[..., None]) * scale).sum(axis=2), chances[:, 0])
    within = blocks[jnp.arange(rows), block]
    return block * _BLOCK + _pick(jnp.exp((within - peak) * scale), chances[:, 1])


def _sentences(
    model: LanguageModel, rows: int, shape: tuple[int, int], shared: Any, span: Array
) -> Array:
    """The sentences numbered from `span[0, 0]`, `span[0, 1]` of them, as `[1, *shape]`."""
    (weights, request), (first, count), longest = shared, span[0], shape[1]
    params, precision, offsets = (
        weights["params"],
        model.precision,
        _offsets(model, weights, request, longest),
    )
    layers = [params["verbal"][f"layer_{k}"] for k in range(model.layers)]
    layers = [(halved(own["kernel"]).astype(precision), halved(own["bias"])) for own in layers]

    # The columns: U, the offsets, and one that keeps a sentence from being empty.
    ending = jnp.zeros((model.words, 1)).at[END].set(_NEVER)
    output = params["embedding" if model.tied else "output"]
    table = side_by_side([output, offsets.at[:, UNKNOWN].set(_NEVER).T, ending])
    spare = jnp.broadcast_to(table[UNKNOWN], (-model.words % _BLOCK, table.shape[1]))
    table = jnp.concatenate([table, spare]).T.astype(precision)

    def read(words: Array, state: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
        x, after = params["embedding"][words], []
        for (kernel, bias), (before, memory) in zip(layers, state, strict=True):
            gates = jnp.tanh(times(jnp.concatenate([x, before], axis=1), kernel, precision) + bias)
            x, memory = cell(jnp.split(gates, 4, axis=1), memory)
            after.append((x, memory))
        return after

    blank = [(jnp.zeros((1, model.size)),) * 2] * model.layers
    primed = lax.fori_loop(0, request.length, lambda i, s: read(request.prompt[i, None], s), blank)

    def step(now: tuple[Any, ...]) -> tuple[Any, ...]:
        state, sentence, position, begun, written = now
        offset = jax.nn.one_hot(jnp.minimum(position, len(offsets) - 1), len(offsets))
        features = side_by_side([state[-1][0], offset, (position == 0)[:, None] * 1.0])
        noise = Noise(jax.random.key(request.seed), (first + sentence) * LONGEST + position)
        words = draw(times(features, table, precision), request.temperature, noise.uniform("", 2))
        written = written.at[sentence, position].set(words, mode="drop")
        over = (words == END) | (position == longest - 1)
        state = jax.tree.map(
            lambda a, b: jnp.where(over[:, None], a, b), primed, read(words, state)
        )
        sentence = jnp.where(over, begun + jnp.cumsum(over) - 1, sentence)
        return state, sentence, jnp.where(over, 0, position + 1), begun + over.sum(), written

    state = jax.tree.map(lambda x: jnp.repeat(x, rows, axis=0), primed)
    start = state, jnp.arange(rows), jnp.zeros(rows, int), rows, jnp.full(shape, END)
    return lax.while_loop(lambda now: now[1].min() < count, step, start)[-1][None]


@functools.cache
def _compiled(model: LanguageModel, rows: int, shape: tuple[int, int]) -> Any:
    return engine.map_rows(functools.partial(_sentences, model, rows, shape))


def sample(
    model: LanguageModel, weights: Any, request: Request, count: int, longest: int
) -> np.ndarray:
    """`[count, longest]` words, padded with `END`. None is `UNKNOWN`, and no sentence is empty.

    `weights` holds the model's `params` and its words' `categories`.
    """
    rows = 128 if jax.default_backend() == "cpu" else 2048
    most, devices, parts = 32 * rows, jax.local_device_count(), []
    run = _compiled(model, rows, (most, longest))
    for first in range(0, count, most * devices):
        edges = np.linspace(first, min(count, first + most * devices), devices + 1).astype(np.int32)
        written = run((weights, request), np.column_stack([edges[:-1], np.diff(edges)]))
        parts += [own[:length] for own, length in zip(written, np.diff(edges), strict=True)]
    return np.concatenate(parts)
