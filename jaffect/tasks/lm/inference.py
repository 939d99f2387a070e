"""Scores and embeds single utterances."""

from typing import Any

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import sources, tables
from jaffect.data.text import reading, tokens
from jaffect.data.text.corpus import Text
from jaffect.errors import InputError
from jaffect.models.language import UNKNOWN
from jaffect.tasks.lm.model import TextModel

_AT_ONCE = 1024


def _utterances(model: TextModel, inputs: Any, typed: Any) -> Text:
    if (inputs is None) == (typed is None):
        raise InputError("give either files and tables, or sentences as text=[...]")
    if inputs is not None:
        paths = sources.paths(inputs)
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{missing[0]} does not exist; in Python, sentences go in text=[...]")
        return model.read(paths)
    if model.system == "speech_lm":
        raise InputError("a speech_lm model scores word-aligned speech, and not typed text")
    sentences = [typed] if isinstance(typed, str) else list(typed)
    if wrong := [item for item in sentences if not isinstance(item, str)]:
        raise InputError(f"text takes sentences, and {wrong[0]!r} is not one")
    text = reading.typed(sentences, model.description["tokens"])
    if not len(text.tokens):
        raise InputError("the text is empty: it holds no words")
    return text


def _rows(text: Text) -> tuple[pd.DataFrame, np.ndarray]:
    """The columns that name each utterance, and which utterances have words."""
    filled = text.utterances["words"].to_numpy() > 0
    status = np.where(filled, "ok", "empty: it has no words")
    return text.utterances[["file", "row"]].assign(status=status), filled


def predict(model: TextModel, inputs: Any, typed: Any, window: Any, output: Any) -> pd.DataFrame:
    if window is not None:
        raise InputError("a language model scores whole utterances, and takes no window")
    if output is not None:
        sources.check_output(output, inputs, (".csv", ".tsv"))
    text, network = _utterances(model, inputs, typed), model.network()
    (table, filled), stream = _rows(text), model.stream(text, apart=True)
    (losses, features), starts = network.endings(stream), text.offsets[:-1][filled]
    skipped = len(tokens.SPECIAL)
    likeliest = [
        (features[i : i + _AT_ONCE] @ network.table[skipped:].T).argmax(axis=1) + skipped
        for i in range(0, len(features), _AT_ONCE)
    ]
    nats, words = np.add.reduceat(losses, starts, dtype=float), text.utterances["words"][filled]
    scores = {
        "predicted": np.array(model.vocabulary, object)[np.concatenate(likeliest)],
        "words": words.astype("Int64"),
        "unknown_words": pd.array(np.add.reduceat(stream.word == UNKNOWN, starts, dtype=int)),
        "log_probability": -nats,
        "perplexity": np.exp(nats / (words + 1)),
    }
    table = table.assign(text=text.lines()).join(pd.DataFrame(scores, words.index))
    if output is not None:
        tables.write(output, table)
    return table


def embed(model: TextModel, inputs: Any, typed: Any, output: Any) -> dict[str, np.ndarray]:
    if output is not None:
        sources.check_output(output, inputs, (".npz",))
    text, network = _utterances(model, inputs, typed), model.network()
    (table, filled), size = _rows(text), network.model.size
    embeddings = np.full((len(table), size), np.nan, np.float32)
    embeddings[filled] = network.endings(model.stream(text, apart=True))[1][:, :size]
    arrays = {name: np.array(table[name].tolist()) for name in table} | {
        "embedding": embeddings,
        "vocabulary": np.array(model.vocabulary),
        "word_embedding": model.word_embeddings(),
    }
    if output is not None:
        storage.write_arrays(output, arrays.items())
    return arrays
