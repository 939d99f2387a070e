"""Finds a lexicon's words and phrases in text.

A set of categories is a number whose bit k stands for `AFFECTS[k]`.
"""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaffect.models.language import AFFECTS, END


def bits(*names: str) -> int:
    return sum(1 << AFFECTS.index(name) for name in names)


class Phrase(NamedTuple):
    """Neighbouring words that are read together.

    Attributes:
      places: for each word, the entries that may stand there.
      start, stop: the places that take the categories. The rest are only their context.
      categories: replaces what those words have alone.
    """

    places: Sequence[Sequence[str]]
    start: int
    stop: int
    categories: int


def _entries_for(word: str) -> Iterator[str]:
    """The entries that would match `word`, best first: itself, then its stems from the longest."""
    yield word
    yield from (f"{word[:length]}*" for length in range(min(len(word), 64), 0, -1))


@dataclasses.dataclass(frozen=True)
class Lexicon:
    """Five affect categories.

    Attributes:
      name: for reports.
      words: the categories of each word, or stem that ends in `*`.
      phrases: of two that end on one word, the later counts.
    """

    name: str
    words: dict[str, int]
    phrases: Sequence[Phrase] = ()

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "Lexicon":
        words = {word: int(own) for own, line in saved["words"].items() for word in line.split()}
        return cls(saved["name"], words, [Phrase(*phrase) for phrase in saved["phrases"]])

    def as_json(self) -> dict[str, Any]:
        lines = {
            str(own): " ".join(sorted(word for word in self.words if self.words[word] == own))
            for own in sorted(set(self.words.values()))
        }
        return {"name": self.name, "words": lines, "phrases": list(map(list, self.phrases))}

    def categories(self, words: Sequence[str]) -> np.ndarray:
        """[words]: the categories that each has alone."""
        known = self.words
        found = (next((known[e] for e in _entries_for(word) if e in known), 0) for word in words)
        return np.fromiter(found, np.uint8, len(words))

    def _phrases_in(self, types: Sequence[str], tokens: np.ndarray) -> list[tuple[int, int]]:
        """Where each phrase ends and which it is, in the order of reading."""
        wanted = {entry for phrase in self.phrases for place in phrase.places for entry in place}
        matched: dict[str, list[int]] = {entry: [] for entry in wanted}
        for i, word in enumerate(types if wanted else ()):
            for entry in wanted.intersection(_entries_for(word)) if i != END else ():
                matched[entry].append(i)

        @functools.lru_cache(64)
        def allowed(place: tuple[str, ...]) -> np.ndarray:
            table = np.zeros(len(types), bool)
            table[[i for entry in place for i in matched[entry]]] = True
            return table

        by_ending: dict[tuple[str, ...], list[int]] = {}
        for k, phrase in enumerate(self.phrases):
            by_ending.setdefault(tuple(phrase.places[-1]), []).append(k)
        candidates = np.flatnonzero(allowed(sum(by_ending, ()))[tokens])
        endings, found = tokens[candidates], []
        for ending, numbers in by_ending.items():
            possible = candidates[allowed(ending)[endings]]
            for k in numbers:
                ends = possible
                for back, place in enumerate(self.phrases[k].places[-2::-1], 1):
                    ends = ends[allowed(tuple(place))[tokens[ends - back]]]
                found += [(end, k) for end in ends.tolist()]
        return sorted(found)

    def states(self, types: Sequence[str], tokens: np.ndarray) -> np.ndarray:
        """The categories in each token's utterance, up to and including it; none at its end.

        No state depends on a later word: "kind" may be positive until an "of" has been read.

        Args:
          types: the distinct words.
          tokens: [tokens], indices of `types`. Every utterance is followed by `END`.
        """
        alone = self.categories(types)[tokens]
        credited, changes = alone.copy(), []
        for end, k in self._phrases_in(types, tokens):
            places, start, stop, categories = self.phrases[k]
            first = end + 1 - len(places)
            for at in range(first + start, first + stop):
                own = categories if at == first + start else 0
                changes.append((end, credited[at], own))
                credited[at] = own
        when, old, new = np.array(changes, np.int64).reshape(-1, 3).T
        ends, states = np.flatnonzero(tokens == END), np.zeros(len(tokens), np.uint8)
        for k in range(len(AFFECTS)):
            gained = (alone >> k & 1).astype(np.int32)
            np.add.at(gained, when, (new >> k & 1) - (old >> k & 1))
            gained[ends] = 0
            gained[ends] = -np.add.reduceat(gained, np.r_[0, ends[:-1] + 1], dtype=np.int32)
            states |= (np.cumsum(gained, out=gained) > 0).view(np.uint8) << k
        return states
