"""From a recording's tokens to its utterances."""

import bisect
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from jaffect.data.manifest import Row
from jaffect.data.words.alignments import Word

WHOLE_SECONDS = 40.0  # Up to this length, one speaker's recording is one utterance.
PAUSE_SECONDS = 1.0

_PAUSE = re.compile(r"!?sil|sp|[<\[{](sil|silence|sp|pau)[>\]}]|</?s>|<eps>|<p:?>")
_NOISE = re.compile(r"\[.+\]|\{.+\}|<.+>")
_LIBRISPEECH = re.compile(r"(\d+)[-_](\d+)[-_](?:\d{4}|\d{6}_\d{6})(?:\.\w+)?")


@dataclasses.dataclass(frozen=True)
class Utterance:
    """Words of one speaker, with the user's own `values` for each, if there are any."""

    row: Row
    words: list[Word]
    values: np.ndarray | None = None

    @property
    def times(self) -> np.ndarray:
        return np.array([(word.start, word.end) for word in self.words])


def spelling(token: str) -> str:
    """The token in lower case without the punctuation around it; empty if it is no word."""
    token = unicodedata.normalize("NFKC", token).replace("\u2019", "'").strip().lower()
    token = re.sub(r"(?<=\S)\(\d\)$", "", token)  # The number of a pronunciation.
    if _PAUSE.fullmatch(token):
        return ""
    if not _NOISE.fullmatch(token):
        token = token.strip("".join(c for c in token if unicodedata.category(c)[0] == "P"))
    return "_".join(token.split())


def spoken(tokens: Iterable[Word]) -> list[Word]:
    """The tokens that are words, in their `spelling`."""
    return [token._replace(text=text) for token in tokens if (text := spelling(token.text))]


def names_its_speaker(file: str) -> re.Match | None:
    """LibriSpeech and LibriTTS name a file after its speaker and chapter."""
    return _LIBRISPEECH.fullmatch(file.rpartition("/")[2])


def _turns(words: Sequence[Word]) -> list[list[Word]]:
    """Ends a speaker's utterance at a long pause, or at one in which another says a word."""
    starts = [word.start for word in words]
    found: list[list[Word]] = []
    current: dict[str, list[Word]] = {}
    for i, word in enumerate(words):
        if own := current.get(word.speaker):
            ended = word.start - own[-1].end >= PAUSE_SECONDS or word.segment != own[-1].segment
            between = words[bisect.bisect_left(starts, own[-1].end) : i]
            if not ended and not any(
                other.speaker != word.speaker and other.end <= word.start for other in between
            ):
                own.append(word)
                continue
        current[word.speaker] = [word]
        found.append(current[word.speaker])
    return found


def of_recording(row: Row, words: Sequence[Word], whole: bool = False) -> list[Utterance]:
    """Divides one or more `spoken` words into utterances, unless they are to stay `whole`."""
    if name := names_its_speaker(row.file):
        speaker, session = row.speaker or name[1], row.session or f"{name[1]}-{name[2]}"
        row = dataclasses.replace(row, speaker=speaker, session=session)
    if timed := all(word.start <= word.end for word in words):
        words = sorted(words, key=lambda word: word.start)
    speakers = {word.speaker for word in words}
    short = len(speakers) == 1 and words[-1].end - words[0].start <= WHOLE_SECONDS
    parts = [list(words)] if whole or short or not timed else _turns(words)
    return [
        Utterance(
            dataclasses.replace(
                row,
                speaker=(len(speakers) == 1 and row.speaker) or part[0].speaker or row.speaker,
                session=row.session or (row.file if len(parts) > 1 else ""),
                start=part[0].start if timed else None,
                end=max(word.end for word in part) if timed else None,
            ),
            part,
        )
        for part in parts
    ]
