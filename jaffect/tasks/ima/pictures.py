"""The pictures of the thesis's Figures 5.2 to 5.7."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect.metrics.noise_finding import THRESHOLD
from jaffect.report import plots
from jaffect.report.page import Picture
from jaffect.tasks.ima.network import Embedded

MOST_MODALITIES = 3
_MOST_LABELS = 10
_GREY, _RED, _BLUE = "#b8bec6", "#d1342f", "#2b6cb0"


def _grid(figure: Any, rows: int, columns: int, shared: bool) -> np.ndarray:
    style: Any = {"xticks": [], "yticks": []}
    return figure.subplots(
        rows, columns, squeeze=False, sharex=shared, sharey=shared, subplot_kw=style
    )


def _marked(axes: Any, points: np.ndarray, marked: np.ndarray, title: str) -> None:
    axes.scatter(*points[~marked].T, 9, _BLUE, alpha=0.5, lw=0)
    axes.scatter(*points[marked].T, 11, _RED, lw=0)
    axes.set_title(title)


def _doubted(importance: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, str]:
    """The known noise; if none is known, the rows that the network rejects."""
    if np.nansum(noise):
        return noise == 1, "noise"
    return (importance > 0) & (importance < THRESHOLD), "under 0.5"


def embeddings(
    names: Sequence[str], embedded: Embedded, labels: np.ndarray, noise: np.ndarray
) -> list[Picture]:
    """Figures 5.2 and 5.3. All panels share one map, so aligned modalities look alike."""
    names, present = names[:MOST_MODALITIES], embedded.importance.T > 0
    shown = [*present[: len(names)], np.ones(len(labels), bool)]
    spaces = [*embedded.codes.swapaxes(0, 1)[: len(names)], embedded.joint]
    maps = np.full((len(spaces), len(labels), 2), np.nan)
    maps[np.stack(shown)] = plots.flat(
        np.concatenate([x[s] for x, s in zip(spaces, shown, strict=True)])
    )
    common = sorted(pd.Series(labels[labels != ""]).value_counts().index[:_MOST_LABELS])
    with plots.canvas(3.5 * len(maps) + 1, 3.6) as figure:
        panels = zip(
            _grid(figure, 1, len(maps), True)[0], maps, [*names, "weighted fusion"], strict=True
        )
        for j, (axes, points, title) in enumerate(panels):
            grey = ~np.isin(labels, common) | (j < len(names) and noise[:, j] == 1)
            axes.scatter(*points[grey].T, 9, _GREY if common else _BLUE, lw=0)
            handles = [
                axes.scatter(*points[~grey & (labels == c)].T, 9, f"C{k}", lw=0)
                for k, c in enumerate(common)
            ]
            axes.set_title(title)
        if common:
            figure.legend(
                handles,
                [c[:24] for c in common],
                loc="outside right center",
                frameon=False,
                markerscale=2,
            )
        first = plots.picture(figure, "Each modality's embedding, and the joint one")
    with plots.canvas(5.6 * len(names), 3.0) as figure:
        grid = _grid(figure, 1, 2 * len(names), True)[0]
        for j, name in enumerate(names):
            marked, what = _doubted(embedded.importance[:, j], noise[:, j])
            _marked(grid[2 * j], maps[j], marked, f"{name}: {what}")
            _marked(grid[2 * j + 1], maps[-1], marked, "the same rows, fused")
        return [first, plots.picture(figure, "Where doubtful rows lie before and after fusion")]


def top_layers(
    names: Sequence[str], tops: Sequence[np.ndarray], importance: np.ndarray, noise: np.ndarray
) -> Picture:
    """Figure 5.4: each importance network's top layer, with the truth beside its verdict."""
    names = names[:MOST_MODALITIES]
    panels = []
    for name, top, own, truth in zip(names, tops, importance.T, noise.T, strict=False):
        points = plots.flat(top[own > 0])
        panels += [(points, truth[own > 0] == 1, f"{name}: noise")] * bool(np.nansum(truth))
        panels.append((points, own[own > 0] < THRESHOLD, f"{name}: under 0.5"))
    with plots.canvas(max(11, 2.8 * len(panels)), 3.0) as figure:
        for axes, panel in zip(_grid(figure, 1, len(panels), False)[0], panels, strict=True):
            _marked(axes, *panel)
        return plots.picture(figure, "The importance networks' top layers")


def histograms(names: Sequence[str], importance: np.ndarray) -> Picture:
    with plots.canvas(11, 2.4 * -(-len(names) // 4)) as figure:
        for j, name in enumerate(names):
            axes = figure.add_subplot(-(-len(names) // 4), min(4, len(names)), j + 1)
            axes.hist(importance[importance[:, j] > 0, j], 25, range=(0, 1), color=_BLUE)
            axes.set(title=name, xlabel="importance", ylabel="rows")
        return plots.picture(figure, "Importances of the held-out rows")


def sweep(by_prior: Mapping[str, Mapping[str, Any]], measures: Mapping[str, str]) -> Picture:
    """Figures 5.5 and 5.7. `measures` maps the keys of scores to their captions."""
    priors = sorted(by_prior, key=float)
    names = [name for name, scores in by_prior[priors[0]].items() if "f1" in scores]
    with plots.canvas(max(11, 3.5 * len(names)), 3.2) as figure:
        for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
            for (key, caption), marker in zip(measures.items(), "^vo", strict=True):
                values = [by_prior[prior][name][key] for prior in priors]
                axes.plot(list(map(float, priors)), values, marker=marker, label=caption)
            axes.set(title=name, xlabel="importance prior", xlim=(0, 1), ylim=(-0.03, 1.03))
            axes.legend(frameon=False)
        return plots.picture(figure, "Scores against the importance prior")
