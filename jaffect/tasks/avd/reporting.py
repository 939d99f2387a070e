"""The report on arousal, valence and dominance."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data.splits import Fold
from jaffect.models import multitask
from jaffect.report import page, plots
from jaffect.report.page import Section, Table
from jaffect.tasks import sections
from jaffect.tasks.avd import pictures, scoring
from jaffect.tasks.avd.corpus import Corpus
from jaffect.tasks.avd.systems import System
from jaffect.tasks.avd.training import Trainer

_MOST_POINTS, _FEWEST_POINTS = 1000, 10
_THIRDS = ("low", "middle", "high")


def _with_own_grid(systems: Sequence[System]) -> list[System]:
    """STL shares MTL-1's grid, if there is one."""
    return list({id(system.grid): system for system in systems}.values())


def grid_table(systems: Sequence[System], attributes: Sequence[str]) -> pd.DataFrame:
    """The contents of `grid.csv`: each member's loss weights and validation concordance."""
    rows = [
        [system.model, system.width, fold, *system.grid.points[point], *scores]
        for system in _with_own_grid(systems)
        for fold, own in enumerate(system.grid.eligible)
        for point, scores in enumerate(np.where(np.isinf(own), np.nan, own))
    ]
    named = [f"{what}_{name}" for what in ("weight", "validation") for name in attributes]
    return pd.DataFrame(rows, columns=["model", "width", "fold", *named])


def _grids(systems: Sequence[System], attributes: Sequence[str]) -> list[Section]:
    panels = {
        system.name: (system.grid.points, system.grid.eligible.mean(axis=0))
        for system in systems
        if system.model != "STL"
    }
    text = (
        "Validation concordance at each point of the loss weights, as the mean over folds. The "
        "star is the best point. Grey points give that attribute no weight, and so do not train "
        "it. An attribute's own corner is single-task learning."
    )
    return (
        [Section("Loss weights", text, pictures=[pictures.grids(panels, attributes)])]
        if panels
        else []
    )


def _maps(data: Corpus, fold: Fold, trainer: Trainer, systems: Sequence[System]) -> list[Section]:
    rows = np.flatnonzero(fold.test & ~np.isnan(data.ratings[:, 0]))
    if len(rows) < _FEWEST_POINTS:
        return []
    rows, maps = np.random.default_rng(0).permutation(rows)[:_MOST_POINTS], {}
    thirds = np.quantile(data.ratings[rows, 0], [1 / 3, 2 / 3])
    names = np.array(_THIRDS)[np.searchsorted(thirds, data.ratings[rows, 0])]
    for model in dict.fromkeys([systems[0].model, systems[-1].model]):
        alike = [system for system in systems if system.model == model]
        best = max(alike, key=lambda system: system.candidates[0, :, 0].max())
        weights = best.params(0), trainer.scalers[0]
        hidden = multitask.apply(best.network, *weights, data.features[rows], hidden=True)
        maps[best.name] = (hidden[:, 0], names)
    text = (
        f"t-SNE of the second hidden layer of the networks chosen for {data.attributes[0]}, on the "
        "first fold's test rows, by thirds of the ratings."
    )
    return [Section("Representations", text, pictures=[plots.tsne(maps, _THIRDS)])]


def _curves(trainer: Trainer, system: System, attributes: Sequence[str]) -> Section:
    panels, folds = {}, np.arange(len(system.chosen))
    for title, steps, values in (
        ("training loss", np.arange(1, trainer.steps + 1), system.grid.losses),
        ("validation", np.array(trainer.validation_steps), system.grid.curves),
    ):
        for name, chosen in zip(attributes, system.chosen.T, strict=True):
            panels[f"For {name}: {title}"] = (steps, values[folds, chosen].T)
    text = (
        f"{system.name}, at the point chosen for each attribute, with a line for each fold. "
        "Validation is the concordances weighted as the loss is."
    )
    return sections.learning_curves(panels, text)


def training(
    config: Any, data: Corpus, first: Fold, trainer: Trainer, systems: Sequence[System]
) -> list[Section]:
    return [
        *_grids(systems, data.attributes),
        *_maps(data, first, trainer, systems),
        _curves(trainer, systems[-1], data.attributes),
        sections.settings_table(config),
    ]


def _systems(metrics: dict[str, Any]) -> Section:
    header = ["Nodes", "Model", *map(str.capitalize, metrics["attributes"])]

    def table(value: str, interval: str, style: str) -> Table:
        rows = [
            [system["width"], system["model"]]
            + [scoring.shown(own[value], own[interval], style) for own in system["test"].values()]
            for system in metrics["systems"]
            if value in next(iter(system["test"].values()))
        ]
        return Table(header, rows)

    both = [
        table("concordance", "interval", ".3f"),
        table("difference", "difference_interval", "+.3f"),
    ]
    kept = [
        [
            name,
            own["model"],
            own["width"],
            ", ".join(f"{w:g}" for w in own["loss_weights"].values()),
        ]
        for name, own in metrics["final"].items()
    ]
    text = (
        "Test concordance with 95% intervals; then the difference from STL of the same width, on "
        "the same resamples; then the saved model's networks. Loss weights were chosen on "
        "validation data. The intervals cover the choice of test data, and not the choice of seed."
    )
    saved = Table(["Saved for", "Model", "Nodes", "Loss weights"], kept)
    return Section(
        "Single-task and multi-task learning", text, [*(t for t in both if t.rows), saved]
    )


def _correlations(table: pd.DataFrame, attributes: Sequence[str]) -> list[Section]:
    rated = table[list(attributes)].corr().to_numpy()
    predicted = table[[f"predicted_{name}" for name in attributes]].corr().to_numpy()
    rows = [
        [f"{attributes[i]} and {attributes[k]}", f"{rated[i, k]:.2f}", f"{predicted[i, k]:.2f}"]
        for i, k in itertools.combinations(range(len(attributes)), 2)
    ]
    text = "Pearson correlation on the test rows. Multi-task learning draws on it."
    shown = Table(["Attributes", "Ratings", "Predictions"], rows)
    return [Section("Correlation between attributes", text, [shown])] if rows else []


def write(
    workdir: Path,
    paths: list[Path],
    metrics: dict[str, Any],
    predictions: pd.DataFrame,
    more: Sequence[Section],
) -> None:
    attributes = metrics["attributes"]
    rows = [
        [name, own["rows"], scoring.shown(own["concordance"], own["interval"])]
        + [scoring.shown(own[score], None) for score in ("correlation", "rmse")]
        for name, own in metrics["test"].items()
    ]
    scores = Section(
        "Predictions against ratings",
        "Concordance is over all held-out rows together. RMSE is on the ratings' own scale.",
        [Table(["Attribute", "Rows", "Concordance", "Correlation", "RMSE"], rows)],
        [pictures.against_ratings(predictions, attributes)],
    )
    first = [_systems(metrics)] if "systems" in metrics else []
    title = "Emotional attributes: " + ", ".join(path.resolve().name for path in paths)
    parts = [*first, scores, *_correlations(predictions, attributes), *more]
    page.write(workdir / "report.html", title, metrics["summary"], parts)
