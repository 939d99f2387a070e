"""The triangle of loss weights, and predictions against ratings."""

from collections.abc import Mapping, Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaffect.report import plots
from jaffect.report.page import Picture


def _triangle(axes: Axes, points: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> None:
    steps = np.unique(points)
    x, y = np.searchsorted(steps, points[:, :2].T)
    cells, trained = np.full((len(steps), len(steps)), np.nan), np.isfinite(scores)
    cells[y[trained], x[trained]] = scores[trained]
    whole = np.where(np.add.outer(steps, steps) < 1.001, 0, np.nan)
    axes.pcolormesh(steps, steps, whole, cmap=matplotlib.colors.ListedColormap(["#e2e2e2"]))
    axes.figure.colorbar(axes.pcolormesh(steps, steps, cells), shrink=0.85)
    axes.plot(*points[scores.argmax(), :2], "*", color="white", markersize=13, mec="black")
    axes.set(xlabel=f"\N{GREEK SMALL LETTER ALPHA} ({names[0]})")
    axes.set(ylabel=f"\N{GREEK SMALL LETTER BETA} ({names[1]})")


def _line(axes: Axes, points: np.ndarray, scores: np.ndarray, names: Sequence[str]) -> None:
    order = np.argsort(points[:, 0])
    axes.plot(points[order, 0], np.where(np.isfinite(scores), scores, np.nan)[order], marker=".")
    axes.plot(points[scores.argmax(), 0], scores.max(), "*", color="black", markersize=13)
    axes.set(xlabel=f"weight of {names[0]}", xlim=(-0.05, 1.05))


def grids(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], names: Sequence[str]) -> Picture:
    """A row for each (loss weights, scores), which are both `[points, attributes]`."""
    draw = _triangle if len(names) == 3 else _line
    with plots.canvas(3.7 * len(names), 3.0 * len(panels)) as figure:
        rows = figure.subplots(len(panels), len(names), squeeze=False)
        for row, (title, (points, scores)) in zip(rows, panels.items(), strict=True):
            for axes, name, own in zip(row, names, scores.T, strict=True):
                draw(axes, points, own, names)
                axes.set_title(f"{title}: {name}")
        return plots.picture(figure, "Validation concordance over the loss weights")


def against_ratings(table: pd.DataFrame, names: Sequence[str]) -> Picture:
    with plots.canvas(3.7 * len(names), 3.7) as figure:
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            both = table[[name, f"predicted_{name}"]].to_numpy()
            ends = [np.nanmin(both), np.nanmax(both)]
            axes.scatter(*both.T, 10, alpha=float(np.clip(300 / len(both), 0.05, 0.7)), lw=0)
            axes.plot(ends, ends, color="grey", linewidth=0.8)
            axes.set(title=name, xlabel="rating", ylabel="prediction")
        return plots.picture(figure, "Predictions against ratings")
