"""Scores a saved model on another corpus, on that corpus's scale."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaffect.data import ratings, splits, tables
from jaffect.data.vectors import ATTRIBUTES
from jaffect.errors import InputError
from jaffect.tasks import saved
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.avd import corpus, scoring
from jaffect.tasks.ser.evaluation import refuse_training_data

if TYPE_CHECKING:
    from jaffect.tasks.avd.model import DimensionalModel

_MARGIN = 0.25  # Of its width, by which ratings may pass the range that a model saw in training.


def _test_rows(source: ratings.Source, notes: list[str]) -> ratings.Source:
    kept = np.array([row.split == "test" for row in source.rows])
    if kept.all() or not kept.any():
        return source
    notes.append(f"{source.table.name}: {np.sum(~kept)} rows outside the test split: not scored.")
    return dataclasses.replace(
        source,
        table=source.table.take(kept),
        rows=[row for row in source.rows if row.split == "test"],
        ratings=source.ratings[kept],
        features=source.features.take(kept),
    )


def _on_its_scale(
    model: "DimensionalModel", source: ratings.Source, predicted: np.ndarray, notes: list[str]
) -> np.ndarray:
    scaler, name, stated = model.weights["scaler"], source.table.name, model.description["scale"]
    middle, reach = scaler["middle"], scaler["reach"]
    if source.scale is None:
        low, high = np.full((2, len(ATTRIBUTES)), np.nan)
        own, furthest = (
            list(map(ATTRIBUTES.index, model.attributes)),
            1 + 2 * _MARGIN * (not stated),
        )
        low[own], high[own] = middle - furthest * reach, middle + furthest * reach
        why = "outside the model's scale; state the table's in columns scale_min and scale_max"
        ratings.refuse_outside(source, low, high, why)
        notes.append(f"{name} states no scale, so its ratings are taken to be on the model's.")
        return predicted
    if stated and tuple(stated) == tuple(source.scale):
        return predicted
    low, high = source.scale
    origin = "scale" if stated else "range in training"
    notes.append(
        f"Predictions are mapped from the model's {origin} to {low:g}-{high:g} for {name}."
    )
    return (high + low) / 2 + (high - low) / 2 * (predicted - middle) / reach


def evaluate(
    model: "DimensionalModel", paths: list[Path], workdir: Path, scale: ratings.Scale | None
) -> workdirs.Result:
    from jaffect.tasks.avd import reporting  # Plotting is slow to import, and `predict` needs none.

    notes: list[str] = []
    found = [_test_rows(source, notes) for source in ratings.read(paths, scale, notes)]
    rows, training = corpus.rows_of(found), model.description["training"]
    truth = np.concatenate([source.ratings for source in found])
    truth = truth[:, list(map(ATTRIBUTES.index, model.attributes))]
    if not (shared := ~np.isnan(truth).all(axis=0)).any():
        raise InputError(f"the data has no ratings of {' or '.join(model.attributes)}")
    if len({source.scale for source in found}) > 1:
        raise InputError("the sources have different scales; evaluate on one at a time")
    preprocessing, problems = model.description["preprocessing"], splits.problems(rows, "rows")
    features, digests = corpus.features_of(
        found, rows, preprocessing, problems, notes, "the model's"
    )
    refuse_training_data(rows, digests, training)
    unit, groups = splits.grouping(rows)
    notes += splits.overlap(unit, groups, training["groups"])
    parts = np.split(model.apply(features), np.cumsum([len(s.rows) for s in found])[:-1])
    predicted = np.concatenate(
        [_on_its_scale(model, *pair, notes) for pair in zip(found, parts, strict=True)]
    )
    attributes = np.array(model.attributes)[shared].tolist()
    truth, predicted = truth[:, shared], predicted[:, shared]

    def work() -> dict[str, Any]:
        (test,), protocol = (
            scoring.measure(predicted[None], truth, groups, attributes),
            "a saved model on other data",
        )
        metrics = {
            "summary": scoring.summary(test, protocol, unit) + notes,
            "protocol": protocol,
            "unit": unit,
            "attributes": attributes,
            "test": test,
        }
        table = scoring.predictions(rows, np.zeros(len(rows), int), truth, predicted, attributes)
        tables.write(workdir / "predictions.csv", table)
        reporting.write(workdir, paths, metrics, table, [])
        return metrics

    data = corpus.Corpus(rows, digests, features, truth, attributes, found[0].scale, {}, notes)
    identity = {"model": saved.digest(model.weights), "data": data.fingerprint}
    return workdirs.run_once(workdir, identity, paths, work)
