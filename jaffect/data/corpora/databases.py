"""Folders that bring their own tables, such as databases in audEERING's audformat."""

import pandas as pd
import yaml

from jaffect.data import manifest, tables
from jaffect.data.corpora import Tree, corpus, ratings
from jaffect.errors import InputError

_HEADER = r"^/[^/]*/db\.yaml$"
_TFDS = r"^/[^/]*/tfds_manifest\.csv$"
_KEYS = ["file", "start", "end"]
_USED = [*manifest.SPELLINGS, *ratings.ATTRIBUTES, "text"]


def _splits(tree: Tree) -> dict[str, str]:
    """The tables that list files, each with its part of the split."""
    path = tree.one(_HEADER, "db.yaml")
    try:
        header = yaml.safe_load(tables.read_text(path))
        parts = {name: one["type"] for name, one in (header.get("splits") or {}).items()}
        found = {name: parts.get(one.get("split_id"), "") for name, one in header["tables"].items()}
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not an audformat header that lists tables: {error}") from error
    return {str(name): "" if part == "other" else part for name, part in found.items()}


def _table(tree: Tree, name: str, split: str) -> pd.DataFrame:
    file = next(filter(tree.files.__contains__, [f"db.{name}.parquet", f"db.{name}.csv"]), None)
    if file is None:
        raise InputError(f"{tree.folder} lacks db.{name}.parquet or .csv; pickles are not read")
    table = tables.read(tree.folder / file, manifest.SPELLINGS | {"text": ("transcription",)})
    frame = pd.DataFrame({column: table.text(column) for column in _USED if column in table})
    frame = frame.assign(start=table.seconds("start"), end=table.seconds("end"))
    return (frame.assign(split=split) if split else frame).fillna({"start": 0}).replace("", None)


@corpus("audformat", _HEADER, subsets=None)
def database(tree: Tree) -> pd.DataFrame:
    """Joins the tables by file and times. What is said of a whole file holds for its segments."""
    parts = {name: _table(tree, name, split) for name, split in _splits(tree).items()}
    if tree.subset:  # The tables that its name begins, and what the others add to their rows.
        chosen = [name for name in parts if name.lower().startswith(tree.subset)]
        if not chosen:
            raise InputError(f"{tree.folder} has no table {tree.subset}; it has {', '.join(parts)}")
        taken = {column for name in chosen for column in parts[name]} - set(_KEYS) | {"split"}
        for name in parts.keys() - chosen:
            parts[name] = parts[name].drop(columns=list(taken), errors="ignore")
    groups = pd.concat(parts.values()).groupby(_KEYS, dropna=False, sort=False)
    for column, counts in groups.nunique().items():
        if (counts > 1).any():
            names = ", ".join(name for name, part in parts.items() if column in part)
            raise InputError(
                f"{tree.folder}: the tables {names} give {counts.idxmax()[0]} more than one "
                f"{column}; choose by the start of their name, as in {tree.folder}:NAME"
            )
    frame = groups.first().reset_index()
    whole = (frame["start"] == 0) & frame["end"].isna()
    of_files = frame[whole].set_index("file").drop(columns=["start", "end"])
    frame = frame[~whole | ~frame["file"].isin(frame["file"][~whole])].reset_index(drop=True)
    frame = frame.fillna(of_files.reindex(frame["file"]).reset_index(drop=True))
    if tree.subset:
        frame = frame[frame["file"].isin(pd.concat(parts[name]["file"] for name in chosen))]
    return frame


@corpus("TensorFlow Datasets", _TFDS)
def tensorflow_datasets(tree: Tree) -> tables.Table:
    """The speech corpora that `jaffect.data.tfds` has written out."""
    return tables.read(tree.one(_TFDS, "its manifest"), manifest.SPELLINGS)
