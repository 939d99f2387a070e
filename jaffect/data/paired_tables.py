"""Modalities in a table: groups of its columns, and features of its recordings."""

import collections
import fnmatch
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import manifest, pooling, sources, tables
from jaffect.data.modalities import Collection
from jaffect.errors import InputError

_SPELLINGS = {**manifest.SPELLINGS, "speaker": (*manifest.SPELLINGS["speaker"], "group")}
_UNUSED = ("unnamed_", "noise_")  # Row numbers, and the truth about noise.
_USUAL_FEATURES = ("mfcc", "voice")

# For each modality: {"columns": [...]}, {"features": KIND}, or nothing for an array of its name.
Origins = Mapping[str, Mapping[str, Any]]


def read(path: Path) -> tables.Table:
    return sources.table(path, _SPELLINGS, need=())


def origins_in(table: tables.Table, entries: Sequence[str]) -> Origins:
    """Resolves `NAME` and `NAME=PATTERN+PATTERN`; with none, groups columns by their first word."""
    free = [c for c in table.columns if c not in _SPELLINGS and not c.startswith(_UNUSED)]
    stems = {column: re.split(r"[_.\d]", column)[0] for column in free}
    if not entries:
        numeric = collections.Counter(stems[c] for c in free if table.is_numeric(c))
        entries = [stem for stem, count in numeric.items() if stem and count > 1]
        if "file" in table and len(entries) < 2:
            entries = [*entries, *_USUAL_FEATURES][:2]
    found: dict[str, Any] = {}
    for entry in entries:
        name, _, wanted = (part.strip() for part in entry.partition("="))
        wanted, patterns = (
            wanted or name,
            [tables.column_name(p) for p in (wanted or name).split("+")],
        )
        columns = [
            c for c in free if any(fnmatch.fnmatchcase(c, p) or stems[c] == p for p in patterns)
        ]
        if columns:
            found[name] = {"columns": columns}
        elif "file" in table and pooling.is_kind(wanted):
            found[name.partition(":")[0]] = {"features": wanted}
        else:
            raise InputError(
                f"{table.name}: the modality {entry!r} matches no column, and is no kind of "
                f"features of a `file` column. Other columns: {', '.join(free[:20]) or 'none'}"
            )
    return found


def from_recordings(rows: Sequence[manifest.Row], origins: Origins, strict: bool) -> tuple:
    """For the modalities that are features: their values, their origins, and problems by row."""
    values, known, problems = {}, {}, dict[int, str]()
    for name, origin in origins.items():
        if "features" in origin:
            values[name], known[name], own = pooling.vectors(rows, origin, strict)
            problems |= own
    return values, known, problems


def from_table(table: tables.Table, origins: Origins, strict: bool) -> Collection:
    """A row lacks a modality if all its cells for it, or its `file`, are empty."""
    values, known, problems = dict[str, np.ndarray](), dict[str, dict](), dict[int, str]()
    present, noise, files = {}, {}, table.text("file")
    for name, origin in origins.items():
        if (columns := origin.get("columns")) and any(column in table for column in columns):
            known[name] = {"columns": list(columns)}
            if len(columns) == 1 and ("classes" in origin or not table.is_numeric(columns[0])):
                values[name] = table.labels(columns[0])
                present[name] = values[name] != ""
                continue
            values[name] = table.numbers(columns, gaps=True, dtype=np.float64)
            gaps = np.isnan(values[name])
            present[name] = ~gaps.all(axis=1)
            for i in np.flatnonzero(present[name] & gaps.any(axis=1)).tolist():
                column = table.headers[columns[gaps[i].argmax()]]
                problems[i] = f"`{column}` is empty; fill it, or empty all of `{name}` in this row"
    if any("features" in origin for origin in origins.values()) and (files != "").any():
        heard = np.flatnonzero(files != "")
        vectors, kinds, bad = from_recordings(manifest.rows(table.take(heard)), origins, strict)
        for name, own in vectors.items():
            values[name], present[name] = (
                np.zeros((len(table), own.shape[1]), own.dtype),
                files != "",
            )
            values[name][heard] = own
        known, problems = known | kinds, problems | {int(heard[i]): why for i, why in bad.items()}
    for name in values:
        if (column := tables.column_name(f"noise_{name}")) in table:
            text = np.strings.lower(table.text(column).astype(str))
            table.refuse(~np.isin(text, ("0", "1", "false", "true")), f"`{column}` must be 0 or 1")
            noise[name] = np.isin(text, ("1", "true"))
    if "file" not in table:
        files = np.array([table.where(i) for i in range(len(table))], object)
    group = table.text("speaker" if "speaker" in table else "session")
    facts = {"file": files, "label": table.labels("label"), "group": group, "split": table.splits()}
    taken = {column for own in known.values() for column in own.get("columns", ())}
    taken |= set(table.columns) if table.corpus else set()  # Its columns are not the user's.
    unused = [table.headers[c] for c in table.columns if c not in taken and c not in _SPELLINGS]
    unused = [name for name in unused if name and not name.lower().startswith(_UNUSED)]
    notes = [
        *table.notes,
        *[f"Not used from {table.name}: {', '.join(unused[:20])}."] * bool(unused),
    ]
    ordered = {name: values[name] for name in origins if name in values}
    return Collection(ordered, present, noise, facts, table.where, known, problems, notes)
