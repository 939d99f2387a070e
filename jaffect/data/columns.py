"""A table's columns as text, numbers, times and paths, with bad cells named by their row."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from jaffect.data import cells, grids
from jaffect.errors import InputError

_MOST_LISTED = 20
_SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "devel", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}
_SPLIT_NAMES = {other: name for name, others in _SPLITS.items() for other in others}


def _refuse(count: int, examples: Sequence[str], unit: str) -> None:
    if count:
        rest = [f"and {count - len(examples)} more"] if count > len(examples) else []
        title = f"{count} {unit}{'s' * (count > 1)} cannot be used:"
        raise InputError("\n  ".join([title, *examples, *rest]))


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Rows from a file, a DataFrame or a corpus.

    Attributes:
      name: the source, for messages.
      folder: what paths in the cells are relative to.
      cells: columns of stripped text, or of numbers. The index is each row's number in its source.
      headers: each column's name as its source spells it.
      corpus: the name of the known corpus that the rows are from, if any.
      notes: what a reader of the results should know about the data.
      facts: what a known corpus says of its columns, such as the `scale` of its ratings.
    """

    name: str
    folder: Path
    cells: pd.DataFrame
    headers: Mapping[str, str]
    corpus: str = ""
    notes: tuple[str, ...] = ()
    facts: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.cells)

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def where(self, row: int) -> str:
        return f"{self.name}, row {self.cells.index[row]}"

    def take(self, rows: np.ndarray) -> "Table":
        """The rows that a mask or indices select. They keep their numbers."""
        return dataclasses.replace(self, cells=self.cells.iloc[np.asarray(rows)])

    def refuse(self, mask: np.ndarray, why: str) -> None:
        """Raises an `InputError` that names the rows where `mask` is true, if there are any."""
        bad = np.flatnonzero(mask)
        _refuse(len(bad), [f"{self.where(i)}: {why}" for i in bad[:_MOST_LISTED]], "row")

    def _distinct(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """The column's distinct texts, and each row's index into them."""
        if column not in self:
            return np.array([""], object), np.zeros(len(self), int)
        codes, values = pd.factorize(self.cells[column])
        return np.array([*map(grids.as_text, values.tolist()), ""], object), codes

    def text(self, column: str) -> np.ndarray:
        """[rows] of `str`, as typed. All are empty if there is no such column."""
        texts, codes = self._distinct(column)
        return texts[codes]

    def labels(self, column: str) -> np.ndarray:
        """As `text`, with `NA`, `null` and their like made empty."""
        texts, codes = self._distinct(column)
        return np.where(cells.is_empty(pa.array(texts)), "", texts)[codes]

    def splits(self) -> np.ndarray:
        """The `split` column, with `dev`, `Training` and their like under the usual three names."""
        texts, codes = self._distinct("split")
        usual = dict.fromkeys(cells.EMPTY, "") | _SPLIT_NAMES
        return np.array([usual.get(text.casefold(), text) for text in texts], object)[codes]

    def files(self, column: str = "file") -> list[Path]:
        texts, codes = self._distinct(column)
        paths = [self.folder / text.replace("\\", "/") for text in texts]
        return [paths[code] for code in codes]

    def seconds(self, column: str) -> np.ndarray:
        """[rows] of times. NaN where the cell is empty, or there is no such column."""
        texts, codes = self._distinct(column)
        values = cells.numbers(pa.array(texts)).copy()
        for i in np.flatnonzero(np.isinf(values) | (values < 0)):
            try:
                values[i] = cells.seconds(texts[i])
            except ValueError:
                values[i] = np.inf
        self.refuse(np.isinf(values)[codes], f"`{column}` is not a time in seconds")
        return values[codes]

    def _values(self, column: str) -> tuple[np.ndarray, np.ndarray | bool]:
        """As `cells.numbers`, and which of them are ambiguous."""
        own = self.cells[column]
        if pd.api.types.is_numeric_dtype(own):
            return own.to_numpy(np.float64, na_value=np.nan), False
        texts = pa.chunked_array(pa.array(own)).combine_chunks()
        return cells.numbers(texts), cells.ambiguous(texts)

    def is_numeric(self, column: str) -> bool:
        """Whether most of the column's filled cells are numbers."""
        values = self._values(column)[0]
        return bool(np.isfinite(values).sum() > np.isinf(values).sum())

    def numbers(
        self, columns: Sequence[str], gaps: bool = False, dtype: Any = np.float32
    ) -> np.ndarray:
        """[rows, columns]. With `gaps`, an empty cell is NaN.

        Raises:
          InputError: naming the cells that are not finite numbers.
        """
        found, count, examples = np.empty((len(columns), len(self)), dtype), 0, list[str]()
        for name, own, bad in self._fill(found, columns, gaps):
            count += len(bad)
            for i in bad[: _MOST_LISTED - len(examples)]:
                examples.append(f"{self.where(i)}: {self._why(name, i, own[i])}")
        _refuse(count, examples, "cell")
        return found.T

    def numbers_or_reasons(self, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """As `numbers`, which raises nothing for a bad cell: each row's first, or empty text."""
        found, reasons = np.empty((len(columns), len(self)), "f"), np.full(len(self), "", object)
        for name, own, bad in self._fill(found, columns, False):
            for i in bad[reasons[bad] == ""]:
                reasons[i] = f"{self.where(i)}: {self._why(name, i, own[i])}"
        return found.T, reasons

    def _fill(
        self, found: np.ndarray, columns: Sequence[str], gaps: bool
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Reads the columns into `[columns, rows]`, and gives each with its values and bad rows."""
        if absent := [name for name in columns if name not in self]:
            raise InputError(f"{self.name} has no column {', '.join(absent[:_MOST_LISTED])}")
        for name, own in zip(columns, found, strict=True):
            values, doubtful = self._values(name)
            with np.errstate(over="ignore"):
                own[:] = values
            bad = (np.isinf(own) if gaps else ~np.isfinite(own)) | doubtful
            yield name, own, np.flatnonzero(bad)

    def _why(self, column: str, row: int, value: float) -> str:
        cell = grids.as_text(self.cells[column].iloc[row])[:40]
        why = f"is {cell!r}, not a finite number"
        if np.isfinite(value):
            why = f"is {cell!r}, whose separator may be decimal or group thousands"
        return f"`{self.headers[column]}` {'is empty or NaN' if np.isnan(value) else why}"
