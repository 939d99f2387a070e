"""The search behind `ima_digits`'s settings. It reads validation rows only.

    python tools/tune_ima.py --data=data/mnist --data=data/fsdd ima:50 mvae:50 importance:50

Each autoencoder gets a grid of its own loss weights; `--wide` crosses it with two learning rates
and two dropout rates. The trials train together as members, and each prints a line of JSON.
"""

import argparse
import itertools
import json
from typing import Any

import numpy as np

from jaffect import engine
from jaffect.data import sources
from jaffect.metrics import retrieval
from jaffect.tasks import settings
from jaffect.tasks.ima import scoring, study
from jaffect.tasks.ima.network import Embedded, Network
from jaffect.tasks.ima.training import Trainer
from jaffect.tasks.ima_digits import experiment

_WIDER = {"learning_rate": (2e-3, 5e-3), "dropout": (0.05, 0.2)}
_GRIDS: dict[str, dict[str, Any]] = {
    "ima": {"alignment_weight": (0.1, 0.2, 0.3, 0.45, 1.0, 3.0, 10.0)},
    "vae": {"global_weight": (0.03, 0.08, 0.15, 0.3, 1.0, 3.0)},
    "mvae": {"global_weight": (0.05, 0.15, 0.3, 0.6, 1.0, 3.0, 10.0)},
    "jmvae": {"global_weight": (0.03, 0.15, 1.0), "alignment_weight": (0.02, 0.1, 0.5, 3.0)},
    "importance": {"dropout": (0.05, 0.2), "covariance_weight": (0.0, 0.1)},
}


def _search(trainer: Trainer, own: experiment.Prepared, kind: str, size: int, wide: bool) -> None:
    grid, rows = (_WIDER if wide else {}) | _GRIDS[kind], own.split["validation"]
    trials = [dict(zip(grid, point, strict=True)) for point in itertools.product(*grid.values())]
    data, truth = trainer.data.subset(rows), own.truth.subset(rows)
    names = [each.name for each in trainer.modalities]

    def precision(points: np.ndarray) -> dict[str, float]:
        asked = np.arange(0, len(points), 4)
        found = retrieval.precision_at(points, truth.labels, (10, 100), truth.sources, asked)
        return dict(zip(("P@10", "P@100"), found.mean(axis=0).round(4).tolist(), strict=True))

    def show(trial: dict[str, float], scores: dict[str, Any]) -> None:
        print(json.dumps({"model": kind, "dimensions": size} | trial | scores), flush=True)

    if kind == "importance":
        autoencoder = engine.select(trainer.autoencoder("ima", size), 0)
        for trial, network in zip(
            trials, trainer.importances(size, autoencoder, trials), strict=True
        ):
            embedded = network.embed(data)
            found = scoring.importances(names, embedded.importance, truth)
            scores = {f"{n} {k}": found[n].get(k) for n in names for k in ("f1", "auc")}
            show(trial, scores | precision(embedded.joint))
        return
    stacked = trainer.autoencoder(kind, size, trials)
    members = [engine.select(stacked, k) for k in range(len(trials))]
    if kind == "ima":  # One member's importances serve for all.
        weights = trainer.importances(size, members[0])[0].embed(data).importance
    for trial, params in zip(trials, members, strict=True):
        if kind == "ima":
            network = Network(trainer.modalities, size, (), {"autoencoder": params})
            show(trial, precision(Embedded(network.describe(data)[0], weights).joint))
        else:
            show(trial, precision(trainer.baseline(kind, size, params, data)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", action="append", required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--wide", action="store_true")
    parser.add_argument("searches", nargs="+", metavar="MODEL:DIMENSIONS")
    flags = parser.parse_args()
    config = settings.resolve("ima_digits", overrides=dict(s.split("=") for s in flags.set))
    engine.configure()
    corpora = experiment.read(config, sources.paths(flags.data))
    own = experiment.prepare(config, corpora, config.splits[0])
    networks = study.modalities(config, experiment.schema(corpora))
    trainer = Trainer(config, networks, own.data, own.split["train"], own.split["validation"], None)
    for search in flags.searches:
        kind, size = search.split(":")
        _search(trainer, own, kind, int(size), flags.wide)


if __name__ == "__main__":
    main()
