"""From what the user names (tables, corpora, folders, files, arrays) to manifest rows."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import audio, corpora, manifest, tables
from jaffect.data.manifest import Row
from jaffect.errors import InputError
from jaffect.storage import PathLike

Sources = PathLike | Sequence[PathLike]


def paths(sources: Sources) -> list[Path]:
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    return [Path(source).expanduser() for source in listed]


def _sound_files(folder: Path) -> list[Path]:
    """Sound files at any depth, without hidden ones such as macOS's `._` companions."""
    suffixes, found, seen = audio.SUFFIXES | audio.UNREADABLE_SUFFIXES, [], set()
    for parent, children, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        children[:] = [
            name
            for name in children
            if name[0] != "." and os.path.realpath(Path(parent, name)) not in seen
        ]
        files = [Path(parent, name) for name in names if name[0] != "."]
        found += [file for file in files if file.suffix.lower() in suffixes]
    if not found:
        raise InputError(f"{folder} holds no sound files")
    return sorted(found)


def _corpus(folder: Path, with_others: bool) -> list[Row]:
    files = _sound_files(folder)
    for name, reader in corpora.READERS.items():
        parsed = [reader(file.stem) for file in files]
        if 2 * sum(map(bool, parsed)) <= len(files):
            continue
        prefix, rows = f"{name}/" if with_others else "", []  # Both corpora have a speaker 03.
        for file, known in zip(files, parsed, strict=True):
            row = Row(file.relative_to(folder).as_posix(), file, str(folder))
            if known:
                rows.append(dataclasses.replace(row, speaker=prefix + known[0], label=known[1]))
            else:
                rows.append(dataclasses.replace(row, problem=f"not named as {name}'s files are"))
        return rows
    raise InputError(
        f"{folder} is not laid out like {' or '.join(corpora.READERS)}; "
        "give a table with the columns file, speaker and label"
    )


def labelled(sources: Sources) -> list[Row]:
    """The rows of manifests and known corpora, for training or evaluation."""
    rows, listed = [], paths(sources)
    for path in listed:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        rows += _corpus(path, len(listed) > 1) if path.is_dir() else manifest.read(path)
    return manifest.unify_spelling(rows)


def inputs(given: Any, sample_rate: float | None = None) -> list[Row]:
    """One row for each recording in `given`, in order.

    Args:
      given: a file, a folder, a manifest or an array; or a list of them.
      sample_rate: of the arrays, in Hz.
    """
    single = isinstance(given, str | os.PathLike) or hasattr(given, "__array__")
    if np.asarray(given if hasattr(given, "__array__") else 0).dtype.kind in "OUT":
        single = False  # An array or a pandas column of file names.
    rows = []
    for i, item in enumerate([given] if single else given):
        if not isinstance(item, str | os.PathLike):
            if sample_rate is None:
                raise InputError("arrays need their rate in Hz, as in sample_rate=16000")
            if np.ndim(item) == 0:
                raise InputError(f"{item!r} is not a file name or an array of samples")
            name = f"array {i}"
            rows.append(Row(name, audio.Samples(np.asarray(item), sample_rate), name))
        elif (path := Path(item).expanduser()).is_dir():
            rows += [Row(str(file), file, str(path)) for file in _sound_files(path)]
        elif path.suffix.lower() in tables.SUFFIXES and path.is_file():
            rows += manifest.read(path)
        else:
            rows.append(Row(os.fspath(item), path, os.fspath(item)))
    if not rows:
        raise InputError("no recordings were given")
    return rows


def check_output(output: PathLike, given: Any, suffixes: Sequence[str]) -> None:
    """Refuses, before any work, an output of the wrong kind or one that would replace an input."""
    path = Path(output)
    if path.suffix.lower() not in suffixes or (path.suffix and path.is_dir()):
        kinds = " or ".join(suffix or "no suffix, for a folder" for suffix in suffixes)
        raise InputError(f"the output {path} must be named with {kinds}")
    named = given if isinstance(given, list | tuple) else [given]
    files = [item for item in named if isinstance(item, str | os.PathLike)]
    if path.is_file() and any(file.exists() and file.samefile(path) for file in paths(files)):
        raise InputError(f"the output {path} is also an input; choose another name")
