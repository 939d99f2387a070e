"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import collections
import contextlib
import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from jaffect import storage
from jaffect.data import gathering, grids
from jaffect.data.columns import Table
from jaffect.data.grids import open_text, read_text
from jaffect.errors import InputError

__all__ = [
    "Table",
    "checked",
    "column_name",
    "from_frame",
    "open_text",
    "read",
    "read_text",
    "write",
]

Spellings = Mapping[str, Sequence[str]]
SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".parquet"})
_OTHER_WORKBOOKS = frozenset({".xls", ".ods", ".numbers"})
_HEADER_WITHIN_ROWS = 50


def is_table(path: Path) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return suffix in SUFFIXES | _OTHER_WORKBOOKS and path.is_file()


def column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#\ufeff").strip().casefold())


def _columns(source: object, header: Sequence[str], spellings: Spellings) -> dict[str, str]:
    """Each column's name, to its cell in the header."""
    names = [column_name(cell) for cell in header]
    for column, others in spellings.items():
        wanted = [column] if column in names else set(others) - set(spellings)
        places = [i for i, name in enumerate(names) if name in wanted]
        if len(places) > 1:
            rivals = " and ".join(repr(header[i]) for i in places)
            raise InputError(
                f"{source}: {rivals} could each be `{column}`; give one that name alone"
            )
        for i in places:
            names[i] = column
    found, repeats = dict[str, str](), collections.Counter[str]()
    for i, (name, cell) in enumerate(zip(names, header, strict=True), 1):
        first = name = name if name and not name.startswith("unnamed:") else f"unnamed_{i}"
        while name in found:
            repeats[first] += 1
            name = f"{first}.{repeats[first]}"
        found[name] = cell or name
    return found


def _best_header(
    starts: Mapping[str, list[list[str]]], spellings: Spellings, need: Sequence[str]
) -> dict[str, tuple[tuple[int, int, int], int]]:
    """For each way to read a file's start, its likeliest header's rank and row number."""
    known = {other: name for name, others in spellings.items() for other in (*others, name)}
    found = {}
    for way, rows in starts.items():
        ranked = []
        for number, row in enumerate(rows, 1):
            words = [cell for cell in row if cell.strip().strip("0123456789+-.,;eE\t|")]
            named = {known.get(column_name(cell)) for cell in words} - {None}
            if words and (not need or need[0] in named):
                ranked.append(((len(named), len(words), -number), number))
        if ranked:
            found[way] = max(ranked)
    return found


def _start(lines: list[str], separator: str) -> list[list[str]]:
    rows = []
    with contextlib.suppress(csv.Error):  # With the wrong separator, a wide row is one huge cell.
        for row in grids.split(lines, separator):
            rows.append(row)
    return rows


def _no_header(path: Path, need: Sequence[str], rows: list[list[str]]) -> InputError:
    begins = [",".join(row)[:80] for row in rows if any(row)][:1]
    column = f" with a `{need[0]}` column" if need else ""
    return InputError(f"{path} has no header{column}; it begins {begins}")


def _text_rows(
    path: Path, spellings: Spellings, need: Sequence[str], separators: str
) -> tuple[str, int, list[str]]:
    """The separator, the header's row number, and the header."""
    with open_text(path) as file:
        lines = list(itertools.islice(file, _HEADER_WITHIN_ROWS))
    starts = {separator: _start(lines, separator) for separator in separators}
    if not (found := _best_header(starts, spellings, need)):
        raise _no_header(path, need, starts[separators[0]])
    separator = max(found, key=lambda way: found[way][0])
    return separator, found[separator][1], starts[separator][found[separator][1] - 1]


def _table(
    path: Path, batches: Iterator[pa.ListArray], at: int, header: Sequence[str], named: Spellings
) -> Table:
    headers = _columns(path, header := [cell.strip() for cell in header], named)
    frame = gathering.gather(path, batches, at, header, list(headers), set(named))
    return Table(path.name, path.parent, frame, {name: headers[name] for name in frame.columns})


def _read_workbook(path: Path, spellings: Spellings, need: Sequence[str]) -> Table:
    with grids.workbook(path) as sheets:
        starts = {
            name: list(itertools.islice(grids.sheet_rows(sheet), _HEADER_WITHIN_ROWS))
            for name, sheet in sheets.items()
        }
        if not (found := _best_header(starts, spellings, need)):
            raise _no_header(path, need, next(iter(starts.values()), []))
        most = max(rank[0] for rank, _ in found.values())
        name, *rivals = (way for way, (rank, _) in found.items() if rank[0] == most)
        if rivals:
            raise InputError(
                f"{path}: the sheets {name!r} and {rivals[0]!r} could each be the table; "
                "save the one that you mean as a file of its own"
            )
        rows, at = grids.batched(grids.sheet_rows(sheets[name])), found[name][1]
        return _table(path, rows, at, starts[name][at - 1], spellings)


def _needed(spellings: Spellings, need: Sequence[str] | None) -> Sequence[str]:
    return list(spellings)[:1] if need is None else need


def checked(table: Table, spellings: Spellings, need: Sequence[str] | None) -> Table:
    if not len(table):
        raise InputError(f"{table.name} has a header but no rows")
    if absent := [name for name in _needed(spellings, need) if name not in table]:
        has = ", ".join(list(table.headers.values())[:20])
        raise InputError(f"{table.name} has no `{absent[0]}` column; it has {has}")
    return table


def from_frame(
    frame: pd.DataFrame,
    spellings: Spellings,
    need: Sequence[str] | None = None,
    name: str = "DataFrame",
    folder: Path = Path(),
) -> Table:
    """A DataFrame as a table. The named levels of its index are columns too."""
    levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    headers = _columns(name, [str(cell) for cell in frame.columns], spellings)
    frame = frame.set_axis(list(headers), axis=1)
    frame = frame if frame.index.dtype.kind in "iu" else frame.reset_index(drop=True)
    texts = {}
    for column, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.StringDtype):
            own = pa.array(frame[column]).cast(pa.large_string()).fill_null("")
            texts[column] = gathering.strings(pa.chunked_array(pc.utf8_trim_whitespace(own)).chunks)
        elif dtype.kind not in "fiu":
            try:
                codes, values = pd.factorize(frame[column])
            except TypeError:
                raise InputError(f"{name}: the cells of `{column}` hold arrays or lists") from None
            distinct = pa.array([*map(grids.as_text, values), ""], pa.large_string())
            texts[column] = gathering.strings(
                [distinct.take(np.where(codes < 0, len(values), codes))]
            )
    table = Table(name, folder, frame.assign(**texts), headers)
    return checked(table, spellings, need)


def read(
    path: Path,
    spellings: Spellings,
    need: Sequence[str] | None = None,
    header: Sequence[str] = (),
    separator: str = "",
    quoted: bool = True,
) -> Table:
    """Reads a table, whose rows keep the numbers that a spreadsheet shows.

    Titles above the header, empty rows and repeats of the header are passed over. Column names
    come back in lower case, with underscores for spaces.

    Args:
      path: `.xlsx`, `.parquet`, or text that is separated by commas, tabs, semicolons or bars.
      spellings: other names for the columns that matter.
      need: the columns that must be there; by default, the first of `spellings`.
      header: the columns' names, for text that has no header.
      separator: if it is known.
      quoted: whether a quotation mark at the start of a cell has its meaning in CSV.
    """
    need, suffix = _needed(spellings, need), path.suffix.lower()
    if suffix in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: save this workbook as .xlsx or CSV")
    if suffix == ".parquet" and path.is_file():
        try:
            frame = pd.read_parquet(path)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from error
        return from_frame(frame, spellings, need, path.name, path.parent)
    if suffix == ".xlsx" and path.is_file():
        return checked(_read_workbook(path, spellings, need), spellings, need)
    at = 0
    if not header:
        separator, at, header = _text_rows(path, spellings, need, separator or grids.SEPARATORS)
    rows = grids.delimited(path, separator or ",", quoted)
    return checked(_table(path, rows, at, header, spellings), spellings, need)


def _inert(cell: object) -> object:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    formula = isinstance(cell, str) and re.match(r"(?![+-]\d+(\.\d+)?$)\s*[=+\-@]|[\t\r]", cell)
    return f"'{cell}" if formula else cell


def write(path: storage.PathLike, parts: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Writes a table, or its parts one after another, as CSV; as TSV if `path` ends so."""
    separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
    with storage.atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        for i, part in enumerate([parts] if isinstance(parts, pd.DataFrame) else parts):
            text = {name: part[name].map(_inert) for name in part.select_dtypes(exclude="number")}
            safe = part.assign(**text).rename(columns=_inert)
            safe.to_csv(file, sep=separator, index=False, header=not i)
