"""Folds by subject. Each validates on a share of its other subjects (section 3.3.3)."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import splits
from jaffect.data.face_sets import Coded
from jaffect.data.manifest import Row
from jaffect.data.splits import Fold, Splits
from jaffect.errors import InputError

PROTOCOLS = ("auto", "subject", "kfold", "column", "given", "rows")


def groups(table: pd.DataFrame) -> np.ndarray:
    """Each row's subject; or, where it has none, a name of its own."""
    own = table["file"] + np.where(table["frame"] >= 0, " " + table["frame"].astype(str), "")
    return table["subject"].where(table["subject"] != "", own).to_numpy(str)


def with_validation(
    known: np.ndarray, test: np.ndarray, names: np.ndarray, config: Any, fold: int
) -> Fold:
    """Divides the `known` rows by their groups' `names`."""
    order = np.random.default_rng([config.seed, fold]).permutation(np.unique(names[known]))
    count = min(max(1, round(config.split.validation_share * len(order))), len(order) - 1)
    validation = known & np.isin(names, order[:count])
    return Fold(known & ~validation, validation, test)


def _by_column(table: pd.DataFrame, labelled: np.ndarray) -> Splits:
    column = table["fold"].to_numpy(str)
    names = np.unique(column[labelled])
    if len(names) < 2 or "" in names or (table["subject"][labelled] == "").any():
        raise InputError(
            "split.protocol=column needs a `subject` and one of several `fold`s in each row"
        )
    places = table[labelled].groupby("subject")["fold"].nunique()
    if shared := places.index[places > 1].tolist():
        raise InputError(f"the `fold` column puts subject {', '.join(shared[:8])} in several folds")
    tests = [labelled & (column == name) for name in names]
    folds = [Fold(labelled & ~test, test & False, test) for test in tests]
    return Splits(f"the data's own {len(folds)} folds by subject", "subject", groups(table), folds)


def _by_protocol(table: pd.DataFrame, labelled: np.ndarray, config: Any) -> Splits:
    split, protocol = config.split, config.split.protocol.replace("subject", "speaker")
    described = zip(
        table["file"], table["subject"], labelled, table["split"], table["frame"], strict=True
    )
    rows = [
        Row(file, file, str(i), subject, "coded" * bool(coded), "", part, max(frame, 0))
        for i, (file, subject, coded, part, frame) in enumerate(described)
    ]
    try:
        if problems := splits.problems(rows, protocol):
            first, why = next(iter(problems.items()))
            raise InputError(
                f"{len(problems)} rows cannot be used; first {rows[first].file}: {why}"
            )
        made = splits.make(rows, protocol, split.folds, split.most_groups_left_out, config.seed)
    except InputError as error:
        raise InputError(str(error).replace("speaker", "subject")) from None
    description, unit = (
        text.replace("speaker", "subject") for text in (made.description, made.unit)
    )
    return Splits(description, unit, made.groups, made.folds)


def make(data: Coded, config: Any) -> Splits:
    table, labelled = data.faces.table, data.labels.max(axis=1) >= 0
    if config.split.protocol == "column":
        made = _by_column(table, labelled)
    else:
        made = _by_protocol(table, labelled, config)
    if len(made.folds) == 1:  # The data's own split.
        return made
    folds = [
        with_validation(
            (fold.train | fold.validation) & labelled, fold.test, made.groups, config, i
        )
        for i, fold in enumerate(made.folds)
    ]
    return dataclasses.replace(made, folds=folds)
