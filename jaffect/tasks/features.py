"""Features of recordings, as arrays or as files."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, overload

import numpy as np
import pandas as pd

from jaffect import engine, storage
from jaffect.data import extraction, kinds, outputs, sources, tables
from jaffect.data.manifest import Row
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import InputError

_IN_MEMORY_BYTES = 32 << 20
_TABLE_ROWS = 10_000


class Features(NamedTuple):
    """One recording's features.

    Attributes:
      file: its name as given.
      status: `ok`, or the reason why it has no frames.
      values: [frames, columns]. A summary, such as `functionals`, is one row.
      times: [frames], each frame's centre in seconds from the start of the file; for a
        summary, where it starts.
      columns: the features' names.
    """

    file: str
    status: str
    values: np.ndarray
    times: np.ndarray
    columns: tuple[str, ...]


def _joined(pieces: Iterator[extraction.Piece], columns: int) -> tuple[str, np.ndarray]:
    """A row's status and frames. Those of a long recording wait on disk."""
    parts: list[np.ndarray] = []
    with contextlib.ExitStack() as stack:
        spill = None
        for piece in pieces:
            if piece.data is None:
                return piece.problem, np.zeros((0, columns), np.float32)
            parts.append(piece.data)
            if spill or sum(part.nbytes for part in parts) > _IN_MEMORY_BYTES:
                spill = spill or stack.enter_context(tempfile.TemporaryFile())
                spill.writelines(np.ascontiguousarray(part, np.float32).data for part in parts)
                parts = []
        if spill is None:
            return "ok", parts[0] if len(parts) == 1 else np.concatenate(parts)
        spill.flush()
        return "ok", np.memmap(spill, np.float32, "c").reshape(-1, columns)


def _extract(rows: Sequence[Row], kind: kinds.Kind) -> Iterator[Features]:
    groups = extraction.groups(rows, kind, extraction.as_recorded(kind))
    by_row = itertools.groupby(itertools.chain.from_iterable(groups), lambda piece: piece.row)
    for index, pieces in by_row:
        status, values = _joined(pieces, len(kind.columns))
        centres = (np.arange(len(values)) * kind.hop + kind.window / 2) / SAMPLE_RATE
        row, centres = rows[index], centres * (not kind.summary)
        yield Features(row.file, status, values, (row.start or 0) + centres, kind.columns)


def _tables(recording: Features) -> Iterator[pd.DataFrame]:
    """One row for each frame; for a bad recording, one row with its reason."""
    for at in range(0, len(recording.values) or 1, _TABLE_ROWS):
        part = pd.DataFrame(recording.values[at : at + _TABLE_ROWS], columns=recording.columns)
        part.insert(0, "time", recording.times[at : at + _TABLE_ROWS].round(6))
        part = part.reindex(range(len(part) or 1))
        part.insert(0, "status", recording.status)
        part.insert(0, "file", recording.file)
        yield part


def _write_summaries(output: Path, rows: Sequence[Row], kind: kinds.Kind) -> pd.DataFrame:
    """One row for each recording, with NaN for a bad one."""
    values, statuses = np.full((len(rows), len(kind.columns)), np.nan, np.float32), []
    for own, recording in zip(values, _extract(rows, kind), strict=True):
        statuses.append(recording.status)
        if len(recording.values):
            own[:] = recording.values[0]
    index = pd.DataFrame({"file": [row.file for row in rows]})
    if any(row.start is not None or row.end is not None for row in rows):
        index[["start", "end"]] = np.array([(row.start, row.end) for row in rows], float)
    index["status"] = statuses
    if output.suffix.lower() == ".npz":
        named = [(str(name), np.array(list(column))) for name, column in index.items()]
        storage.write_arrays(
            output, [*named, ("features", values), ("columns", np.array(kind.columns))]
        )
    else:
        tables.write(output, pd.concat([index, pd.DataFrame(values, columns=kind.columns)], axis=1))
    return index


def _array_names(rows: Sequence[Row]) -> list[str]:
    """The files' names, numbered where one repeats or would clash with an index's name."""
    names, taken = [], {"file", "status", "array", "columns", "index"}
    for i, row in enumerate(rows):
        name = Path(row.file).name
        names.append(f"{name}#{i}" if name.casefold() in taken else name)
        taken.add(name.casefold())
    return names


def _write(output: Path, rows: Sequence[Row], kind: kinds.Kind) -> pd.DataFrame:
    statuses: list[str] = []

    def recordings() -> Iterator[Features]:
        for recording in _extract(rows, kind):
            statuses.append(recording.status)
            yield recording

    def index() -> pd.DataFrame:
        arrays = [name * (status == "ok") for name, status in zip(names, statuses, strict=True)]
        return pd.DataFrame({"file": [r.file for r in rows], "status": statuses, "array": arrays})

    def index_arrays() -> Iterator[tuple[str, np.ndarray]]:
        for name, column in [*index().items(), ("columns", kind.columns)]:
            yield str(name), np.array(list(column), str)

    names = _array_names(rows)
    good = ((name, r.values) for r, name in zip(recordings(), names, strict=True) if len(r.values))
    if output.suffix.lower() == ".npz":
        storage.write_arrays(output, itertools.chain(good, index_arrays()))
    elif output.suffix:
        tables.write(output, itertools.chain.from_iterable(map(_tables, recordings())))
    else:
        if output.is_file() or any(output.glob("*")):
            raise InputError(f"{output} is not an empty folder; choose another output")
        with storage.atomic(output) as draft:
            draft.mkdir()
            for name, values in good:
                np.save(draft / f"{name}.npy", values)
            tables.write(draft / "index.csv", index())
    return index()


@overload
def features(kind: str, inputs: Any, *, sample_rate: float | None = None) -> list[Features]: ...
@overload
def features(
    kind: str, inputs: Any, *, sample_rate: float | None = None, output: storage.PathLike
) -> pd.DataFrame: ...
def features(
    kind: str,
    inputs: Any,
    *,
    sample_rate: float | None = None,
    output: storage.PathLike | None = None,
) -> list[Features] | pd.DataFrame:
    """Computes features of recordings as they are: not trimmed, and at their own level.

    Args:
      kind: such as `spectrogram` or `mfcc` by frame; `functionals` or `IS13` by recording.
      inputs: files, folders, manifests or arrays.
      sample_rate: of the arrays, in Hz.
      output: an `.npz`, a `.csv` or `.tsv`, or a new folder, to stream the features into.

    Returns:
      One `Features` for each recording, in order; with `output`, a table of `file` and `status`.
    """
    engine.configure()
    front_end, rows = kinds.get(kind), sources.inputs(inputs, sample_rate)
    if output is None:
        return list(_extract(rows, front_end))
    path = outputs.checked(output, inputs, (".npz", ".csv", ".tsv", ""))
    write = _write_summaries if front_end.summary and path.suffix else _write
    return write(path, rows, front_end)
