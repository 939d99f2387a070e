"""Concordance of held-out predictions, with intervals that resample speakers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect import metrics
from jaffect.data.manifest import Row
from jaffect.metrics import regression

_SCORES = ("concordance", "correlation", "rmse")


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _interval(ends: np.ndarray) -> list[float] | None:
    return ends.tolist() if np.isfinite(ends).all() else None


def measure(
    predicted: np.ndarray,
    ratings: np.ndarray,
    groups: np.ndarray,
    attributes: Sequence[str],
    baselines: Sequence[int | None] = (None,),
) -> list[dict[str, Any]]:
    """Scores systems on the same resamples of the groups, so that hard speakers cancel.

    Args:
      predicted: [systems, rows, attributes].
      ratings: [rows, attributes], NaN for gaps.
      groups: [rows].
      attributes: their names.
      baselines: for each system, the one that its `difference` in concordance is from.

    Returns:
      For each system, the scores of each attribute.
    """
    against = [i if other is None else other for i, other in enumerate(baselines)]
    names, members = np.unique(groups, return_inverse=True)
    sums = np.zeros((len(names), len(predicted), len(attributes), 6))
    np.add.at(sums, members, regression.moments(predicted.swapaxes(0, 1), ratings[:, None]))

    def statistic(totals: np.ndarray) -> np.ndarray:
        agreement = regression.scores(totals)[..., 0]
        return np.stack([agreement, agreement - agreement[..., against, :]], axis=-1)

    whole, ends = sums.sum(axis=0), metrics.bootstrap(sums, statistic)
    values, differences = regression.scores(whole), statistic(whole)[..., 1]
    found: list[dict[str, Any]] = [{} for _ in predicted]
    for i, k in np.ndindex(values.shape[:2]):
        own: dict[str, Any] = dict(zip(_SCORES, map(_number, values[i, k]), strict=True))
        own |= {"interval": _interval(ends[:, i, k, 0]), "rows": int(whole[i, k, 0])}
        if baselines[i] is not None:
            own["difference"] = _number(float(differences[i, k]))
            own["difference_interval"] = _interval(ends[:, i, k, 1])
        found[i][attributes[k]] = own
    return found


def shown(value: float | None, interval: Sequence[float] | None, style: str = ".3f") -> str:
    ends = f" ({interval[0]:{style}} to {interval[1]:{style}})" if interval else ""
    return "no ratings" if value is None else f"{value:{style}}{ends}"


def summary(test: dict[str, Any], protocol: str, unit: str) -> list[str]:
    values = [f"{name} {shown(own['concordance'], None)}" for name, own in test.items()]
    ends = [
        f"{name} {own['interval'][0]:.3f} to {own['interval'][1]:.3f}"
        for name, own in test.items()
        if own["interval"]
    ]
    return [
        f"Concordance: {', '.join(values)}",
        f"95% intervals, resampling {unit}s: {', '.join(ends) or f'none with one {unit}'}.",
        f"Protocol: {protocol}. {max(own['rows'] for own in test.values())} rows were tested.",
    ]


def verdict(differences: dict[str, Any]) -> str:
    """Whether MTL beats STL, in a sentence."""
    parts = []
    for name, own in differences.items():
        low, high = own["difference_interval"] or (0, 0)
        word = "better" if low > 0 else "worse" if high < 0 else "no clear difference"
        parts.append(
            f"{name} {shown(own['difference'], own['difference_interval'], '+.3f')}, {word}"
        )
    return f"MTL less STL, each at its best on validation data: {'; '.join(parts)}."


def predicted_columns(predicted: np.ndarray, attributes: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame(predicted, columns=[f"predicted_{name}" for name in attributes])


def identities(rows: Sequence[Row]) -> pd.DataFrame:
    """`file`, and `start` and `end` if any row has them."""
    table = pd.DataFrame({"file": [row.file for row in rows]})
    if any(row.start is not None or row.end is not None for row in rows):
        table[["start", "end"]] = np.array([(row.start, row.end) for row in rows], float)
    return table


def predictions(
    rows: Sequence[Row],
    folds: np.ndarray,
    ratings: np.ndarray,
    predicted: np.ndarray,
    attributes: Sequence[str],
) -> pd.DataFrame:
    """The contents of `predictions.csv`."""
    table = identities(rows).assign(speaker=[row.speaker for row in rows], fold=folds)
    table[list(attributes)] = ratings
    return table.join(predicted_columns(predicted, attributes))
