"""Tables as people save them, and tables that are safe to open in a spreadsheet."""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import charset_normalizer
import pandas as pd

from jaffect import storage
from jaffect.errors import InputError

SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
LARGEST_BYTES = 1 << 30
_SEPARATORS = ",\t;|"
_HEADER_WITHIN_ROWS = 50


def read_text(path: Path) -> str:
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path} is over the limit of {LARGEST_BYTES >> 30} GB for a table")
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_path(path, cp_isolation=encodings, threshold=1.0).best()
    if match is None:
        raise InputError(f"{path} is not text; save it as CSV in UTF-8")
    return str(match)


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.strip().lstrip("#\ufeff").strip().casefold())


def _rows(text: str, separator: str, checked: bool = False) -> Iterator[list[str]]:
    parse = functools.partial(csv.reader, delimiter=separator, skipinitialspace=True)
    lines, done = io.StringIO(text, newline="").readlines(), 0
    reader = parse(lines)
    for number, row in enumerate(reader, 1):
        if checked and reader.line_num > done + 1:  # A stray quote would swallow the rows below it.
            try:
                list(parse(lines[done : reader.line_num], strict=True))
            except csv.Error:
                raise csv.Error(f"a quote that opens in row {number} is not closed") from None
        done = reader.line_num
        yield [cell.strip() for cell in row]


def _find_header(text: str, names: Sequence[str]) -> tuple[str, int] | None:
    """The separator, and the number of the widest early row that has one of `names`."""
    found = [
        (sum(map(bool, row)), -number, -_SEPARATORS.index(separator), separator)
        for separator in _SEPARATORS
        for number, row in enumerate(
            itertools.islice(_rows(text[:100_000], separator), _HEADER_WITHIN_ROWS), 1
        )
        if any(_name(cell) in names for cell in row)
    ]
    return (max(found)[3], -max(found)[1]) if found else None


def _columns(path: Path, header: list[str], spellings: Mapping[str, Sequence[str]]) -> list[str]:
    names = [_name(cell) for cell in header]
    for column, others in spellings.items():
        wanted = [column] if column in names else others
        places = [i for i, name in enumerate(names) if name in wanted]
        if len(places) > 1:
            rivals = " and ".join(repr(header[i]) for i in places)
            raise InputError(f"{path}: {rivals} could each be `{column}`; give one that name alone")
        for i in places:
            names[i] = column
    return names


def read(path: Path, spellings: Mapping[str, Sequence[str]]) -> list[tuple[int, dict[str, str]]]:
    """Reads a table's rows as text, each with its number as a spreadsheet shows it.

    Titles above the header, empty rows and repeats of the header are passed over. Column names
    come back in lower case, with underscores for spaces.

    Args:
      path: separated by commas, tabs, semicolons or bars.
      spellings: other names for the columns that matter. The first column must be there.
    """
    text, key = read_text(path), next(iter(spellings))
    try:
        found = _find_header(text, [key, *spellings[key]])
        if not found:
            start = text.strip()[:80].splitlines()[:1]
            raise InputError(f"{path} has no header with a `{key}` column; it begins {start}")
        rows = itertools.islice(
            enumerate(_rows(text, found[0], checked=True), 1), found[1] - 1, None
        )
        header = next(rows)[1]
        columns, table = _columns(path, header, spellings), []
        for number, row in rows:
            if any(row[len(header) :]):
                raise InputError(
                    f"{path}, row {number}: {len(row)} cells under a header of {len(header)}; "
                    f"put quotes around cells that hold {found[0]!r}"
                )
            if any(row) and row != header:
                cells = dict(itertools.zip_longest(columns, row[: len(header)], fillvalue=""))
                table.append((number, cells))
        return table
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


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
