"""Which corpus a folder holds, and whether its counts are the published ones."""

import dataclasses
import functools
import importlib
import itertools
import logging
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from jaffect.data import tables
from jaffect.data.corpora.tree import Tree
from jaffect.errors import InputError

_log = logging.getLogger(__name__)

Reader = TypeVar("Reader", bound=Callable[[Tree], Any])
_COUNTED = {"rows": "rows", "labelled": "labelled rows"}


@dataclasses.dataclass(frozen=True)
class Corpus:
    name: str
    patterns: Sequence[str]
    reader: Callable[[Tree], Any]
    key: str
    counts: Mapping[str, int]
    facts: Mapping[str, Any]
    subsets: Sequence[str] | None


_KNOWN: list[Corpus] = []


def corpus(
    name: str,
    *patterns: str,
    key: str = "",
    counts: Mapping[str, int] | None = None,
    facts: Mapping[str, Any] | None = None,
    subsets: Sequence[str] | None = (),
) -> Callable[[Reader], Reader]:
    """Makes a function the reader of the folders in which `Tree.find` finds all `patterns`.

    The function gives its rows as dictionaries, a DataFrame or a `Table`.

    Args:
      name: the corpus's.
      patterns: match files that only this corpus has.
      key: for a second reader of a corpus, the first column of the tasks that it serves.
      counts: as published: of `rows`, of `labelled` rows, of a column's distinct values, or of
        the rows with a `column=value`.
      facts: for `Table.facts`.
      subsets: what may follow the folder's name after a colon, and be found in `Tree.subset`.
        None leaves that to the reader.
    """

    def register(reader: Reader) -> Reader:
        _KNOWN.append(Corpus(name, patterns, reader, key, counts or {}, facts or {}, subsets))
        return reader

    return register


@functools.cache
def known() -> list[Corpus]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        importlib.import_module(f"{__package__}.{module.name}")
    return _KNOWN


def recognise(tree: Tree) -> list[Corpus]:
    """The readers of the one corpus in the folder, if there is one."""
    holds = functools.cache(lambda pattern: any(tree.find(pattern)))
    names = sorted({one.name for one in known() if all(map(holds, one.patterns))})
    names = ["audformat"] if "audformat" in names else names  # Its tables describe the files.
    if len(names) > 1:
        raise InputError(f"{tree.folder} holds {' and '.join(names)}; name one corpus's own folder")
    return [one for one in known() if one.name in names]


def _differences(table: tables.Table, counts: Mapping[str, int]) -> list[str]:
    found = []
    for what, published in counts.items():
        column, _, value = what.partition("=")
        if what in _COUNTED:
            count = len(table) if what == "rows" else int((table.labels("label") != "").sum())
            unit = _COUNTED[what]
        elif value:
            count, unit = int((table.text(column) == value).sum()), f"{value} rows"
        else:
            count, unit = len(set(table.text(what)) - {""}), f"{what}s"
        if count != published:
            found.append(f"{count:,} {unit} ({published:,} published)")
    return [f"This copy has {', '.join(found)}."] if found else []


def _frame(rows: Iterable[dict[str, Any]] | pd.DataFrame | tables.Table) -> pd.DataFrame:
    if isinstance(rows, tables.Table):
        return rows.cells
    if isinstance(rows, pd.DataFrame):
        return rows.set_axis(range(1, len(rows) + 1))
    stream, parts = iter(rows), []
    while batch := list(itertools.islice(stream, 100_000)):  # Fisher has two million rows.
        parts.append(pd.DataFrame(batch))
    return _frame(pd.concat(parts) if parts else pd.DataFrame())


def read(tree: Tree, spellings: tables.Spellings, need: Sequence[str] | None) -> tables.Table:
    readers, first = {one.key: one for one in recognise(tree)}, next(iter(spellings), "")
    if not readers:
        names = ", ".join(sorted({one.name for one in known()}, key=str.casefold))
        raise InputError(
            f"{tree.folder} is not laid out like a known corpus ({names}); "
            f"give a table with the columns {', '.join(list(spellings)[:3])}"
        )
    chosen = readers.get(first) or readers[min(readers)]
    if tree.subset and chosen.subsets is not None and tree.subset not in chosen.subsets:
        has = " and ".join(chosen.subsets) or "none"
        raise InputError(f"{chosen.name} has no subset {tree.subset!r}; it has {has}")
    frame = _frame(chosen.reader(tree))
    if not len(frame):
        raise InputError(" ".join([f"{tree.folder} is {chosen.name}, with no rows.", *tree.notes]))
    own = {name: others for name, others in spellings.items() if name not in frame.columns}
    table = tables.from_frame(frame, own, (), chosen.name, tree.folder)
    if tree.subset:
        tree.note(f"Read as `{tree.subset}`.")
    else:
        tree.notes += _differences(table, chosen.counts)
    if first == "text" and "text" in table and (wordless := table.text("text") == "").any():
        tree.note(f"Left out {wordless.sum():,} rows that have no words.")
        table = table.take(~wordless)
    notes = tuple(f"{chosen.name}: {note}" for note in tree.notes)
    for note in notes:
        _log.warning("%s", note)
    table = dataclasses.replace(table, corpus=chosen.name, notes=notes, facts=chosen.facts)
    return tables.checked(table, spellings, need)
