"""Streams rows through decoding and a front end, in pieces, so that memory stays bounded."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures

import numpy as np

from jaffect import processor
from jaffect.data import audio
from jaffect.data.kinds import Kind
from jaffect.data.manifest import Row
from jaffect.dsp import levels
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import BadRecording, InputError

PIECE_SECONDS = 20
SUMMARY_SECONDS = 60
SHORTEST_SECONDS = 0.1
_WINDOW_SECONDS = (0.2, 3600)
_PIECE = PIECE_SECONDS * SAMPLE_RATE
_GROUP_SAMPLES = 160 * SAMPLE_RATE
_ROWS_AHEAD = 32
_SUMMARIES_AT_ONCE = 256


@dataclasses.dataclass(frozen=True)
class Piece:
    """A stretch of one row: its `data` (samples, later features), or the `problem` with it.

    Attributes:
      row: the row's index.
      window: which of the row's windows it belongs to.
      start: seconds into the recording.
      end: likewise.
      fatal: the problem spoils the whole row, with its earlier pieces.
    """

    row: int
    window: int = 0
    start: float = 0.0
    end: float = 0.0
    data: np.ndarray | None = None
    problem: str = ""
    fatal: bool = False


Cutter = Callable[[int, Row], Iterator[Piece]]


def too_short(samples: np.ndarray, least: float) -> str:
    """The reason, if `samples` last under `least` seconds; otherwise empty."""
    seconds = len(samples) / SAMPLE_RATE
    return f"too short: {seconds:.3f} s of sound, under {least:g} s" if seconds < least else ""


@dataclasses.dataclass(frozen=True)
class _ForModels:
    window_seconds: float | None
    levelled: bool

    def __call__(self, index: int, row: Row) -> Iterator[Piece]:
        stream, at = audio.blocks(row.source, row.start, row.end), 0
        windows: Iterable[Iterator[np.ndarray]] = [stream]
        if self.window_seconds:
            parts = audio.pieces(stream, round(self.window_seconds * SAMPLE_RATE))
            windows = (iter([part]) for part in parts)
        size = _PIECE if self.levelled else SUMMARY_SECONDS * SAMPLE_RATE
        for number, window in enumerate(windows):
            for samples in audio.pieces(window, size):
                start, end = ((row.start or 0) + n / SAMPLE_RATE for n in (at, at + len(samples)))
                at += len(samples)
                problem = too_short(samples, SHORTEST_SECONDS)
                if not problem and levels.is_silent(samples):
                    problem = "silent: there is no sound"
                if not problem and self.levelled:
                    samples = levels.standardise(samples)
                    problem = too_short(samples, SHORTEST_SECONDS)
                yield Piece(index, number, start, end, None if problem else samples, problem)


def for_models(window_seconds: float | None = None, levelled: bool = True) -> Cutter:
    """Cuts rows into windows, if asked, and those into pieces that have sound to score.

    If `levelled`, each piece is `standardise`d. If not, they are those of a summary `as_recorded`.
    """
    shortest, longest = _WINDOW_SECONDS
    if window_seconds is not None and not shortest <= window_seconds <= longest:
        raise InputError(
            f"the window must be from {shortest} to {longest} seconds, not {window_seconds}"
        )
    return _ForModels(window_seconds, levelled)


def _stored(frames: Callable[[Row], np.ndarray], hop: int, like: Cutter) -> Cutter:
    """Cuts ready frames into the windows and pieces that `like` would cut sound into."""
    rate = SAMPLE_RATE / hop
    seconds = like.window_seconds if isinstance(like, _ForModels) else None

    def cut(index: int, row: Row) -> Iterator[Piece]:
        values, at = frames(row), row.start or 0
        if len(values) < SHORTEST_SECONDS * rate:
            raise BadRecording(f"too short: {len(values)} frames, under {SHORTEST_SECONDS:g} s")
        size = round(seconds * rate) if seconds else len(values)
        for number, window in enumerate(np.split(values, range(size, len(values), size))):
            for part in np.array_split(window, -(-len(window) * hop // _PIECE)):
                yield Piece(index, number, at, at := at + len(part) / rate, part)

    return cut


def as_recorded(kind: Kind) -> Cutter:
    """Cuts rows into overlapping pieces whose frames, joined, are those of the whole recording."""
    seconds = SUMMARY_SECONDS if kind.summary else PIECE_SECONDS
    size, overlap = seconds * SAMPLE_RATE, kind.window - kind.hop

    def cut(index: int, row: Row) -> Iterator[Piece]:
        stream = audio.blocks(row.source, row.start, row.end)
        for k, samples in enumerate(audio.pieces(stream, size, overlap)):
            if problem := too_short(samples, kind.window / SAMPLE_RATE):
                raise BadRecording(problem)
            start = (row.start or 0) + k * seconds
            yield Piece(index, 0, start, start + len(samples) / SAMPLE_RATE, samples)

    return cut


def decoded(rows: Sequence[Row], cut: Cutter) -> Iterator[Piece]:
    """Every row's pieces, in order. Threads decode the beginnings of the rows to come."""

    def guarded(index: int) -> Iterator[Piece]:
        try:
            if rows[index].problem:
                raise BadRecording(rows[index].problem)
            yield from cut(index, rows[index])
        except BadRecording as error:
            yield Piece(index, problem=str(error), fatal=True)
        except OSError as error:
            yield Piece(index, problem=f"unreadable: {error.strerror}", fatal=True)

    def begin(index: int) -> Iterator[Piece]:
        stream = guarded(index)
        return itertools.chain(list(itertools.islice(stream, 2)), stream)

    with futures.ThreadPoolExecutor(min(_ROWS_AHEAD, processor.cores())) as pool:
        ahead: collections.deque[futures.Future] = collections.deque()
        for index in range(len(rows)):
            ahead.append(pool.submit(begin, index))
            if len(ahead) > _ROWS_AHEAD:
                yield from ahead.popleft().result()
        while ahead:
            yield from ahead.popleft().result()


def _pooled(pieces: list[Piece]) -> Piece:
    """One piece whose summary is the mean of theirs, weighted by their lengths."""
    sound = [piece for piece in pieces if piece.data is not None]
    if not sound:
        return dataclasses.replace(pieces[0], end=pieces[-1].end)
    summaries = np.array([piece.data for piece in sound])
    mean = np.average(summaries, 0, [piece.end - piece.start for piece in sound]).astype("f")
    return dataclasses.replace(sound[0], start=pieces[0].start, end=pieces[-1].end, data=mean)


def groups(rows: Sequence[Row], kind: Kind, cut: Cutter) -> Iterator[list[Piece]]:
    """Every row's pieces with their features, in order, a few minutes of sound at a time.

    For a kind that is a summary, each row or window is one piece.
    """
    found = _groups(rows, kind, cut)
    if not kind.summary:
        return found
    pooled = map(_pooled, by_row(itertools.chain.from_iterable(found)))
    return iter(lambda: list(itertools.islice(pooled, _SUMMARIES_AT_ONCE)), [])


def _groups(rows: Sequence[Row], kind: Kind, cut: Cutter) -> Iterator[list[Piece]]:
    def with_features(pieces: list[Piece]) -> list[Piece]:
        clips = [piece.data for piece in pieces if piece.data is not None]
        features = iter(kind.extract(clips) if clips else [])
        return [
            p if p.data is None else dataclasses.replace(p, data=next(features)) for p in pieces
        ]

    waiting: list[Piece] = []
    samples = 0
    for piece in decoded(rows, _stored(kind.stored, kind.hop, cut) if kind.stored else cut):
        size = 0 if piece.data is None else piece.data.size
        if waiting and samples + size > _GROUP_SAMPLES:
            yield with_features(waiting)
            waiting, samples = [], 0
        waiting.append(piece)
        samples += size
    if waiting:
        yield with_features(waiting)


def by_row(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Gathers the pieces of each row, or of each of its windows. A spoilt row is one piece."""
    for _, row in itertools.groupby(pieces, lambda piece: piece.row):
        found = list(row)
        kept = found[-1:] if found[-1].fatal else found
        yield from (list(window) for _, window in itertools.groupby(kept, lambda p: p.window))


def status(pieces: Sequence[Piece]) -> str:
    """`ok` if any piece has sound to score, or else the reason."""
    return "ok" if any(not piece.problem for piece in pieces) else pieces[0].problem
