"""Word-aligned speech as rows of two modalities: one row for each spoken word."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import lexicons, manifest, words
from jaffect.data.paired import Paired
from jaffect.tasks.ima.scoring import Truth


class Tokens:
    """Every spoken word, with `[words]` arrays of what is known of it."""

    def __init__(self, speech: words.Speech) -> None:
        self.speech = speech
        self.utterance = np.repeat(np.arange(len(speech.rows)), np.diff(speech.offsets))
        self.text = np.array(list(itertools.chain.from_iterable(speech.words)), object)

    def fact(self, name: str) -> np.ndarray:
        """A field of each word's utterance."""
        return np.array([getattr(row, name) for row in self.speech.rows], object)[self.utterance]

    @property
    def groups(self) -> np.ndarray:
        """Speakers; without them conversations; without those, utterances."""
        for name in ("speaker", "session"):
            if all(getattr(row, name) for row in self.speech.rows):
                return self.fact(name)
        return np.array([f"utterance {i + 1}" for i in range(len(self.speech.rows))], object)[
            self.utterance
        ]

    def paired(self, vocabulary: Sequence[str]) -> Paired:
        """A word outside the `vocabulary` is missing, and its voice still counts."""
        known = pd.Index(vocabulary).get_indexer(self.text)
        items = {"word": np.arange(len(vocabulary), dtype=np.int32), "voice": self.speech.features}
        return Paired(items, np.stack([known, np.arange(len(known))], axis=1), self.utterance)

    def stretches(self, longest: int) -> np.ndarray:
        """Cuts longer utterances into equal contexts, so that pairs grow as the words do."""
        offsets = self.speech.offsets
        sizes, places = np.diff(offsets), np.arange(offsets[-1]) - offsets[self.utterance]
        pieces = -(-sizes // longest)
        first = np.cumsum(pieces) - pieces
        within = places * pieces[self.utterance] // sizes[self.utterance]
        return first[self.utterance] + within

    def truth(self, scored: np.ndarray, settings: Any) -> Truth:
        """As in thesis section 5.4.3: words outside the lexicon, and neutral voices, are noise.

        Each distinct word counts once. `settings` has the `lexicon` and the `neutral` labels.
        """
        labels = self.fact("label")
        codes, distinct = pd.factorize(self.text)
        plain = lexicons.load(settings["lexicon"]).categories(distinct.tolist())[codes] == 0
        spellings = [manifest.folded(name) for name in settings["neutral"].split(",")]
        neutral = [name for name in set(labels) if manifest.folded(name) in spellings]
        voice = np.where(labels == "", np.nan, np.isin(labels, neutral))
        counted = np.ones((len(labels), 2), bool)
        counted[scored, 0] = ~pd.Series(codes[scored]).duplicated()
        return Truth(labels, np.stack([plain, voice], axis=1, dtype=np.float32), None, counted)
