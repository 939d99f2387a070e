"""From typed text to words, and from words to numbers."""

import array
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jaffect.models.language import END, UNKNOWN

SPECIAL = ("<eos>", "<unk>")
MODES = ("words", "spaces")
_MARKERS = frozenset({"<s>", "</s>", "<eos>"})  # A line's end already says so.
_TAG = r"<[^<>\s]+>|\[[^\[\]\s]+\]|\{[^{}\s]+\}"
_TAGS = re.compile(f"({_TAG})")
_WORD = re.compile(r"[^\s'-]+(?:['-][^\s'-]+)*")
_ALIKE = {0x2018: "'", 0x2019: "'", 0x2BC: "'", 0x60: "'", 0xB4: "'", 0x2010: "-", 0x2011: "-"}


def is_tag(word: str) -> bool:
    """Whether it is a noise or a mask, such as `[laughter]`."""
    return bool(_TAGS.fullmatch(word))


def _spaced(sign: str) -> str:
    kind = unicodedata.category(sign)
    if kind == "Cf" or sign == "\ufe0f":  # Soft hyphens, joiners and the like are not seen.
        return ""
    if kind[0] in "LMN" or sign in "'-":
        return sign
    return f" {sign} " if kind == "So" else " "  # An emoji is a word.


def split(text: str, mode: str = "words") -> list[str]:
    """Lower-case words without punctuation; with `spaces`, whatever stands between spaces."""
    text = unicodedata.normalize("NFKC", text.translate(_ALIKE)).lower()
    if mode == "spaces":
        found = text.split()
    else:
        found = []
        for i, part in enumerate(_TAGS.split(text)):
            found += [part] if i % 2 else _WORD.findall("".join(map(_spaced, part)))
    return [word for word in found if word not in _MARKERS]


class _Memory(dict[str, tuple[int, ...]]):
    def __init__(self, work: Callable[[str], tuple[int, ...]]) -> None:
        self._work = work

    def __missing__(self, key: str) -> tuple[int, ...]:
        return self.setdefault(key, self._work(key))


class Tokeniser:
    """Numbers words as it meets them. Each distinct spelling is worked out once."""

    def __init__(self, mode: str) -> None:
        self._mode, self._numbers = mode, {word: i for i, word in enumerate(SPECIAL)}
        self._known, self._tokens = _Memory(self._spell), array.array("i")

    def _spell(self, spelling: str) -> tuple[int, ...]:
        return tuple(map(self._number, split(spelling, self._mode)))

    def _number(self, word: str) -> int:
        return self._numbers.setdefault(word, len(self._numbers))

    def add(self, utterances: Iterable[str]) -> np.ndarray:
        """Appends each utterance and an end token, if it has words. Returns how many each has."""
        tokens, known, counts = self._tokens, self._known.__getitem__, array.array("i")
        for utterance in utterances:
            before = len(tokens)
            tokens.extend(itertools.chain.from_iterable(map(known, utterance.split())))
            counts.append(len(tokens) - before)
            if counts[-1]:
                tokens.append(END)
        return np.array(counts, np.int32)

    def add_spoken(self, utterances: Iterable[Sequence[str]]) -> None:
        """Appends aligned words, each of which must stay one token."""
        for words in utterances:
            spelt = ("-".join(split(word, self._mode)) or SPECIAL[UNKNOWN] for word in words)
            self._tokens.extend([*map(self._number, spelt), END])

    def result(self) -> tuple[list[str], np.ndarray]:
        """The distinct words, and the index among them of every token."""
        return list(self._numbers), np.frombuffer(self._tokens, np.int32)


def vocabulary(types: Sequence[str], tokens: np.ndarray, size: int, least_count: int) -> list[str]:
    """The two special tokens, then the commonest words, up to `size` in all."""
    counts = np.bincount(tokens, minlength=len(types))
    common = [i for i in range(len(SPECIAL), len(types)) if counts[i] >= max(1, least_count)]
    common.sort(key=lambda i: (-counts[i], types[i]))
    return [*SPECIAL, *(types[i] for i in common)][:size]


def indices(words: Iterable[str], vocabulary: Sequence[str]) -> np.ndarray:
    """Each word's place in `vocabulary`, or `UNKNOWN`."""
    places = {word: i for i, word in enumerate(vocabulary)}
    return np.array([places.get(word, UNKNOWN) for word in words], np.int32)
