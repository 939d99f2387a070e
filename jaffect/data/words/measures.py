"""Each word's features, from the samples inside it and no others."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from jaffect.data import audio, cache, extraction, sharing, smile
from jaffect.data.kinds import Kind
from jaffect.data.manifest import Row
from jaffect.data.words.utterances import Utterance
from jaffect.dsp import functionals, tiling
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import refuse_rows

LONGEST_SECONDS = 30
_VERBAL = ("mfcc", "audspec")  # Without these, IS11 has the thesis's 1,408 (section 6.6.2).

Measure = tuple[tuple[str, ...], Callable[[Sequence[np.ndarray]], np.ndarray]]


def _voice() -> Measure:
    from jaffect.glottal import voice

    columns = tuple(name for name in voice.COLUMNS if not name.startswith("MFCC"))
    always = np.isin(columns, ("VUV", "peakSlope"))

    def mean(frames: np.ndarray) -> np.ndarray:
        measured = ((frames != 0) | always).sum(axis=0)  # In the rest, 0 is "not measured".
        return frames.sum(axis=0) / np.maximum(measured, 1)

    def extract(clips: Sequence[np.ndarray]) -> np.ndarray:
        padded = [tiling.padded(clip, max(len(clip), SAMPLE_RATE // 20)) for clip in clips]
        return np.array([mean(own[:, : len(columns)]) for own in voice.voice_features(padded)])

    return columns, extract


def _is11() -> Measure:
    names, extract = smile.functionals("IS11")
    kept = [not any(part in name.lower() for part in _VERBAL) for name in names]
    return tuple(itertools.compress(names, kept)), lambda clips: extract(clips)[:, kept]


MEASURES: dict[str, Callable[[], Measure]] = {
    "functionals": lambda: (functionals.WORD.columns, functionals.WORD),
    "voice": _voice,
    "IS11": _is11,
}


@functools.cache
def kind(name: str) -> Kind:
    columns, extract = MEASURES[name]()
    return Kind(f"words_{name}", columns, lambda clips: list(extract(clips).astype(np.float32)))


def _problem(utterance: Utterance, status: str) -> str:
    if status.startswith("outside"):
        word = max(utterance.words, key=lambda word: word.end)
        place = f"{word.where}: {word.text!r}, at {word.start:g} to {word.end:g} s"
        return f"{place} of {utterance.row.file}, is {status}"
    return f"{utterance.row.where}: {utterance.row.file}: {status}"


def digests(utterances: Sequence[Utterance]) -> list[str]:
    """Identifies each utterance's sound and word times; empty if it has no file."""
    return [
        sound
        and hashlib.sha256(f"{sound} {u.words[0].channel}".encode() + u.times.tobytes()).hexdigest()
        for u, sound in zip(utterances, cache.digests([u.row for u in utterances]), strict=True)
    ]


def _extracted(
    utterances: Sequence[Utterance], front_end: Kind, chosen: Sequence[int]
) -> Iterator[sharing.Found]:
    keys, uncached = dict(zip(chosen, digests([utterances[i] for i in chosen]), strict=True)), []
    for i, key in keys.items():
        if key and (cached := cache.load(front_end, key)):
            yield i, "ok", cached
        else:
            uncached.append(i)

    def cut(index: int, row: Row) -> Iterator[extraction.Piece]:
        utterance = utterances[uncached[index]]
        for samples in audio.stretches(row.source, utterance.times, utterance.words[0].channel):
            yield extraction.Piece(index, data=samples)

    groups = extraction.groups([utterances[i].row for i in uncached], front_end, cut)
    results = extraction.by_row(itertools.chain.from_iterable(groups))
    for i, pieces in zip(uncached, results, strict=True):
        if pieces[0].problem:
            yield i, pieces[0].problem, []
        else:
            values = [np.array([piece.data for piece in pieces])]
            cache.store(front_end, keys[i], values)
            yield i, "ok", values


def features(utterances: Sequence[Utterance], name: str) -> np.ndarray:
    """`[all words, columns]`.

    Raises:
      InputError: listing every utterance whose sound is missing, damaged or too short.
    """
    extract = functools.partial(_extracted, utterances, kind(name))
    found = sorted(sharing.over_hosts(len(utterances), extract), key=lambda row: row[0])
    refuse_rows([_problem(utterances[i], status) for i, status, _ in found if status != "ok"])
    return np.concatenate([values[0] for _, _, values in found])
