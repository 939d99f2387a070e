"""`jaffect glottal`: streams recordings through an inverse filter into a folder of results."""

import collections
import contextlib
import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
import soundfile

from jaffect import engine, storage
from jaffect.data import audio, extraction, kinds, sources, tables
from jaffect.data.extraction import Piece
from jaffect.data.manifest import Row
from jaffect.dsp import levels, residual
from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.dsp.tiling import Clips
from jaffect.errors import BadRecording, InputError
from jaffect.glottal import adaptive, closed_phase, closures, cycles, dictionary, signals
from jaffect.glottal.adaptive import Source
from jaffect.tasks import saved, settings
from jaffect.tasks.glottal.model import DictionaryModel

Method = Callable[[Clips, Clips], list[Source]]  # Of the clips and their closures.

_SIZE, _MARGIN = signals.stretch_size()
_PEAK = 0.9
_BLOCK_BYTES, _LARGEST_WAV_BYTES = 1 << 22, 2**32 - 1024
_LONGEST_NAME_BYTES = 200
_DETAILS = ("name", "polarity", "voiced_seconds", "cycles", "flow_gain", "derivative_gain")


class Stretch(NamedTuple):
    """Up to about 20 s of a recording: the right way up, and divided by `peak`."""

    speech: np.ndarray
    source: Source
    excitation: closures.Excitation
    cycles: cycles.Cycles
    peak: float


def _method(name: str | None, model: storage.PathLike | None) -> tuple[str, Method]:
    name = name or ("qcp" if model is None else "dictionary")
    settings.one_of({"method": name}, "method", ("iaif", "qcp", "dictionary"))
    if name != "dictionary":
        if model is not None:
            raise InputError(f"{name} takes no model; only the dictionary method does")
        return name, closed_phase.inverse_filter if name == "qcp" else _iaif
    if model is None:
        raise InputError(
            "the dictionary method needs --model: a work directory from "
            "`jaffect train --config=glottal_dictionary`"
        )
    description, weights = saved.read(model)
    if description.get("task") != "glottal":
        raise InputError(f"{model} is not a glottal_dictionary model")
    learnt = DictionaryModel(description, weights).dictionary
    return name, lambda clips, _: dictionary.inverse_filter(clips, learnt)


def _iaif(clips: Clips, _: Clips) -> list[Source]:
    return adaptive.fixed_rate(clips)


def _cut(index: int, row: Row) -> Iterator[Piece]:
    stream = audio.blocks(row.source, row.start, row.end)
    for k, samples in enumerate(audio.pieces(stream, _SIZE, 2 * _MARGIN)):
        if problem := extraction.too_short(samples, extraction.SHORTEST_SECONDS):
            raise BadRecording(problem)
        yield Piece(index, k, (row.start or 0) + k * _SIZE / SAMPLE_RATE, data=samples)


def _analyse(method: Method, polarity: int | None, clips: Clips) -> list[Any]:
    scaled, peaks = zip(*map(residual.at_full_scale, clips), strict=True)
    found = closures.excitation(scaled, polarity)
    upright = [own.polarity * clip for own, clip in zip(found, scaled, strict=True)]
    flows = method(upright, [own.closures for own in found])
    parts = zip(upright, flows, found, cycles.measure(flows, found), peaks, strict=True)
    return [Stretch(*own) for own in parts]


def _write_sound(path: Path, raw: IO[bytes], gain: float) -> None:
    form = "WAV" if raw.tell() < _LARGEST_WAV_BYTES else "RF64"
    raw.seek(0)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "FLOAT", format=form) as file:
        while block := raw.read(_BLOCK_BYTES):
            file.write(np.frombuffer(block, np.float32) * np.float32(gain))


def _cycle_table(own: cycles.Cycles, kept: range, start: float) -> pd.DataFrame:
    table = pd.DataFrame(own.values, columns=cycles.MEASURES)
    table.insert(0, "F0", (SAMPLE_RATE / own.periods).round(2))
    table.insert(0, "time", (start + own.ends / SAMPLE_RATE).round(7))
    return table[(own.ends >= kept.start) & (own.ends < kept.stop)]


def _voicing_table(voiced: np.ndarray, start: float, samples: int) -> pd.DataFrame:
    firsts = np.concatenate([[0], np.flatnonzero(np.diff(voiced)) + 1])
    edges = start + np.append(firsts * HOP, samples) / SAMPLE_RATE
    columns = {"start": edges[:-1].round(6), "end": edges[1:].round(6), "VUV": 1 * voiced[firsts]}
    return pd.DataFrame(columns)


def _write(pieces: Iterable[Any], stem: Path, start: float, title: str | None) -> dict[str, Any]:
    """Writes one recording's files, and returns its row of the index."""
    measured, voicing, peaks, votes, silent = [], [], np.zeros(2), 0, True
    shown: Any = None
    with contextlib.ExitStack() as stack:
        raws = [stack.enter_context(tempfile.TemporaryFile(dir=stem.parent)) for _ in peaks]
        for piece in pieces:
            if (own := piece.data) is None:
                return {"status": piece.problem}
            last = len(own.speech) < _SIZE + 2 * _MARGIN
            kept = range(
                _MARGIN if piece.window else 0, len(own.speech) if last else _SIZE + _MARGIN
            )
            for i, signal in enumerate(own.source):
                as_recorded = signal[kept.start : kept.stop] * (own.excitation.polarity * own.peak)
                raws[i].write(as_recorded.data)
                peaks[i] = max(peaks[i], np.abs(as_recorded).max())
            measured.append(_cycle_table(own.cycles, kept, piece.start))
            voicing.append(own.excitation.pitch.voiced_at(np.array(kept[::HOP]) + HOP // 2))
            votes += own.excitation.polarity * len(own.cycles.ends)
            silent = silent and levels.is_silent(own.speech * own.peak)
            if shown is None or len(own.cycles.ends) > len(shown.data.cycles.ends):
                shown = piece
        if silent:
            return {"status": "silent: there is no sound"}
        if not (count := sum(map(len, measured))):
            return {"status": "unvoiced: there are no glottal cycles, as in a whisper or noise"}
        polarity, samples = 1 if votes >= 0 else -1, raws[0].tell() // 4
        gains = _PEAK / np.maximum(peaks, 1e-30)
        for name, raw, gain in zip(Source._fields, raws, gains, strict=True):
            _write_sound(Path(f"{stem}.{name}.wav"), raw, polarity * gain)
    voiced = np.concatenate(voicing)
    tables.write(f"{stem}.cycles.csv", measured)
    tables.write(f"{stem}.voicing.csv", _voicing_table(voiced, start, samples))
    if title is not None:
        from jaffect.tasks.glottal import picture  # Plotting is slow to import.

        speech, source, found, own, _ = shown.data
        drawn = picture.draw(speech, source, found, own, shown.start, title)
        Path(f"{stem}.png").write_bytes(drawn.png)
    details = (stem.name, polarity, voiced.sum() * HOP / SAMPLE_RATE, count, *gains)
    return {"status": "ok", **dict(zip(_DETAILS, details, strict=True))}


def _names(rows: Sequence[Row]) -> list[str]:
    """The files' stems. Where any repeats, all are numbered."""
    stems = [
        Path(row.file).stem.encode(errors="ignore")[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        for row in rows
    ]
    unique = max(collections.Counter(stem.casefold() for stem in stems).values()) == 1
    return stems if unique and all(stems) else [f"{i + 1}_{stem}" for i, stem in enumerate(stems)]


def inverse_filter(
    inputs: Any,
    output: storage.PathLike,
    *,
    method: str | None = None,
    model: storage.PathLike | None = None,
    sample_rate: float | None = None,
    polarity: int | None = None,
    pictures: bool = True,
) -> pd.DataFrame:
    """Writes each recording's glottal flow, its derivative, its cycles, its voicing and a picture.

    Args:
      inputs: files, folders, manifests or arrays.
      output: a new folder, which appears only when it is whole.
      method: `iaif`, `qcp` or `dictionary`. The default is `qcp`, or `dictionary` with a `model`.
      model: a `glottal_dictionary` work directory, or its `model/` folder.
      sample_rate: of the arrays, in Hz.
      polarity: 1, or -1 if the recordings are upside down. By default it is detected.
      pictures: whether to draw them.

    Returns:
      The folder's `index.csv`: a row for each recording, in order, with its `status`.
    """
    engine.configure()
    if polarity not in (None, 1, -1):
        raise InputError(f"polarity must be 1 or -1, not {polarity!r}")
    folder, rows = Path(output).expanduser(), sources.inputs(inputs, sample_rate)
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} is not an empty folder; choose another output")
    name, chosen = _method(method, model)
    kind = kinds.Kind(name, (), functools.partial(_analyse, chosen, polarity))
    pieces = itertools.chain.from_iterable(extraction.groups(rows, kind, _cut))
    names, found = _names(rows), []
    with storage.atomic(folder) as draft:
        draft.mkdir()
        for i, own in itertools.groupby(pieces, lambda piece: piece.row):
            title = f"{names[i]} ({name})" if pictures else None
            written = _write(own, draft / names[i], rows[i].start or 0, title)
            found.append({"file": rows[i].file, "method": name, **written})
        index = pd.DataFrame(found, columns=["file", "status", "method", *_DETAILS])
        index = index.astype({"polarity": "Int64", "cycles": "Int64"})
        tables.write(draft / "index.csv", index)
    return index
