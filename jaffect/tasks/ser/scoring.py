"""From class scores to the prediction table, the metrics and their summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect import metrics
from jaffect.data import splits
from jaffect.data.manifest import Row


def has_times(rows: Sequence[Row]) -> bool:
    return any(row.start is not None or row.end is not None for row in rows)


def score_columns(scores: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    """`predicted` and `score_<label>` from `[rows, classes]`; both are empty where it is NaN."""
    table = pd.DataFrame(scores.round(6), columns=[f"score_{label}" for label in labels])
    predicted = pd.Series([labels[i] for i in scores.argmax(axis=1)])
    table.insert(0, "predicted", predicted.where(np.isfinite(scores).all(axis=1)))
    return table


def predictions(
    rows: Sequence[Row], folds: np.ndarray, scores: np.ndarray, labels: Sequence[str]
) -> pd.DataFrame:
    """The table for `predictions.csv`."""
    columns = ["file", *(["start", "end"] if has_times(rows) else []), "speaker"]
    if splits.grouping(rows)[0] == "session":
        columns.append("session")
    table = pd.DataFrame({name: [getattr(row, name) for row in rows] for name in columns})
    table = table.assign(fold=folds, label=[row.label for row in rows])
    return table.join(score_columns(scores, labels))


def percent(value: float | None, interval: Sequence[float] | None = None) -> str:
    text = "none" if value is None else f"{100 * value:.1f}%"
    return text + (f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else "")


def measure(
    truth: np.ndarray,
    scores: np.ndarray,
    groups: np.ndarray,
    labels: Sequence[str],
    *,
    unit: str,
    protocol: str,
    notes: Sequence[str],
) -> dict[str, Any]:
    """The contents of `metrics.json`, for held-out rows."""
    test = metrics.summarise(truth, scores.argmax(axis=1), groups, labels)
    count = len(test["per_group"])
    if unit == "row":
        test["per_group"] = {}
    summary = [
        f"{name.capitalize()} accuracy: "
        + percent(test[f"{name}_accuracy"], test[f"{name}_accuracy_interval"])
        for name in ("unweighted", "weighted")
    ]
    intervals = (
        f"95% intervals resample {count} {unit}s" if count > 1 else f"one {unit}: no interval"
    )
    summary.append(f"Protocol: {protocol}. {len(truth)} held-out recordings; {intervals}.")
    return {
        "summary": [*summary, *notes],
        "protocol": protocol,
        "unit": unit,
        "labels": list(labels),
        "test": test,
    }
