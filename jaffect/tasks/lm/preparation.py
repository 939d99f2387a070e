"""From the user's data to the train, validation and test texts, and a vocabulary."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import lexicons
from jaffect.data.text import reading, splitting, streams, tokens
from jaffect.data.text.corpus import Text
from jaffect.errors import InputError
from jaffect.tasks.lm.model import TextModel

_REMEMBERED = 16_384


def read(paths: list[Path], mode: str, features: dict[str, Any] | None) -> Text:
    """All the utterances; with their speech, if `features` names a `kind` of it."""
    if not features:
        return reading.read(paths, mode)
    from jaffect.data import words  # It imports the audio libraries.

    columns = features.get("columns")
    speech = words.read(paths, features["kind"], tuple(columns) if columns else None)
    if not speech.columns:
        raise InputError("speech_lm needs audio, or numeric columns that describe each word")
    return reading.from_speech(speech, mode)


def in_order(text: Text) -> Text:
    """The utterances that have words, with each conversation's together."""
    filled, notes = text.utterances["words"].to_numpy() > 0, list(text.notes)
    if not filled.all():
        notes.append(
            f"{np.sum(~filled):,} utterance(s) have no words, and were left out; the first is "
            f"{text.where(int(filled.argmin()))}."
        )
    order = np.argsort(text.column("conversation"), kind="stable")
    return dataclasses.replace(text.take(order[filled[order]]), notes=notes)


@dataclasses.dataclass(frozen=True)
class Parts:
    """A split corpus.

    Attributes:
      texts: train, validation and test.
      groups: of the test text.
      protocol: in words for a report.
      names: the groups in each part, for `splits.json`.
      fingerprint: of the whole corpus.
    """

    texts: list[Text]
    groups: splitting.Groups
    protocol: str
    names: dict[str, list[str]]
    fingerprint: str


def split(text: Text, settings: Any) -> Parts:
    text = in_order(text)
    parts, groups, protocol = splitting.make(text, settings.by, settings.shares, settings.seed)
    chosen = [np.flatnonzero(parts == k) for k in range(3)]
    names = {
        part: groups.names(text, own) for part, own in zip(splitting.PARTS, chosen, strict=True)
    }
    texts = [text.take(own) for own in chosen]
    tested = splitting.Groups(groups.unit, groups.numbers[chosen[2]])
    tested = splitting.stretches(texts[2]) if groups.unit == "stretch" else tested
    return Parts(texts, tested, protocol, names, text.fingerprint)


def _remembered(train: Text, seed: TextModel | None) -> np.ndarray:
    """The lowest hashes of the training text's passages: a sample that any text can be held to."""
    earlier = seed.weights["passages"] if seed else np.array([2**32 - 1], np.uint32)
    passages = train.passages()
    return np.union1d(passages[passages <= earlier[-1]], earlier)[:_REMEMBERED]


def _shape(config: Any) -> dict[str, Any]:
    """The settings that a saved model's weights depend on."""
    keys = {
        "model": ("size", "layers", "tied"),
        "affect": ("hidden", "centred", "pooled"),
        "speech": ("size", "layers"),
    }
    return {part: {k: config[part][k] for k in keys[part]} for part in keys if part in config}


def untrained(config: Any, parts: Parts, seed: TextModel | None) -> TextModel:
    """A model with everything but parameters. Nothing in it comes from held-out text."""
    train, unit = parts.texts[0], parts.groups.unit
    if seed:
        vocabulary = seed.vocabulary
    else:
        size, least = config.text.vocabulary, config.text.least_count
        vocabulary = tokens.vocabulary(train.types, train.tokens, size, least)
    if len(vocabulary) == len(tokens.SPECIAL):
        raise InputError(
            f"no word occurs {config.text.least_count} times in the training text; give more text, "
            "or --config.text.least_count=1"
        )
    lexicon = seed.lexicon if seed and not config.lexicon else lexicons.load(config.lexicon)
    description = {
        "shape": _shape(config),
        "precision": config.train.precision,
        "tokens": config.text.tokens,
        "features": train.features,
        "strengths": {},
        # The names of stretches are the user's paths.
        "training": {"unit": unit, "groups": parts.names["train"] if unit != "stretch" else []},
        "vocabulary": " ".join(vocabulary),
        "lexicon": lexicon.as_json(),
    }
    arrays = {
        "categories": lexicon.categories(vocabulary),
        "passages": _remembered(train, seed),
    }
    if train.features:
        kept = seed.weights.get("scaler") if seed else None
        arrays["scaler"] = streams.fit_scaler(train) if kept is None else kept
    return TextModel(description, arrays)
