"""Recognises a recording in another format, at another rate or at another level.

A sketch is the signs of 256 fixed random projections of the waveform (Charikar's SimHash). The
share of bits in which two differ estimates the angle between the waveforms, over pi. Sound cannot
be recovered from one. A copy that is shifted in time is not recognised.
"""

import collections
import functools
import hashlib
from collections.abc import Iterator, Sequence

import numpy as np

from jaffect.data import audio, extraction
from jaffect.data.manifest import Row

_BITS = 256
_MOST_DIFFERENT = 32  # A correlation of 0.92. Unrelated sounds differ in 128, give or take 8.
_PERIOD = 1 << 18


@functools.cache
def _signs() -> np.ndarray:
    # Saved models hold sketches, and NumPy's generators may change between its versions.
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"jaffect").digest(_PERIOD // 8), "B"))
    return 2 * bits.astype(np.float32) - 1


def _project(index: int, row: Row) -> Iterator[extraction.Piece]:
    sums = np.zeros(_BITS)
    for piece in audio.pieces(audio.blocks(row.source, row.start, row.end), _PERIOD):
        centred = piece - piece.sum() / max(len(piece), 1)
        signed = centred * np.resize(_signs()[: len(piece)], len(piece))
        sums += np.pad(signed, (0, -len(piece) % _BITS)).reshape(-1, _BITS).sum(axis=0)
    yield extraction.Piece(index, data=sums if sums.any() else None)


def of(rows: Sequence[Row]) -> list[str]:
    """Each row's sketch in hexadecimal; empty if it has no sound."""
    return [
        "" if piece.data is None else np.packbits(piece.data > 0).tobytes().hex()
        for piece in extraction.decoded(rows, _project)
    ]


def among(sketches: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """Whether each sketch is of the same sound as any known one."""

    def words(text: str) -> np.ndarray:
        return np.frombuffer(bytes.fromhex(text), np.uint64).reshape(-1, _BITS // 64)

    others = words("".join(known))
    return np.array(
        [
            bool(own) and np.any(np.bitwise_count(others ^ words(own)).sum(1) <= _MOST_DIFFERENT)
            for own in sketches
        ],
        bool,
    )


def originals(sketches: Sequence[str]) -> list[int]:
    """For each sketch, the first one of the same sound, which may be itself.

    Only sketches that agree in one of sixteen runs of 16 bits are compared, so the time is linear.
    That finds every pair that differs in under 16 bits, and seven in eight at the limit.
    """
    firsts, buckets = [], collections.defaultdict[tuple, list[int]](list)
    for i, own in enumerate(sketches):
        keys = [(at, own[at : at + 4]) for at in range(0, len(own), 4)]
        rivals = {j for key in keys for j in buckets[key]}
        apart = {j: (int(own, 16) ^ int(sketches[j], 16)).bit_count() for j in rivals}
        firsts.append(min((j for j in rivals if apart[j] <= _MOST_DIFFERENT), default=i))
        for key in keys if firsts[-1] == i else ():
            buckets[key].append(i)
    return firsts
