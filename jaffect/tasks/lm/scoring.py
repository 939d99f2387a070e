"""Perplexity, overall and by word category, with intervals that are paired between systems."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from jaffect import metrics
from jaffect.data.lexicons.matching import bits
from jaffect.data.text import tokens
from jaffect.data.text.corpus import Text
from jaffect.data.text.splitting import Groups
from jaffect.models.language import END, UNKNOWN

TITLES = {
    "baseline": "LSTM baseline",
    "affect_lm": "Affect-LM",
    "speech_lm": "Speech-LM",
    "control": "Speech-LM, shuffled prosody",
}
CATEGORIES = (
    "end of turn",
    "unknown words",
    "backchannels",
    "non-verbal sounds",
    "negative words",
    "positive words",
    "stop words",
    "remaining words",
)
_BACKCHANNELS = """
    ah aha eh er erm hm hmm huh huh-uh hum hum-um mhm mm mm-hm mm-hmm mmm oh ok okay ooh uh uh-huh
    uh-oh uh-uh uhhuh um um-hum umm wow yeah yep yup
"""


def word_categories(vocabulary: Sequence[str], affects: np.ndarray) -> np.ndarray:
    """[words]: the index of the first of `CATEGORIES` that each belongs to (thesis 6.6.4)."""
    index, backchannels = np.arange(len(vocabulary)), set(_BACKCHANNELS.split())
    tests = [
        index == END,
        index == UNKNOWN,
        np.array([word in backchannels for word in vocabulary]),
        np.array([tokens.is_tag(word) for word in vocabulary]),
        affects & bits("negative") > 0,
        affects & bits("positive") > 0,
        np.array([word.partition("'")[0] in ENGLISH_STOP_WORDS for word in vocabulary]),
    ]
    return np.select(tests, range(len(tests)), len(tests))


def _perplexities_and_gains(sums: np.ndarray) -> np.ndarray:
    """From `[..., 1 + systems]`, a count and each system's nats, to `[..., systems, 2]`."""
    with np.errstate(invalid="ignore"):
        perplexities = np.exp(sums[..., 1:] / sums[..., :1])
    return np.stack([perplexities, 1 - perplexities / perplexities[..., :1]], axis=-1)


def _compared(losses: Mapping[str, np.ndarray], groups: np.ndarray, kept: Any) -> dict[str, Any]:
    """Each system's perplexity on the `kept` tokens, and how much lower it is than the first's."""
    own = np.unique(groups[kept], return_inverse=True)[1]
    columns = [np.bincount(own), *(np.bincount(own, nats[kept]) for nats in losses.values())]
    sums, found = np.column_stack(columns), {}
    values = _perplexities_and_gains(sums.sum(axis=0))
    ends = np.moveaxis(metrics.bootstrap(sums, _perplexities_and_gains), 0, -1)
    for i, name in enumerate(losses):
        intervals = [end.tolist() if np.isfinite(end).all() else None for end in ends[i]]
        found[name] = {"perplexity": float(values[i, 0]), "interval": intervals[0]}
        if i:
            found[name] |= {"gain": float(values[i, 1]), "gain_interval": intervals[1]}
    return found


def perplexity(scores: Mapping[str, Any]) -> str:
    low, high = scores["interval"] or (0, 0)
    return f"{scores['perplexity']:.2f}" + (f" ({low:.2f} to {high:.2f})" if high else "")


def gain(scores: Mapping[str, Any]) -> str:
    if "gain" not in scores:
        return ""
    ends = scores["gain_interval"]
    return f"{scores['gain']:.2%}" + (f" ({ends[0]:.2%} to {ends[1]:.2%})" if ends else "")


def measure(
    text: Text,
    words: np.ndarray,
    losses: Mapping[str, np.ndarray],
    categories: np.ndarray,
    groups: Groups,
    main: str,
    protocol: str,
) -> dict[str, Any]:
    """The test scores as `metrics.json` holds them.

    Args:
      text: the test text.
      words: [tokens], its tokens' places in the vocabulary.
      losses: [tokens] for each system, the baseline first.
      categories: [vocabulary], from `word_categories`.
      groups: of the text's utterances.
      main: the system that the run is about.
      protocol: how the text was held out.
    """
    own, kinds = np.repeat(groups.numbers, np.diff(text.offsets)), categories[words]
    systems, count = _compared(losses, own, slice(None)), len(np.unique(groups.numbers))
    by_category = {
        name: {"share": float(kept.mean()), "systems": _compared(losses, own, kept)}
        for k, name in enumerate(CATEGORIES)
        if (kept := kinds == k).any()
    }
    unknown = float(np.sum(words == UNKNOWN) / np.sum(words != END))
    summary = [f"{TITLES[main]}: test perplexity {perplexity(systems[main])}"]
    summary += [
        f"{TITLES[name]}: {scores['perplexity']:.2f} against the baseline's "
        f"{systems['baseline']['perplexity']:.2f}, a gain of {gain(scores)}."
        for name, scores in systems.items()
        if "gain" in scores
    ]
    intervals = f"95% intervals resample {count} groups by {groups.unit}"
    summary += [
        f"Split: {protocol}.",
        f"{len(words):,} test tokens, with each utterance's end; {unknown:.1%} of the words are "
        f"outside the vocabulary of {len(categories):,}, and are scored as <unk>. "
        f"{intervals if count > 1 else f'One {groups.unit} gives no interval'}.",
        *text.notes,
    ]
    return {
        "summary": summary,
        "protocol": protocol,
        "test": systems[main] | {"tokens": len(words), "unknown_share": unknown, "groups": count},
        "systems": systems,
        "categories": by_category,
    }


def predictions(text: Text, losses: Mapping[str, np.ndarray], main: str) -> pd.DataFrame:
    """A row for each utterance, with each system's log-probability of its words and its end."""
    table = text.utterances.drop(columns="split").assign(text=text.lines())
    for name, nats in losses.items():
        table[f"log_probability_{name}"] = -np.add.reduceat(nats, text.offsets[:-1], dtype=float)
    table["perplexity"] = np.exp(-table[f"log_probability_{main}"] / (table["words"] + 1))
    return table
