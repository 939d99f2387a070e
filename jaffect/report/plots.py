"""Pictures for reports. Nothing here touches pyplot or the user's Matplotlib settings."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from sklearn.manifold import TSNE

from jaffect.report.page import Picture

_BLUE = "#2b6cb0"
_MARKERS = "os^DvP"
_CURVE_POINTS = 120


@contextlib.contextmanager
def canvas(width: float, height: float) -> Iterator[Figure]:
    """A figure, in inches, in which users' labels are never read as formulae."""
    style: Any = {"text.parse_math": False, "text.usetex": False, "axes.titlesize": 11}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The tables show such labels.
        yield Figure(figsize=(width, height), layout="constrained")


def picture(figure: Figure, description: str) -> Picture:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130)
    return Picture(description, buffer.getvalue())


def confusion(counts: np.ndarray, labels: Sequence[str]) -> Picture:
    """Counts, shaded by their share of each true class."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    side = min(12, 2.2 + 0.42 * max(6, len(labels)))
    with canvas(side + 0.4, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(labels)), labels, rotation=40, ha="right")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel="predicted", ylabel="true", title="Confusion matrix")
        for row, column in zip(*np.nonzero(counts), strict=True):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
        return picture(figure, "Confusion matrix")


def bars(shares: Mapping[str, float], names: str, measure: str) -> Picture:
    with canvas(5.5, 3.6) as figure:
        axes = figure.subplots()
        axes.bar(range(len(shares)), list(shares.values()), color=_BLUE)
        crowded = sum(len(name) + 1 for name in shares) > 50
        axes.set_xticks(range(len(shares)), list(shares), rotation=90 if crowded else 0)
        axes.set(xlabel=names, ylabel=measure, ylim=(0, 1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        return picture(figure, f"{measure} by {names}")


def curves(panels: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Picture:
    """A panel for each (steps, `[steps, members]`), with the last member drawn heavy."""
    columns = min(3, len(panels))
    rows = -(-len(panels) // columns)
    with canvas(3.7 * columns, 2.7 * rows) as figure:
        for i, (title, (steps, values)) in enumerate(panels.items()):
            axes = figure.add_subplot(rows, columns, i + 1)
            parts = np.array_split(np.arange(len(steps)), min(len(steps), _CURVE_POINTS))
            x = [steps[part].mean() for part in parts]
            y = np.array([values[part].mean(axis=0) for part in parts])
            marker = "." if len(x) < 4 else ""
            axes.plot(x, y[:, :-1], color=_BLUE, alpha=0.45, linewidth=0.8, marker=marker)
            axes.plot(x, y[:, -1], color="black", linewidth=1.6, marker=marker)
            axes.set(title=title, xlabel="step")
        return picture(figure, "Learning curves")


def flat(points: np.ndarray) -> np.ndarray:
    """`[points, 2]`: by t-SNE, unless they already lie in a plane."""
    if points.shape[1] <= 2 or len(points) < 8 or not np.ptp(points, axis=0).any():
        return np.pad(points, [(0, 0), (0, 1)])[:, :2]
    perplexity = min(30, (len(points) - 1) / 3)
    model = TSNE(perplexity=perplexity, max_iter=500, angle=0.8, init="random", random_state=0)
    return model.fit_transform(points)


def tsne(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], labels: Sequence[str]) -> Picture:
    """A map for each (`[points, dimensions]`, `[points]` of `labels`)."""
    with canvas(4.8 * len(panels) + 1.4, 4.6) as figure:
        for i, (title, (points, names)) in enumerate(panels.items()):
            x, y = flat(points).T
            axes = figure.add_subplot(1, len(panels), i + 1)
            handles = [
                axes.scatter(x[own], y[own], 14, f"C{k}", marker=_MARKERS[k % 6], alpha=0.75, lw=0)
                for k, own in enumerate(names == label for label in labels)
            ]
            axes.set(title=title, xticks=[], yticks=[])
        figure.legend(handles, labels, loc="outside right center", frameon=False, markerscale=2)
        return picture(figure, "t-SNE maps")
