"""Gathers batches of ragged rows into columns, with no Python object for each cell."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaffect.data import cells
from jaffect.errors import InputError

MOST_CELLS = 500_000_000
MOST_COLUMNS = 50_000
# A wider table holds features, whose text would take four times the memory of their values.
_WIDEST_AS_TEXT = 64
_NOTHING = pa.array([""], pa.large_string())


def strings(chunks: Sequence[pa.Array]) -> pd.arrays.ArrowStringArray:
    return pd.arrays.ArrowStringArray(pa.chunked_array(chunks, pa.large_string()))


def _rectangles(
    path: Path, batches: Iterable[pa.ListArray], at: int, header: Sequence[str]
) -> Iterator[tuple[np.ndarray, pa.Array, np.ndarray]]:
    """For the filled rows below row `at`: their numbers, cells, and [rows, columns] of indices."""
    width, done, size = len(header), 0, 0
    for batch in batches:
        flat = pa.concat_arrays([pc.utf8_trim_whitespace(batch.flatten()), _NOTHING])
        offsets, numbers = batch.offsets.to_numpy(), done + 1 + np.arange(len(batch))
        done, lengths = done + len(batch), np.diff(offsets)
        filled = np.r_[0, np.cumsum(pc.binary_length(flat).to_numpy() > 0)]
        rows = np.flatnonzero((np.diff(filled[offsets]) > 0) & (numbers > at))
        starts, lengths, numbers = offsets[rows], lengths[rows], numbers[rows]
        over = filled[starts + lengths] > filled[starts + np.minimum(lengths, width)]
        if over.any():
            raise InputError(
                f"{path}, row {numbers[over][0]}: {lengths[over][0]} cells under a header of "
                f"{width}; put quotes around cells that hold the separator"
            )
        if (size := size + len(rows) * width) > MOST_CELLS or width > MOST_COLUMNS:
            raise InputError(
                f"{path} is over the limit of {MOST_CELLS:,} cells or {MOST_COLUMNS:,} columns"
            )
        places = np.arange(width)
        index = np.where(places < lengths[:, None], starts[:, None] + places, len(flat) - 1)
        repeats = np.arange(len(rows) if at and width > 1 else 0)
        for place, name in enumerate(header[:_WIDEST_AS_TEXT]):
            own = pc.utf8_ltrim(flat.take(index[repeats, place]), "\ufeff")
            repeats = repeats[pc.equal(own, name).to_numpy(zero_copy_only=False)]
        if len(repeats) < len(rows):
            yield np.delete(numbers, repeats), flat, np.delete(index, repeats, axis=0)


def _feature_places(flat: pa.Array, index: np.ndarray, named: np.ndarray) -> np.ndarray:
    """Which columns to keep as numbers, judged by their first rows."""
    if index.shape[1] <= _WIDEST_AS_TEXT:
        return np.zeros(index.shape[1], bool)
    values = cells.numbers(flat.take(index[:20].ravel())).reshape(-1, index.shape[1])
    return ~named & (np.isfinite(values).sum(0) > np.isinf(values).sum(0))


def gather(
    path: Path,
    batches: Iterable[pa.ListArray],
    at: int,
    header: Sequence[str],
    names: Sequence[str],
    named: Collection[str],
) -> pd.DataFrame:
    """The rows below the header, which is row `at`. Columns in `named` stay text."""
    numbers, blocks, packed = [], [], None
    texts, odd = dict[int, list[pa.Array]](), dict[int, dict[int, str]]()
    for own, flat, index in _rectangles(path, batches, at, header):
        if packed is None:
            packed = _feature_places(flat, index, np.array([name in named for name in names]))
        for place in np.flatnonzero(~packed).tolist():
            texts.setdefault(place, []).append(flat.take(index[:, place]))
        features = flat.take(index[:, packed].ravel())
        with np.errstate(over="ignore"):
            block = cells.numbers(features).astype(np.float32).reshape(len(own), packed.sum())
        for row, column in np.argwhere(np.isinf(block)):
            cell = features[row * block.shape[1] + column].as_py()
            odd.setdefault(column, {})[own[row]] = cell
        numbers.append(own)
        blocks.append(block)
    if packed is None:
        return pd.DataFrame()
    rows = pd.Index(np.concatenate(numbers))
    values, end = np.empty((len(rows), packed.sum()), np.float32), len(rows)
    while blocks:  # Each block is freed as it is copied.
        block = blocks.pop()
        values[end - len(block) : end], end = block, end - len(block)
    frame = pd.DataFrame(values, rows, np.array(names, object)[packed], copy=False)
    for column, typed in odd.items():  # Back to text, so that messages can quote the bad cells.
        column_text = [typed.get(n, str(v)) for n, v in zip(rows, values[:, column], strict=True)]
        frame.isetitem(column, strings([pa.array(column_text, pa.large_string())]))
    text = pd.DataFrame({names[place]: strings(chunks) for place, chunks in texts.items()}, rows)
    blank = [n for p, n in enumerate(names) if not header[p] and n in text and not any(text[n])]
    return pd.concat([text, frame], axis=1)[[name for name in names if name not in blank]]
