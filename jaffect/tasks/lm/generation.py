"""Turns a wish for sentences into a request to the sampler, and its numbers into words."""

import difflib
import logging
import numbers
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaffect.data.lexicons.matching import bits
from jaffect.data.text import tokens
from jaffect.errors import InputError
from jaffect.models import sampling
from jaffect.models.language import AFFECTS, END, UNKNOWN
from jaffect.storage import PathLike
from jaffect.tasks.lm.model import TextModel

_log = logging.getLogger(__name__)

# In training, anger, sadness and anxiety come with the negative category that holds them.
STATES = {name: bits(*{name, "negative"} if name in AFFECTS[2:] else {name}) for name in AFFECTS}
STATES["neutral"] = 0
_STRONG, _STRONG_ODDS, _STRONG_RISE = 3.0, 1 / 9, 5.0
_WHOLE = {"count": (1, 1_000_000), "seed": (0, 2**31 - 1), "max_words": (1, sampling.LONGEST)}
_REAL = {"strength": (0, 100), "temperature": (0, 100)}


class Wish(NamedTuple):
    """The arguments of `TextModel.generate`."""

    prompt: str
    affect: str
    strength: float | None
    sentences: int
    temperature: float
    seed: int
    max_words: int
    speech: PathLike | None
    learnt_only: bool


def _members(model: TextModel, affect: str) -> np.ndarray:
    return model.weights["categories"] & bits(affect) > 0


def _log_odds(energies: np.ndarray, own: np.ndarray) -> float:
    return np.logaddexp.reduce(energies[own]) - np.logaddexp.reduce(energies[~own])


def top_up(model: TextModel, counts: np.ndarray) -> dict[str, float]:
    """For each affect, the energy that its words need besides the learnt term's.

    The term learns how much likelier a word is after an emotional one. Most corpora say little of
    that: Switchboard has ten anger words after anger words, and its positive words are no likelier
    after positive ones. So generation adds what is missing for a strength of 3 to give the category
    a tenth of the words and five times its usual odds, going by their `counts` and no context.
    """
    network, found = model.network("affect_lm"), {}
    for affect in AFFECTS:
        term = network.table[:, network.model.size + STATES[affect]]
        own = _members(model, affect)
        if not own.any():
            found[affect] = 0.0
            continue
        plain, strong = (_log_odds(np.log(counts + 1) + b * term, own) for b in (0, _STRONG))
        wanted = max(np.log(_STRONG_ODDS), plain + np.log(_STRONG_RISE))
        found[affect] = max(0.0, float(wanted - strong) / _STRONG)
    return found


def _check(model: TextModel, wish: Wish) -> None:
    given = wish._asdict() | {"count": wish.sentences}
    for name, (low, high) in (_WHOLE | _REAL).items():
        kind = numbers.Integral if name in _WHOLE else numbers.Real
        if not (isinstance(given[name], kind) and low <= given[name] <= high):
            whole = "a whole number" if name in _WHOLE else "a number"
            raise InputError(f"{name} must be {whole} from {low} to {high:,}, not {given[name]!r}")
    if wish.affect not in STATES:
        raise InputError(f"there is no affect {wish.affect!r}; choose from {', '.join(STATES)}")
    if wish.affect != "neutral" and "affect_lm" not in model.systems:
        raise InputError("this model has no affect term; train one with --config=affect_lm")
    if wish.affect != "neutral" and not _members(model, wish.affect).any():
        _log.warning("The model has no %s word, so it cannot have learnt that affect", wish.affect)
    if wish.speech is not None and "speech_lm" not in model.systems:
        raise InputError("this model has no speech term; train one with --config=speech_lm")
    if wish.speech is not None and (wish.prompt or wish.affect != "neutral"):
        raise InputError("a spoken prompt brings its own words and tone: give no prompt or affect")


def _typed(model: TextModel, prompt: str) -> list[str]:
    words = tokens.split(prompt, model.description["tokens"])
    if prompt.strip() and not words:
        raise InputError(f"the prompt {prompt!r} has no words")
    known = set(model.vocabulary)
    if unknown := [word for word in dict.fromkeys(words) if word not in known]:
        close = ", ".join(difflib.get_close_matches(unknown[0], model.vocabulary, 3))
        raise InputError(
            f"the prompt has words outside the model's vocabulary: {', '.join(unknown[:10])}. "
            f"Use other words{close and f' (it has {close})'}, or write <unk>"
        )
    return words


def _spoken(model: TextModel, path: PathLike) -> tuple[list[str], np.ndarray]:
    """A recording's words, and the speech input for each."""
    from jaffect.data import words  # It imports the audio libraries.
    from jaffect.data.text import reading

    features = model.description["features"]
    speech = words.prompt(Path(path).expanduser(), features["kind"], tuple(features["columns"]))
    text = reading.from_speech(speech, model.description["tokens"])
    stream, said = model.stream(text), text.lines()[0].split(" ")
    if unknown := [word for word, i in zip(said, stream.word, strict=False) if i == UNKNOWN]:
        _log.warning("Outside the vocabulary, and read as <unk>: %s", " ".join(unknown))
    assert stream.speech is not None
    return said, stream.speech[:-1]


def continuations(model: TextModel, wish: Wish) -> tuple[list[str], np.ndarray]:
    """The prompt's words, and `[count, max_words]` indices of what follows, padded with `END`."""
    wish = wish._replace(affect=str(wish.affect).strip().lower())
    network = model.network("affect_lm" if wish.affect != "neutral" and model.systems[1:] else "")
    wish = wish._replace(strength=network.strength if wish.strength is None else wish.strength)
    _check(model, wish)
    if wish.speech is None:
        words, spoken = _typed(model, wish.prompt or ""), None
    else:
        words, spoken = _spoken(model, wish.speech)
    if len(words) > sampling.LONGEST:
        raise InputError(f"the prompt has {len(words)} words; the limit is {sampling.LONGEST}")
    prompt = np.full(sampling.LONGEST + 1, END, np.int32)
    prompt[1 : len(words) + 1] = tokens.indices(words, model.vocabulary)
    cue = np.array(STATES[wish.affect], np.int32)
    if network.model.term == "speech":  # A word that nobody spoke has the average features.
        cue = np.zeros((len(prompt) + wish.max_words, len(model.weights["scaler"][0]) + 1), "f")
        cue[1:, -1] = 1
        cue[1 : len(words) + 1] = cue[1] if spoken is None else spoken
    extra = np.zeros(len(model.vocabulary), np.float32)
    if wish.affect != "neutral" and not wish.learnt_only:
        extra[_members(model, wish.affect)] = model.description["top_up"][wish.affect]
    dials = np.float32(wish.strength), np.float32(wish.temperature), np.int32(wish.seed)
    request = sampling.Request(prompt, np.int32(len(words) + 1), cue, extra, *dials)
    drawn = sampling.sample(network.model, network.weights, request, wish.sentences, wish.max_words)
    return words, drawn


def spell(model: TextModel, words: list[str], drawn: np.ndarray) -> list[str]:
    vocabulary = model.vocabulary
    return [" ".join(words + [vocabulary[i] for i in row if i != END]) for row in drawn.tolist()]


def sentences(model: TextModel, wish: Wish) -> list[str]:
    return spell(model, *continuations(model, wish))
