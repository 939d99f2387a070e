"""From what the user names (tables, corpora, folders, files, arrays) to manifest rows."""

import dataclasses
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from jaffect.data import audio, corpora, covarep, manifest, tables, tfds
from jaffect.data.manifest import Row
from jaffect.errors import InputError
from jaffect.storage import PathLike

Sources: TypeAlias = PathLike | pd.DataFrame | Sequence[PathLike | pd.DataFrame]


class _Frame(type(Path())):  # type: ignore[misc]
    """Stands for a DataFrame among paths."""

    frame: pd.DataFrame

    def exists(self, **_: Any) -> bool:
        return hasattr(self, "frame")


class _Subset(type(Path())):  # type: ignore[misc]
    """A corpus's folder, of which the user asked for a part."""

    subset: str


def _path(source: PathLike | pd.DataFrame) -> Path:
    if isinstance(source, _Frame | _Subset):
        return source
    if isinstance(source, pd.DataFrame):
        (stand_in := _Frame("DataFrame")).frame = source
        return stand_in
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a source is a path or a DataFrame, not a {type(source).__name__}")
    if isinstance(source, str) and source.startswith(tfds.PREFIX):
        return tfds.folder(source)
    before, _, after = os.fspath(source).rpartition(":")
    path, folder = Path(source).expanduser(), Path(before).expanduser()
    if before and re.fullmatch(r"[\w.-]+", after) and folder.is_dir() and not path.exists():
        (part := _Subset(folder)).subset = after.lower()
        return part
    return path


def paths(sources: Sources) -> list[Path]:
    """A path for each source. Pass it on as it is: it may carry a DataFrame or a subset's name."""
    many = isinstance(sources, Iterable) and not isinstance(sources, str | pd.DataFrame)
    listed: Any = sources if many else [sources]
    if not (found := [_path(source) for source in listed]):
        raise InputError("no data was given")
    return found


def is_table(path: Path) -> bool:
    return hasattr(path, "frame") or (tables.is_table(path) and not covarep.is_features(path))


def corpus_name(path: Path) -> str:
    """The known corpus that a folder holds; else empty."""
    return next((one.name for one in corpora.recognise(corpora.Tree(path))), "")


def table(
    source: PathLike | pd.DataFrame, spellings: tables.Spellings, need: Sequence[str] | None = None
) -> tables.Table:
    """The rows of a table file, a DataFrame or a known corpus.

    Args:
      source: one of them.
      spellings: other names for the columns that matter.
      need: the columns that must be there; by default, the first of `spellings`.
    """
    if isinstance(path := _path(source), _Frame):
        return tables.from_frame(path.frame, spellings, need)
    if path.is_dir():
        return corpora.read(corpora.Tree(path, getattr(path, "subset", "")), spellings, need)
    return tables.read(path, spellings, need)


def _sound_files(folder: Path) -> list[Path]:
    suffixes = audio.SUFFIXES | audio.UNREADABLE_SUFFIXES
    files = [folder / file for file in corpora.Tree(folder).files]
    found = [file for file in files if file.suffix.lower() in suffixes]
    if not (found := found or list(filter(covarep.is_features, files))):
        raise InputError(f"{folder} holds no sound files")
    return sorted(found)


def labelled(sources: Sources, notes: list[str] | None = None) -> list[Row]:
    """The rows of manifests and known corpora. What the corpora have to say is added to `notes`."""
    rows, listed = [], paths(sources)
    for path in listed:
        own = table(path, manifest.SPELLINGS)
        found = manifest.rows(own)
        if own.corpus and len(listed) > 1:  # EmoDB and RAVDESS both have a speaker 03.
            found = [
                dataclasses.replace(
                    row,
                    speaker=row.speaker and f"{own.corpus}/{row.speaker}",
                    session=row.session and f"{own.corpus}/{row.session}",
                )
                for row in found
            ]
        rows += found
        if notes is not None:
            notes += own.notes
    return manifest.unify_spelling(rows)


def inputs(given: Any, sample_rate: float | None = None) -> list[Row]:
    """One row for each recording in `given`, in order.

    Args:
      given: a file, a folder, a manifest or an array; or a list of them.
      sample_rate: of the arrays, in Hz.
    """
    single = isinstance(given, str | os.PathLike) or hasattr(given, "__array__")
    if hasattr(given, "__array__") and not isinstance(given, pd.DataFrame):
        single = np.asarray(given).dtype.kind not in "OUT"  # Else it lists file names.
    rows = []
    for i, item in enumerate([given] if single else given):
        if not isinstance(item, str | os.PathLike | pd.DataFrame):
            if sample_rate is None:
                raise InputError("arrays need their rate in Hz, as in sample_rate=16000")
            if np.ndim(item) == 0:
                raise InputError(f"{item!r} is not a file name or an array of samples")
            name = f"array {i}"
            rows.append(Row(name, audio.Samples(np.asarray(item), sample_rate), name))
        elif is_table(path := _path(item)) or hasattr(path, "subset"):
            rows += manifest.rows(table(path, manifest.SPELLINGS))
        elif path.is_dir():
            rows += [Row(str(file), file, str(path)) for file in _sound_files(path)]
        else:
            rows.append(Row(os.fspath(item), path, os.fspath(item)))
    if not rows:
        raise InputError("no recordings were given")
    return rows
