"""Tables with a feature vector in each row: CSV, openSMILE's CSV and ARFF, and NumPy's files."""

import dataclasses
import re
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from jaffect.data import archives, arff, audio, manifest, sources, tables
from jaffect.errors import InputError

ATTRIBUTES = ("arousal", "valence", "dominance")
SPELLINGS = {
    **manifest.SPELLINGS,
    "arousal": ("activation", "aro", "act", "emoact", "arousal_mean", "mean_arousal"),
    "valence": ("val", "emoval", "pleasure", "valence_mean", "mean_valence"),
    "dominance": ("dom", "emodom", "potency", "dominance_mean", "mean_dominance"),
    "speaker": (*manifest.SPELLINGS["speaker"], "spkrid"),
    **dict.fromkeys(("name", "status", "frametime", "frameindex", "scale_min", "scale_max"), ()),
}
_NAMED = {other for name, others in SPELLINGS.items() for other in (name, *others)}
SUFFIXES = (".arff", ".npz", ".npy")
_FEATURE_ARRAYS = ("features", "x", "embedding")
# Numbers that say who spoke or which row it is, or that were worked out from the ratings.
_NO_FEATURE = re.compile(
    r"unnamed_\d+|(.*_)?id|index|age|gender|sex|fold|take|.*(raters?|annotators?)"
    r"|.*(arousal|valence|dominance).*|(act|aro|val|dom)_(sd|std|var|norm|z)"
)


def of_array(features: np.ndarray, source: str, names: np.ndarray | None = None) -> pd.DataFrame:
    """Columns without names are `x0`, `x1` and so on."""
    if features.ndim != 2 or features.dtype.kind not in "fiub" or not features.size:
        raise InputError(
            f"{source} must be numbers of shape [rows, features], and is {features.dtype} of shape "
            f"{features.shape}"
        )
    if names is not None and names.shape != features.shape[1:]:
        raise InputError(f"{source} has {features.shape[1]} columns, and {names.size} names")
    frame = pd.DataFrame(features.astype(np.float32), columns=names)
    return frame.add_prefix("x") if names is None else frame


def _npz(path: Path) -> pd.DataFrame:
    arrays = {name.lower(): array for name, array in archives.read(path).items()}
    if not (key := next((name for name in _FEATURE_ARRAYS if name in arrays), None)):
        raise InputError(f"{path} has no array named `features`; it has {', '.join(arrays)}")
    frame = of_array(arrays.pop(key), f"{path}: `{key}`", arrays.pop("columns", None))
    if (scale := arrays.pop("scale", None)) is not None and scale.shape == (2,):
        arrays |= {
            "scale_min": scale[0].repeat(len(frame)),
            "scale_max": scale[1].repeat(len(frame)),
        }
    for name in _NAMED.intersection(arrays):
        if arrays[name].shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"{path}: `{name}` is {arrays[name].shape}, for {len(frame)} rows")
    cells = {name: array.reshape(-1) for name, array in arrays.items() if name in _NAMED}
    return pd.concat([pd.DataFrame(cells, frame.index), frame], axis=1)


def _named_by_opensmile(table: tables.Table) -> tables.Table:
    """Takes `name` for `file`. openSMILE quotes it, and calls a recording `unknown` by default."""
    names = np.array([name.strip("'") for name in table.text("name")], object)
    names[np.isin(names, ("unknown", "noname"))] = Path(table.name).stem if len(table) == 1 else ""
    cells = pd.concat([pd.Series(names, table.cells.index, name="file"), table.cells], axis=1)
    return dataclasses.replace(table, cells=cells, headers={"file": "name", **table.headers})


def read(path: Path) -> tables.Table:
    """A table, a DataFrame, a known corpus, or a file with one of `SUFFIXES`."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if suffix == ".npy":
        table = tables.from_frame(of_array(archives.read_array(path), str(path)), {}, (), path.name)
    elif suffix in SUFFIXES:
        frame = arff.read(path, _NAMED) if suffix == ".arff" else _npz(path)
        table = tables.from_frame(frame, SPELLINGS, (), path.name, path.parent)
    else:
        table = sources.table(path, SPELLINGS, need=())
    if np.any(np.diff(table.seconds("frametime")) > 0) and "start" not in table:
        raise InputError(
            f"{table.name} has a row for each frame; have openSMILE write its functionals "
            "(-csvoutput, not -lldcsvoutput)"
        )
    return _named_by_opensmile(table) if "name" in table and "file" not in table else table


def feature_columns(table: tables.Table) -> list[str]:
    """The numeric columns that are not ratings, times or identities."""
    others = [c for c in table.columns if c not in SPELLINGS and not _NO_FEATURE.fullmatch(c)]
    numeric = {c for c, dtype in table.cells.dtypes.items() if dtype.kind in "fiu"}
    return [c for c in others if c in numeric or table.is_numeric(c)]


def matching(table: tables.Table, wanted: list[str], whose: str) -> list[str]:
    """The table's names for the `wanted` features, in their order. Nameless ones go by place."""
    names, own = [tables.column_name(name) for name in wanted], feature_columns(table)
    if own == [f"x{i}" for i in range(len(names))] and set(own) != set(names):
        return own
    if missing := [name for name, key in zip(wanted, names, strict=True) if key not in table]:
        extra = [table.headers[name] for name in sorted(set(own) - set(names))]
        instead = f". It has {len(extra)} others: {', '.join(extra[:10])}" if extra else ""
        raise InputError(
            f"{table.name} lacks {len(missing)} of {whose} {len(names)} feature columns: "
            f"{', '.join(missing[:10])}{instead}"
        )
    return names


def _stem(name: str) -> str:
    path = PurePosixPath(name.replace("\\", "/"))
    return path.stem if path.suffix.lower() in audio.SUFFIXES else path.name


def joined(table: tables.Table, features: tables.Table) -> tables.Table:
    """The rows of `features` that belong to those of `table`, by file name and start."""
    files, timed = table.text("file"), "start" in table and "start" in features
    table.refuse(files == "", f"it has no `file` to find its features in {features.name} by")
    short = str if set(files) <= set(features.text("file")) else _stem

    def keys(own: tables.Table) -> list[tuple[str, float]]:
        starts = np.nan_to_num(own.seconds("start")).round(3) * timed
        return list(zip(map(short, own.text("file")), starts, strict=True))

    wanted, columns = keys(table), feature_columns(features)
    owners, first = dict(zip(wanted, files, strict=True)), dict[object, int]()
    clash = np.array([owners[key] for key in wanted], object) != files
    table.refuse(clash, f"another file has its name, which {features.name} cannot tell apart")
    again = [
        (first[key], i)
        for i, key in enumerate(keys(features))
        if first.setdefault(key, i) != i and key in owners
    ]
    if again:  # openSMILE appends to its files, so a second run repeats the rows.
        one, other = (features.take(rows).numbers(columns) for rows in np.array(again).T)
        for i, k in np.array(again)[(one != other).any(axis=1)]:
            raise InputError(
                f"{features.where(i)} and {features.where(k)} give {features.text('file')[k]} "
                "different features; name each recording once"
            )
    table.refuse(np.array([key not in first for key in wanted]), f"it is not in {features.name}")
    return features.take(np.array([first[key] for key in wanted]))
