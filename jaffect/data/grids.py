"""Text files and workbooks as batches of rows, before anything is known of their columns."""

import contextlib
import csv
import datetime
import gzip
import io
import itertools
import math
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import pyarrow as pa
import pyarrow.compute as pc

from jaffect.errors import InputError

LARGEST_BYTES = 4 << 30
LARGEST_WORKBOOK_BYTES = 1 << 30  # Unpacked.
SEPARATORS = ",\t;|"
_BATCH_BYTES = 1 << 22
_BATCH_CELLS = 1 << 19
_ROWS = pa.list_(pa.large_string())


def _open(path: Path) -> Any:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(path: Path) -> str:
    """Judged by the first block that is not plain ASCII."""
    telling, size = b"", path.stat().st_size
    with _open(path) as file:
        while size <= LARGEST_BYTES and (block := file.read(_BATCH_BYTES)):
            size = max(size, file.tell())
            if not telling and (b"\0" in block or not block.isascii()):
                telling = block if b"\0" in block else block + file.readline(_BATCH_BYTES)
    if size > LARGEST_BYTES:
        raise InputError(f"{path} is over the limit of {LARGEST_BYTES >> 30} GB for a text file")
    # In order of trust. The library's own ranking can take valid UTF-8 for Windows-1252.
    encodings = ["utf_8", "utf_16", "cp1252"]
    matches = charset_normalizer.from_bytes(telling, cp_isolation=encodings, threshold=math.inf)
    possible = [name for match in matches for name in match.could_be_from_charset]
    if not possible:
        raise InputError(f"{path} is not text; save it as CSV in UTF-8")
    return min(possible, key=encodings.index).replace("utf_8", "utf_8_sig")


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Opens UTF-8, UTF-16 or Windows-1252 text, gzipped or not. All line ends read as `\\n`."""
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    try:
        encoding = _encoding(path)
        with io.TextIOWrapper(_open(path), encoding) as file:
            yield file
    except UnicodeError as error:
        raise InputError(f"{path} is not text in one encoding; save it in UTF-8") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from error


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read()


def split(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _quoted(lines: list[str], file: IO[str], separator: str, before: int) -> list[list[str]]:
    """Parses `lines`, and as much more of `file` as their last row needs."""

    def more() -> Iterator[str]:
        for line in file:
            lines.append(line)
            yield line

    count, done, rows = len(lines), 0, []
    reader = split(itertools.chain(lines[:], more()), separator)
    try:
        for row in reader:
            if reader.line_num > done + 1 or (row and row[-1].endswith("\n")):
                list(split(lines[done : reader.line_num], separator, strict=True))
            rows.append(row)
            if (done := reader.line_num) >= count:
                break
    except csv.Error:  # A stray quote would swallow the rows below it.
        number = before + len(rows) + 1
        raise csv.Error(
            f"a quote that opens in row {number} is not closed, or a cell there is over "
            f"{csv.field_size_limit():,} characters"
        ) from None
    return rows


def delimited(path: Path, separator: str, quoted: bool) -> Iterator[pa.ListArray]:
    """Every row of a text table, empty ones too."""
    done = 0
    with open_text(path) as file:
        while lines := file.readlines(_BATCH_BYTES):
            if quoted and any('"' in line for line in lines):
                try:
                    rows = pa.array(_quoted(lines, file, separator, done), _ROWS)
                except csv.Error as error:
                    raise InputError(f"{path} cannot be read as a table: {error}") from error
            else:
                rows = pc.split_pattern(pa.array(lines, pa.large_string()), separator)
            done += len(rows)
            yield rows


def as_text(value: Any) -> str:
    """A typed cell as a person would have typed it."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else str(value).strip()


@contextlib.contextmanager
def workbook(path: Path) -> Iterator[dict[str, Any]]:
    """The visible sheets of an `.xlsx` file, by name."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_WORKBOOK_BYTES:
                raise InputError(f"{path} is over the limit of 1 GB unpacked; save it as CSV")
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.filterwarnings("ignore", module="openpyxl")  # Of styles that it skips.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            yield {one.title: one for one in book.worksheets if one.sheet_state == "visible"}
    except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
        raise InputError(f"{path} is damaged, or not an .xlsx workbook ({error})") from error


def sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # Some programs store wrong ones, which would cut the table short.
    return ([as_text(cell) for cell in row] for row in sheet.iter_rows(values_only=True))


def batched(rows: Iterable[list[str]]) -> Iterator[pa.ListArray]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        if (size := size + len(row) + 1) > _BATCH_CELLS:
            yield pa.array(batch, _ROWS)
            batch, size = [], 0
    yield pa.array(batch, _ROWS)
