"""Reads paired modalities from `.npz` files, from arrays, from tables and from recordings."""

import bisect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import archives, manifest, paired_tables, sources
from jaffect.data.modalities import Collection, as_text
from jaffect.data.paired_tables import Origins
from jaffect.errors import InputError

_FACTS = {
    "file": ("file", "files", "filename", "filenames", "id", "ids"),
    "label": ("label", "labels", "emotion"),
    "group": ("group", "groups", "speaker", "speakers", "subject", "subjects"),
    "split": ("split", "splits", "partition"),
}


def _mask(source: str, name: str, array: np.ndarray) -> np.ndarray:
    if array.size != len(array) or not np.isin(array, (0, 1)).all():
        raise InputError(f"{source}: `{name}` must hold one true or false for each row")
    return array.ravel().astype(bool)


def from_arrays(source: str, given: Mapping[str, Any], wanted: Sequence[str]) -> Collection:
    """One array for each modality: those `wanted`, or else all that have no other meaning."""
    arrays = {name: np.asarray(array) for name, array in given.items()}
    roles = {
        name: role
        for role, names in _FACTS.items()
        for name, array in arrays.items()
        if name.lower() in names and name not in wanted and array.ndim and array[:1].size < 2
    }
    roles |= {name: name for name in arrays if name in _FACTS and name not in wanted}
    masks = {f"{kind}_{name}" for name in arrays for kind in ("present", "noise")} & set(arrays)
    names = [n for n in wanted or arrays if n in arrays and n not in roles and n not in masks]
    if not names:
        raise InputError(f"{source} has none of {', '.join(wanted) or 'a modality'}'s arrays")
    if stray := [name for name in names if name.startswith("present_")]:
        raise InputError(f"{source}: `{stray[0]}` has no array `{stray[0][8:]}` beside it")
    used = {n: array for n, array in arrays.items() if n in names or n in roles or n in masks}
    if single := [name for name, array in used.items() if not array.ndim]:
        raise InputError(f"{source}: `{single[0]}` is one value; name the modalities to use")
    if len({len(array) for array in used.values()}) > 1:
        lengths = ", ".join(f"`{name}` has {len(array)}" for name, array in used.items())
        raise InputError(f"{source}: every array needs the same number of rows, but {lengths}")
    if not (rows := len(arrays[names[0]])):
        raise InputError(f"{source}: `{names[0]}` has no rows")
    facts = {role: np.full(rows, "", object) for role in _FACTS}
    facts["file"] = np.array([f"{source}[{i}]" for i in range(rows)], object)
    for name, role in roles.items():
        if arrays[name].size != rows or list(roles.values()).count(role) > 1:
            raise InputError(f"{source}: `{name}` must be the only {role}, with one value a row")
        facts[role] = as_text(arrays[name].ravel())
    found = {name: _mask(source, name, arrays[name]) for name in masks}
    unused = [name for name in arrays if name not in used]
    return Collection(
        {name: arrays[name] for name in names},
        {name: found.get(f"present_{name}", np.ones(rows, bool)) for name in names},
        {name: found[f"noise_{name}"] for name in names if f"noise_{name}" in found},
        facts,
        lambda i: f"{source}, index {i}",
        notes=[f"Not used from {source}: {', '.join(unused)}."] * bool(unused),
    )


def _from_sound(given: Any, origins: Origins, sample_rate: float | None) -> Collection:
    if not any("features" in origin for origin in origins.values()):
        raise InputError(f"this model takes an .npz or a table with {', '.join(origins)}")
    rows = sources.inputs(given, sample_rate)
    values, known, problems = paired_tables.from_recordings(rows, origins, strict=False)
    facts = {role: np.full(len(rows), "", object) for role in _FACTS}
    facts["file"] = np.array([row.file for row in rows], object)
    present = {name: np.ones(len(rows), bool) for name in values}
    return Collection(values, present, {}, facts, lambda i: rows[i].where, known, problems)


def _joined(parts: Sequence[Collection]) -> Collection:
    """The rows of several sources. A modality that one of them lacks is missing in its rows."""
    if len(parts) == 1:
        return parts[0]
    starts = np.cumsum([0, *map(len, parts)]).tolist()
    values, present, noise = {}, {}, {}
    for name, example in {n: x for part in parts for n, x in part.values.items()}.items():
        own = [
            p.values.get(name, np.zeros_like(example, shape=(len(p), *example.shape[1:])))
            for p in parts
        ]
        if len({(x.shape[1:], x.dtype.kind in "iu", x.dtype.kind in "OU") for x in own}) > 1:
            found = ", ".join(f"{x.dtype}{list(x.shape[1:])}" for x in own)
            raise InputError(f"the sources disagree on what a row of `{name}` is: {found}")
        values[name] = np.concatenate(own)
        present[name] = np.concatenate([p.present.get(name, np.zeros(len(p), bool)) for p in parts])
        if all(name in part.noise for part in parts):
            noise[name] = np.concatenate([part.noise[name] for part in parts])

    def where(i: int) -> str:
        k = bisect.bisect_right(starts, i) - 1
        return parts[k].where(i - starts[k])

    return Collection(
        values,
        present,
        noise,
        {role: np.concatenate([part.facts[role] for part in parts]) for role in _FACTS},
        where,
        {name: origin for part in parts for name, origin in part.origins.items()},
        {
            at + i: why
            for at, p in zip(starts, parts, strict=False)
            for i, why in p.problems.items()
        },
        [note for part in parts for note in part.notes],
    )


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def for_training(paths: Sequence[Path], entries: Sequence[str]) -> Collection:
    """The modalities that `entries` name, or all that the sources hold."""
    parts, origins = [], None
    for path in paths:
        if _is_archive(path):
            arrays = archives.read(path, need=entries if len(paths) == 1 else ())
            parts.append(from_arrays(path.name, arrays, entries))
        else:
            table = paired_tables.read(path)
            origins = origins or paired_tables.origins_in(table, entries)
            parts.append(paired_tables.from_table(table, origins, strict=True))
    whole = _joined(parts)
    codes, names = pd.factorize(whole.facts["group"])  # Or `Anna` could test what `anna` taught.
    whole.facts["group"] = manifest.unify(names)[codes]
    return whole


def for_model(given: Any, origins: Origins, sample_rate: float | None = None) -> Collection:
    """A trained model's modalities, from what `embed` was given."""
    parts, sounds = list[Collection](), list[Any]()
    for item in [*(given if isinstance(given, list | tuple) else [given]), None]:
        is_sound = isinstance(item, np.ndarray)
        path = None if is_sound or isinstance(item, Mapping | None) else sources.paths(item)[0]
        is_corpus = path is not None and path.is_dir() and bool(sources.corpus_name(path))
        if is_sound or (path and not (_is_archive(path) or sources.is_table(path) or is_corpus)):
            sounds.append(item)
            continue
        if sounds:
            parts, sounds = [*parts, _from_sound(sounds, origins, sample_rate)], []
        if isinstance(item, Mapping):
            parts.append(from_arrays("arrays", item, list(origins)))
        elif path and _is_archive(path):
            parts.append(from_arrays(path.name, archives.read(path), list(origins)))
        elif path:
            parts.append(paired_tables.from_table(paired_tables.read(path), origins, False))
            if not parts[-1].values:
                raise InputError(f"{path} has nothing of the modalities {', '.join(origins)}")
    if not parts:
        raise InputError("no data was given")
    return _joined(parts)
