"""Compares finished runs on the recordings that they all tested."""

import collections
import dataclasses
import html
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaffect import metrics, storage
from jaffect.data import emotions, outputs, sources, tables
from jaffect.errors import InputError
from jaffect.report import typeset
from jaffect.report.page import Table

FORMATS = {".txt": "text", ".csv": "csv", ".tex": "latex"}
_SCORES = {
    "unweighted_accuracy": "Unweighted",
    "weighted_accuracy": "Weighted",
    "unweighted_difference": "Unweighted difference",
    "weighted_difference": "Weighted difference",
}
_ENDS = ("", "_low", "_high")
_READ = ("metrics.json", "predictions.csv")


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Runs side by side. It prints as a table.

    Attributes:
      table: a row for each `run`, with its `protocol`, its two accuracies and their differences
        from the first run's. Each is a share, with its 95% interval in `_low` and `_high`.
      notes: what was compared, in words.
    """

    table: pd.DataFrame
    notes: list[str]

    def __str__(self) -> str:
        return self.render()

    def _repr_html_(self) -> str:
        header, rows = self._cells()
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        return pd.DataFrame(rows, columns=header).to_html(index=False) + notes

    def _cells(self) -> Table:
        def cell(row: dict, score: str) -> str:
            style = "+.1f" if score.endswith("difference") else ".1f"
            value, low, high = (100 * row[score + end] for end in _ENDS)
            interval = "" if np.isnan(low) else f" ({low:{style}} to {high:{style}})"
            return "" if np.isnan(value) else f"{value:{style}}{interval}"

        rows = self.table.to_dict("records")
        cells = [[row["run"], *(cell(row, score) for score in _SCORES)] for row in rows]
        return Table(["Run", *_SCORES.values()], cells)

    def render(self, format: str = "text") -> str:
        """The table as `text`, `csv` or `latex`."""
        if format not in FORMATS.values():
            raise InputError(f"the format is one of {', '.join(FORMATS.values())}, not {format!r}")
        if format != "csv":
            return (typeset.text if format == "text" else typeset.latex)(self._cells(), self.notes)
        with tempfile.TemporaryDirectory() as folder:
            tables.write(path := Path(folder, "table.csv"), self.table.round(6))
            return path.read_text(encoding="utf-8")

    def save(self, output: storage.PathLike, format: str | None = None) -> None:
        """Writes the table, by default in the format that `.txt`, `.csv` or `.tex` implies."""
        path = Path(output).expanduser()
        if not format:
            outputs.checked(path, [], list(FORMATS))
        if path.name in _READ and (path.parent / "config.json").exists():
            raise InputError(f"the output {path} is part of a run; choose another name")
        storage.write_text(path, self.render(format or FORMATS[path.suffix.lower()]))


class _Run(NamedTuple):
    name: str
    protocol: str
    classes: list[str]
    rows: dict[tuple, dict[str, str]]  # By recording.


def _read(folder: Path) -> _Run:
    if not all((folder / name).is_file() for name in _READ):
        raise InputError(
            f"{folder} is not the work directory of a finished `train` or `evaluate`: "
            f"it needs {' and '.join(_READ)}"
        )
    rows, repeats = {}, collections.Counter[tuple]()
    try:
        found = storage.read_json(folder / "metrics.json")
        table = tables.read(folder / "predictions.csv", {"file": ()})
        texts = table.cells.astype(str)
        for number, cells in zip(texts.index, texts.to_dict("records"), strict=True):
            if not cells["label"] or not cells["predicted"]:
                raise ValueError(f"row {number} has no label or no prediction")
            key = (cells["file"], cells.get("start", ""), cells.get("end", ""), cells["speaker"])
            repeats[key] += 1
            rows[*key, repeats[key]] = cells
        return _Run(str(folder), str(found["protocol"]), list(found["labels"]), rows)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} is damaged, or is not a classifier's run ({error!r})"
        ) from error


def _check_pair(first: _Run, other: _Run) -> None:
    if unpaired := sorted(first.rows.keys() ^ other.rows.keys()):
        raise InputError(
            f"{first.name} and {other.name} tested different recordings ({len(first.rows)} and "
            f"{len(other.rows)}; only one has {unpaired[0][0]}), so they cannot be paired. "
            "Train or evaluate both with the same --data"
        )
    for key, cells in first.rows.items():
        if emotions.usual(cells["label"]) != emotions.usual(theirs := other.rows[key]["label"]):
            raise InputError(
                f"{cells['file']} is {cells['label']} in {first.name} and {theirs} in "
                f"{other.name}; runs can be compared only on the same labels"
            )


def _caveats(runs: list[_Run]) -> list[str]:
    protocols = [run.protocol for run in runs]
    folds = {tuple(run.rows[key].get("fold") for key in runs[0].rows) for run in runs}
    if len(set(protocols)) > 1:
        listed = "; ".join(f"{run.name}: {run.protocol}" for run in runs)
        notes = [f"The protocols differ. {listed}."]
    else:
        notes = [f"Protocol: {protocols[0]}." + " The runs' folds differ." * (len(folds) > 1)]
    if len({len(run.classes) for run in runs}) > 1:
        notes.append("The runs chose among different numbers of classes.")
    return notes


def compare(runs: sources.Sources) -> Comparison:
    """Sets runs beside the first, with paired intervals that resample speakers.

    Args:
      runs: two or more work directories of `train` or `evaluate`, on the same recordings.
    """
    found = [_read(folder) for folder in sources.paths(runs)]
    if len(found) < 2:
        raise InputError("`compare` needs two or more work directories")
    for other in found[1:]:
        _check_pair(found[0], other)
    keys, rows = list(found[0].rows), list(found[0].rows.values())
    unit = next((u for u in ("speaker", "session") if all(row.get(u) for row in rows)), "row")
    groups = np.array([row.get(unit, str(i)) for i, row in enumerate(rows)])

    # Each run's answers in the first run's spelling. One that is no row's label is just wrong.
    classes, labels = np.unique([row["label"] for row in rows], return_inverse=True)
    predicted = []
    for run in found:
        index = {run.rows[key]["label"]: label for key, label in zip(keys, labels, strict=True)}
        predicted.append([index.get(run.rows[key]["predicted"], len(classes)) for key in keys])
    scores = metrics.paired(labels, np.array(predicted), groups)
    scores[0, 2:] = np.nan

    columns = [score + end for score in _SCORES for end in _ENDS]
    table = pd.DataFrame(scores.reshape(len(found), -1), columns=columns)
    table.insert(0, "run", [run.name for run in found])
    count = len(set(groups))
    intervals = (
        f"95% intervals resample {count} {unit}s, the same for every run"
        if count > 1
        else f"With one {unit} there is no interval"
    )
    about = (
        f"Accuracy in percent on {len(rows)} recordings; differences are from {found[0].name}. "
        f"{intervals}."
    )
    table = table.assign(protocol=[run.protocol for run in found])
    return Comparison(table, [about, *_caveats(found)])
