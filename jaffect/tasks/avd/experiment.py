"""The whole experiment: every grid on every fold, the paper's table, and a model to keep."""

import collections
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect import engine
from jaffect.data import ratings, sketches, splits, tables
from jaffect.errors import InputError
from jaffect.models import multitask
from jaffect.tasks import optimizers, saved, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.avd import corpus, network, scoring, systems
from jaffect.tasks.avd.systems import System
from jaffect.tasks.avd.training import Trainer

_log = logging.getLogger(__name__)

_LIMITS = {
    "widths": (1, 4096),
    "step": (0.02, 1),
    "wide_step": (0.02, 1),
    "dropout": (0, 0.95),
    "folds": (2, 1000),
    "batch_size": (2, 100_000),
    "epochs": (0.001, 10_000),
    "least_steps": (1, 1_000_000),
    "validations": (1, 10_000),
    "momentum": (0, 0.999),
}


def _check(config: Any) -> None:
    settings.within(config, _LIMITS)
    settings.one_of(config, "split.protocol", corpus.PROTOCOLS)
    settings.one_of(config, "train.optimizer", optimizers.NAMES)
    settings.one_of(config, "train.loss", multitask.LOSSES)
    for model in config.models:
        settings.one_of({"models": model}, "models", systems.MODELS)
    for name, step in config.grid.items():
        if abs(round(1 / step) * step - 1) > 0.011:
            raise InputError(f"grid.{name} must divide 1, as 0.1 and 0.25 do; not {step:g}")


def _choice(system: System, point: int, attributes: Sequence[str]) -> dict[str, Any]:
    shares = dict(zip(attributes, system.grid.points[point].tolist(), strict=True))
    return {"model": system.model, "width": system.width, "loss_weights": shares}


def _final(
    config: Any, data: corpus.Corpus, trainer: Trainer, found: list[System], workdir: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each attribute's network, and the weights.

    With one fold, these are the networks that were scored. Otherwise they train on all the data.
    """
    picks = [systems.best_on_average(found, k) for k in range(len(data.attributes))]
    params = [system.params(k) for k, (system, _) in enumerate(picks)]
    if len(trainer.scalers) > 1:
        everything = np.ones(len(data.rows), bool)
        fold = splits.Fold(everything, ~everything, ~everything)
        alike = collections.defaultdict(list)
        for k, (system, point) in enumerate(picks):
            shape = network.build(system.model, system.width, len(picks), config.dropout)
            # Where the folds stopped early, so does this.
            alike[shape, round(system.grid.kept_at[:, point].mean())].append(k)
        for (shape, steps), own in alike.items():
            trainer = Trainer(config, data, [fold], workdir, steps if config.train.patience else 0)
            shares = np.array([picks[k][0].grid.points[picks[k][1]] for k in own])
            name = "_".join(["final", *(data.attributes[k] for k in own)])
            outcome = trainer.run(name, shape, np.zeros(len(own), int), shares)
            if (outcome.diverged_at >= 0).any():
                raise InputError(f"{name} diverged; lower train.learning_rate")
            for member, k in enumerate(own):
                params[k] = engine.select(outcome.state.params, member)
    choices = [_choice(*pick, data.attributes) for pick in picks]
    weights = dict(zip(data.attributes, params, strict=True)) | {"scaler": trainer.scalers[0]}
    return dict(zip(data.attributes, choices, strict=True)), weights


def _describe(data: corpus.Corpus, made: splits.Splits) -> dict[str, Any]:
    seen = ~made.folds[0].test if len(made.folds) == 1 else np.ones(len(data.rows), bool)
    training: dict[str, Any] = {
        "unit": made.unit,
        "groups": [] if made.unit == "row" else np.unique(made.groups[seen]).tolist(),
        "recordings": np.array(data.digests)[seen].tolist(),
    }
    if data.preprocessing["features"] != ratings.COLUMNS:
        training["sketches"] = sketches.of([data.rows[i] for i in np.flatnonzero(seen)])
    return {
        "attributes": data.attributes,
        "scale": data.scale,
        "preprocessing": data.preprocessing,
        "training": training,
    }


def _measure(
    data: corpus.Corpus, made: splits.Splits, found: list[System], tested: np.ndarray
) -> dict[str, Any]:
    single = [system for system in found if system.model == "STL"]
    multiple = [system for system in found if system.model != "STL"]
    predicted = [system.predictions(made.folds) for system in found]
    at_width = {system.width: i for i, system in enumerate(found) if system.model == "STL"}
    baselines = [None if s.model == "STL" else at_width.get(s.width) for s in found]
    pools = [found, single, multiple] if single and multiple else [found]
    predicted += [systems.best_predictions(pool, made.folds) for pool in pools]
    baselines += [None, None, len(found) + 1][: len(pools)]
    scores = scoring.measure(
        np.stack(predicted), data.ratings[tested], made.groups[tested], data.attributes, baselines
    )
    test, kind = scores[len(found)], data.preprocessing["features"]
    metrics: dict[str, Any] = {
        "summary": scoring.summary(test, made.description, made.unit),
        "protocol": made.description,
        "unit": made.unit,
        "attributes": data.attributes,
        "test": test,
        "systems": [
            {"model": system.model, "width": system.width, "test": own}
            | {"points": len(system.grid.points) if system.model != "STL" else len(test)}
            for system, own in zip(found, scores, strict=False)
        ],
        "folds": [
            {
                name: _choice(found[i], found[i].chosen[fold, k], data.attributes)
                for k, (name, i) in enumerate(zip(data.attributes, winners, strict=True))
            }
            for fold, winners in enumerate(systems.best(found))
        ],
    }
    if len(pools) > 1:
        metrics |= {"best_stl": scores[-2], "best_mtl": scores[-1]}
        metrics["summary"].append(scoring.verdict(scores[-1]))
    metrics["summary"] += [f"Features: {kind}, {data.features.shape[1]:,} a row.", *data.notes]
    return metrics


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    from jaffect.tasks.avd import reporting  # Plotting is slow to import, and `predict` needs none.

    _check(config)
    data, made = corpus.prepare(config, paths)

    def work() -> dict[str, Any]:
        _log.info("Training on %d fold(s): %s", len(made.folds), made.description)
        trainer = Trainer(config, data, made.folds, workdir)
        found = systems.train(config, trainer, len(data.attributes))
        choices, weights = _final(config, data, trainer, found, workdir)
        saved.save(workdir / "model", "avd", {"networks": choices} | _describe(data, made), weights)

        tested = np.concatenate([np.flatnonzero(fold.test) for fold in made.folds])
        folds = np.arange(len(made.folds)).repeat([fold.test.sum() for fold in made.folds])
        rows, predicted = (
            [data.rows[i] for i in tested],
            systems.best_predictions(found, made.folds),
        )
        table = scoring.predictions(rows, folds, data.ratings[tested], predicted, data.attributes)
        tables.write(workdir / "predictions.csv", table.iloc[np.argsort(tested)])
        tables.write(workdir / "grid.csv", reporting.grid_table(found, data.attributes))
        metrics = _measure(data, made, found, tested) | {"final": choices}
        _log.info("Writing the report")
        more = reporting.training(config, data, made.folds[0], trainer, found)
        reporting.write(workdir, paths, metrics, table, more)
        return metrics

    identity = {"config": config.to_dict(), "data": data.fingerprint}
    return workdirs.run_once(workdir, identity, paths, work, made.as_json())
