"""From scores to the prediction table, the metrics and their summary."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import tables
from jaffect.data.face_sets import PLACE, Coded, Faces
from jaffect.metrics import detection
from jaffect.tasks.au.subjects import CENTRED, SINGLE

MOST_DOMAINS = 12
TITLES = {CENTRED: "With the subject's mean", SINGLE: "From a single photo"}


def names(units: Sequence[int]) -> list[str]:
    return [f"AU{unit}" for unit in units]


def fingerprint(data: Coded) -> str:
    """Changes when any crop, label or grouping does, but not when the corpus moves."""
    facts = [
        data.units,
        *(data.faces.text(n).tolist() for n in ("subject", "domain", "split", "fold")),
    ]
    content = data.faces.digests().tobytes() + data.labels.tobytes() + json.dumps(facts).encode()
    return hashlib.sha256(content).hexdigest()[:24]


def _combinations(present: np.ndarray, units: Sequence[str]) -> np.ndarray:
    """[rows] such as `AU6+AU12`, or `neutral`."""
    distinct, index = np.unique(present, axis=0, return_inverse=True)
    written = ["+".join(np.compress(row, units)) or "neutral" for row in distinct]
    return np.array(written, object)[index.ravel()]


def places(faces: Faces) -> pd.DataFrame:
    """Which face each row is. What does not apply is empty."""
    table = faces.table[["file", "frame", "subject", *PLACE, "status"]].copy()
    table["frame"] = table["frame"].astype("Int64").where(table["frame"] >= 0)
    for column in PLACE:
        table[column] = table[column].astype("Int64").where(faces.found)
    return table


def score_columns(scores: np.ndarray, centred: np.ndarray, units: Sequence[str]) -> pd.DataFrame:
    """`normalised_by`, `predicted` and `score_<unit>`; all are empty where the scores are NaN."""
    words = {
        "normalised_by": np.where(centred, CENTRED, SINGLE),
        "predicted": _combinations(scores > 0.5, units),
    }
    table = pd.DataFrame(words).where(pd.Series(~np.isnan(scores[:, 0])), axis=0)
    return table.join(pd.DataFrame(scores, columns=[f"score_{unit}" for unit in units]))


@dataclasses.dataclass(frozen=True, eq=False)
class Tested:
    """Held-out rows of `faces`, and what the networks said of them.

    Attributes:
      rows: indices into `faces`. The arrays below have a row for each.
      labels: [rows, units].
      answers: by kind of network, likewise.
      centred: whether the row's subject had a mean.
    """

    faces: Faces
    units: list[str]
    rows: np.ndarray
    folds: np.ndarray
    groups: np.ndarray
    labels: np.ndarray
    answers: dict[str, np.ndarray]
    centred: np.ndarray

    @property
    def kinds(self) -> list[str]:
        """The better informed first."""
        return [CENTRED, SINGLE] if self.centred.any() else [SINGLE]

    @property
    def scores(self) -> np.ndarray:
        """What `predict` would say."""
        return self.answers[self.kinds[0]]

    def measured(self, chosen: np.ndarray | slice = slice(None)) -> dict[str, Any]:
        """By kind of network."""
        labels, groups = self.labels[chosen], self.groups[chosen]
        return {
            kind: detection.summarise(labels, self.answers[kind][chosen], groups, self.units)
            for kind in self.kinds
        }

    def write(self, path: Path) -> None:
        table = places(self.faces).iloc[self.rows].reset_index(drop=True)
        if any(domains := self.faces.text("domain")[self.rows]):
            table["domain"] = domains
        table = table.assign(fold=self.folds, label=_combinations(self.labels > 0, self.units))
        truth = pd.DataFrame(self.labels, columns=self.units, dtype="Int8").where(self.labels >= 0)
        parts = [table, score_columns(self.scores, self.centred, self.units), truth]
        if self.centred.any():
            parts.append(
                pd.DataFrame(self.answers[SINGLE], columns=self.units).add_prefix("single_")
            )
        tables.write(path, pd.concat(parts, axis=1))


def figure(scores: dict[str, Any], measure: str) -> str:
    value, ends = scores[measure], scores[f"{measure}_interval"]
    return (
        "none"
        if value is None
        else f"{value:.3f}" + (" ({:.3f} to {:.3f})".format(*ends) if ends else "")
    )


def _notes(tested: Tested, each: dict[str, Any]) -> list[str]:
    notes, table = [], tested.faces.table.iloc[tested.rows]
    if len(missed := table[table["status"] != "ok"]):
        counts = missed["status"].str.partition(":")[0].value_counts()
        reasons = ", ".join(f"{why}: {count}" for why, count in counts.items())
        notes.append(
            f"{len(missed)} rows have no score ({reasons}). They count as showing no unit, and in "
            "2AFC as guesses; predictions.csv lists them."
        )
    if tested.centred.any() and (alone := len(table) - len(missed) - tested.centred.sum()):
        notes.append(f"{alone} faces have no subject mean, and are always scored as single photos.")
    if constant := [unit for unit, own in each.items() if own["2afc"] is None]:
        notes.append(f"Not in the means, as never present or never absent: {', '.join(constant)}.")
    return notes


def measure(tested: Tested, unit: str, protocol: str, notes: Sequence[str]) -> dict[str, Any]:
    """The contents of `metrics.json`. Its `test` scores are those of the first kind."""
    found, count = tested.measured(), len(set(tested.groups))
    summary = [
        f"{TITLES[kind]}: mean 2AFC {figure(own, '2afc')}, F1 {figure(own, 'f1')}, "
        f"accuracy {figure(own, 'accuracy')}"
        for kind, own in found.items()
    ]
    intervals = (
        f"95% intervals resample {count} {unit}s" if count > 1 else f"one {unit}: no interval"
    )
    summary.append(
        f"Protocol: {protocol}. {len(tested.rows)} held-out faces, {len(tested.units)} unit(s); "
        f"{intervals}."
    )
    domains = tested.faces.text("domain")[tested.rows]
    listed = list(dict.fromkeys(domains))
    return {
        "summary": [*summary, *_notes(tested, found[SINGLE]["per_unit"]), *dict.fromkeys(notes)],
        "protocol": protocol,
        "unit": unit,
        "labels": tested.units,
        "test": found[tested.kinds[0]],
        **found,
        "per_domain": {
            name: tested.measured(domains == name)
            for name in listed
            if 1 < len(listed) <= MOST_DOMAINS
        },
    }
