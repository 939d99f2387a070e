"""Scores and embeds single utterances."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import outputs, sources
from jaffect.data.text import reading, tokens
from jaffect.data.text.corpus import Text
from jaffect.errors import InputError
from jaffect.models.language import UNKNOWN
from jaffect.tasks.lm.model import TextModel
from jaffect.tasks.lm.network import Network

_AT_ONCE = 1024
_SCORES = ("text", "predicted", "words", "unknown_words", "log_probability", "perplexity")


def _typed(model: TextModel, typed: Any) -> Text:
    if model.system == "speech_lm":
        raise InputError("a speech_lm model scores word-aligned speech, and not typed text")
    sentences = [typed] if isinstance(typed, str) else list(typed)
    if wrong := [item for item in sentences if not isinstance(item, str)]:
        raise InputError(f"text takes sentences, and {wrong[0]!r} is not one")
    text = reading.typed(sentences, model.description["tokens"])
    if not len(text.tokens):
        raise InputError("the text is empty: it holds no words")
    return text


def _texts(model: TextModel, inputs: Any, typed: Any) -> Iterator[tuple[pd.DataFrame, Text | None]]:
    """For each input, the columns that name its rows; and its text, unless it cannot be read."""
    if (inputs is None) == (typed is None):
        raise InputError("give either files and tables, or sentences as text=[...]")
    for path in sources.paths(inputs) if typed is None else [None]:
        try:
            text = model.read([path]) if path else _typed(model, typed)
        except InputError as error:
            if not path:
                raise
            hint = "" if path.exists() or path.suffix else "; sentences go in Python's text=[...]"
            yield pd.DataFrame({"file": [str(path)], "row": 0, "status": f"{error}{hint}"}), None
            continue
        status = np.where(text.utterances["words"] > 0, "ok", "empty: it has no words")
        yield text.utterances[["file", "row"]].assign(status=status), text


def _scores(model: TextModel, network: Network, text: Text) -> pd.DataFrame:
    """A row for each utterance that has words, under its index."""
    words = text.utterances["words"][text.utterances["words"] > 0]
    stream, starts = model.stream(text, apart=True), text.offsets[words.index]
    (losses, features), skipped = network.endings(stream), len(tokens.SPECIAL)
    likeliest = [
        (features[i : i + _AT_ONCE] @ network.table[skipped:].T).argmax(axis=1) + skipped
        for i in range(0, len(features), _AT_ONCE)
    ]
    nats = np.add.reduceat(losses, starts, dtype=float)
    values = [
        np.array(text.lines(), object)[words.index],
        np.array(model.vocabulary, object)[np.concatenate(likeliest)],
        words,
        np.add.reduceat(stream.word == UNKNOWN, starts, dtype=int),
        -nats,
        np.exp(nats / (words + 1)),
    ]
    return pd.DataFrame(dict(zip(_SCORES, values, strict=True)), words.index)


def predict(model: TextModel, inputs: Any, typed: Any, window: Any, output: Any) -> pd.DataFrame:
    if window is not None:
        raise InputError("a language model scores whole utterances, and takes no window")
    keep = outputs.table(output, inputs)
    network = model.network()
    parts = [
        rows.join(_scores(model, network, text)) if text else rows
        for rows, text in _texts(model, inputs, typed)
    ]
    table = pd.concat(parts, ignore_index=True).reindex(columns=["file", "row", "status", *_SCORES])
    return keep(table.astype({"words": "Int64", "unknown_words": "Int64"}))


def embed(model: TextModel, inputs: Any, typed: Any, output: Any) -> dict[str, np.ndarray]:
    keep = outputs.arrays(output, inputs)
    network, parts = model.network(), list(_texts(model, inputs, typed))
    table, size = pd.concat([rows for rows, _ in parts]), network.model.size
    embeddings = np.full((len(table), size), np.nan, np.float32)
    if found := [network.endings(model.stream(text, apart=True))[1] for _, text in parts if text]:
        embeddings[table["status"] == "ok"] = np.concatenate(found)[:, :size]
    arrays = {name: np.array(table[name].tolist()) for name in table} | {
        "embedding": embeddings,
        "vocabulary": np.array(model.vocabulary),
        "word_embedding": model.word_embeddings(),
    }
    return keep(arrays)
