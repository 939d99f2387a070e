"""A text as one long stream, and the windows of it that a language model reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaffect.data.lexicons import Lexicon
from jaffect.data.text import tokens
from jaffect.data.text.corpus import Text
from jaffect.models.language import END

_MOST_DEVIATIONS = 5.0
_STEPS_IN_A_VOICE = 4


class Stream(NamedTuple):
    """Arrays with an entry for each token. The last token is `END`, and comes before the first.

    Attributes:
      word: its index in the vocabulary.
      fresh: whether it is predicted with nothing before it.
      affect: the affect state once it has been read.
      speech: [tokens, features], how it was spoken; or None.
      speaker: a number for who spoke it, if there is speech.
    """

    word: np.ndarray
    fresh: np.ndarray
    affect: np.ndarray
    speech: np.ndarray | None = None
    speaker: np.ndarray | None = None

    def window(self, at: np.ndarray) -> dict[str, np.ndarray]:
        """The tokens `at` as targets. All that the model is given belongs to the token before."""
        cues = {"word": self.word, "affect": self.affect, "speech": self.speech}
        given = {name: array[at - 1] for name, array in cues.items() if array is not None}
        return given | {"target": self.word[at], "fresh": self.fresh[at]}

    def training_positions(self, rows: int, length: int, step: int) -> np.ndarray:
        """[rows, length]. The rows start evenly apart, and each goes round the whole stream."""
        total = len(self.word)
        return (
            np.arange(rows)[:, None] * total // rows + step * length + np.arange(length)
        ) % total

    def shuffled(self, seed: int) -> "Stream":
        """A control, in which each word has the speech of some other word."""
        assert self.speech is not None
        spoken, speech = np.flatnonzero(self.word != END), self.speech.copy()
        speech[spoken] = speech[np.random.default_rng(seed).permutation(spoken)]
        return self._replace(speech=speech)


class Disguise:
    """Moves words' features from their speaker's mean to that of some other speaker.

    Without it, a speech term learns who is speaking, and so what that person talks about, which
    misleads it on everyone else.
    """

    def __init__(self, stream: Stream, seed: int) -> None:
        assert stream.speech is not None and stream.speaker is not None
        self._speaker, self._seed, spoken = stream.speaker, seed, stream.speech[:, -1]
        sums = np.column_stack([np.bincount(stream.speaker, own) for own in stream.speech.T])
        self._means = (sums / np.maximum(np.bincount(stream.speaker, spoken), 1)[:, None]).astype(
            "f"
        )
        self._means[:, -1] = 0

    def __call__(
        self, speech: np.ndarray, at: np.ndarray, step: int, rows: Any = ...
    ) -> np.ndarray:
        """`speech` is that of `window(at[rows])`. Each row keeps a voice for some steps."""
        rng = np.random.default_rng([self._seed, step // _STEPS_IN_A_VOICE])
        others = self._speaker[rng.integers(len(self._speaker), size=(len(at), 1))[rows]]
        moves = self._means[others] - self._means[self._speaker[at[rows] - 1]]
        return speech + moves * speech[..., -1:]


def fit_scaler(text: Text) -> np.ndarray:
    """[2, features]: the mean and the deviation of the words' speech features."""
    assert text.speech is not None
    spoken = text.speech[text.tokens != END]
    mean, deviation = spoken.mean(axis=0, dtype=np.float64), spoken.std(axis=0, dtype=np.float64)
    return np.stack([mean, np.where(deviation > 0, deviation, np.inf)]).astype(np.float32)


def build(
    text: Text,
    vocabulary: Sequence[str],
    lexicon: Lexicon,
    scaler: np.ndarray | None = None,
    apart: bool = False,
) -> Stream:
    """The context is cleared before each conversation; with `apart`, before each utterance.

    A word's speech is standardised by `scaler`, and followed by a one. `END`'s is all zero.
    """
    topics = text.column("conversation")
    topics = topics if topics.max() >= 0 else text.column("speaker")
    starts = (np.diff(topics, prepend=-2) != 0) | apart
    fresh = np.zeros(len(text.tokens) + 1, bool)
    fresh[text.offsets[:-1][starts]] = True
    words = tokens.indices(text.types, vocabulary)[text.tokens]
    stream = Stream(words, fresh[:-1], lexicon.states(text.types, text.tokens))
    if scaler is None or text.speech is None:
        return stream
    scaled = np.clip((text.speech - scaler[0]) / scaler[1], -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    speech = np.pad(scaled, [(0, 0), (0, 1)], constant_values=1)
    speech[text.tokens == END] = 0
    speakers = np.repeat(text.column("speaker") + 1, np.diff(text.offsets))
    return stream._replace(speech=speech, speaker=speakers)
