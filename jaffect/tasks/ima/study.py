"""Trains IMA and its baselines on one split, and scores them on its held-out rows."""

import dataclasses
import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect import engine
from jaffect.data import tables
from jaffect.data.paired import Paired
from jaffect.models import ima, multimodal_vae
from jaffect.tasks import optimizers, settings
from jaffect.tasks.ima import probing, scoring, training
from jaffect.tasks.ima.holding_out import Split
from jaffect.tasks.ima.network import Embedded, Network
from jaffect.tasks.ima.scoring import Truth

_log = logging.getLogger(__name__)

_LIMITS = dict.fromkeys(("prior", "sweep"), (0.001, 0.999)) | {
    "dimensions": (1, 1024),
    "width": (0, 8192),
    "hidden": (1, 8192),
    "layers": (0, 8),
    "least_steps": (1, 10**7),
    "epochs": (0, 10**5),
    "batch_size": (2, 10**6),
    "dropout": (0, 0.95),
    "annealing": (0, 1),
    "folds": (2, 20),
    "neighbours": (1, 1000),
    "test_share": (0, 0.9),
    "noise_share": (0, 0.5),
    "image_share": (0.001, 1),
    "longest_context": (1, 1000),
}
_MOST_CLASSIFIED = {"train": 50_000, "validation": 15_000}  # As in thesis section 5.4.5.
_BARELY_ABOVE_CHANCE = 0.53


def listed(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def check(config: Any) -> None:
    settings.within(config, _LIMITS)
    settings.one_of(config.importance, "covariance", ("whitened", "printed"))
    for stage in ("autoencoder", "critic", "importance", "classifier"):
        settings.one_of(config[stage], "optimizer", optimizers.NAMES)
    for name in listed(config.baselines):
        settings.one_of({"baselines": name}, "baselines", multimodal_vae.BASELINES)


def modalities(config: Any, schema: dict[str, Any]) -> list[ima.Modality]:
    """The networks' shapes. This also checks the settings that have a value for each modality."""
    for stage, key in (
        ("autoencoder", "reconstruction_weight"),
        ("importance", "local_weight"),
        ("importance", "prior"),
    ):
        training.per_modality(config[stage], key, len(schema))
    widths = training.per_modality(config, "width", len(schema)).tolist()
    return [
        ima.Modality(name, own["likelihood"], len(own["classes"]))
        if "classes" in own
        else ima.Modality(
            name, own["likelihood"], math.prod(own["shape"]), (width,) * config.layers * bool(width)
        )
        for (name, own), width in zip(schema.items(), widths, strict=True)
    ]


@dataclasses.dataclass
class Findings:
    """One split's results. All but `scores` are of the first embedding size.

    Attributes:
      scores: ready for JSON.
      network: the trained model.
      data: the scaled rows that were scored.
      truth: what is known of them.
      embedded: their codes and importances.
      predicted: the classifier's label for each of them; empty if there is none.
    """

    scores: dict[str, Any]
    network: Network
    data: Paired
    truth: Truth
    embedded: Embedded
    predicted: np.ndarray


def views(names: Sequence[str], embedded: Embedded, contexts: np.ndarray | None) -> dict:
    """IMA's embeddings of rows, or of whole contexts."""
    plain = Embedded(embedded.codes, (embedded.importance > 0).astype(np.float32))
    return scoring.views(names, embedded.pooled(contexts), plain.pooled(contexts))


def _rows_to_compare(split: Split, truth: Truth, data: Paired, seed: int) -> np.ndarray:
    """The labelled rows that are scored, and those that the classifier learns from."""
    rng, labelled = np.random.default_rng(seed), truth.labels != ""
    chosen = [np.flatnonzero(labelled & split.scored)]
    if len(pd.unique(truth.labels[chosen[0]])) < 2:
        return chosen[0][:0]
    for part, most in _MOST_CLASSIFIED.items() if data.contexts is None else ():
        chosen.append(rng.permutation(np.flatnonzero(labelled & split[part]))[:most])
    return np.unique(np.concatenate(chosen))


def _compare(
    trainer: training.Trainer,
    network: Network,
    split: Split,
    truth: Truth,
    baselines: Sequence[str],
    rows: np.ndarray,
) -> tuple[dict[str, Any], np.ndarray]:
    """Every embedding's scores, and the label that weighted fusion predicts for each of `rows`."""
    config, data, size = trainer.config, trainer.data.subset(rows), network.dimensions
    names = [each.name for each in trainer.modalities]
    found = views(names, network.embed(data), data.contexts)
    for kind in baselines:
        params = engine.select(trainer.autoencoder(kind, size), 0)
        means = trainer.baseline(kind, size, params, data)[:, None]
        whole = Embedded(means, np.ones(means.shape[:2], np.float32)).pooled(data.contexts)
        found |= scoring.baseline_views(kind, trainer.modalities, whole.joint)
    predicted = np.full(len(rows), "", object)
    rows = rows[data.firsts]
    scored, truth, groups = split.scored[rows], truth.subset(rows), split.groups[rows]
    _log.info("Scoring %d embeddings in %d dimensions", len(found), size)
    held_out = {name: points[scored] for name, points in found.items()}
    scores = scoring.retrieve(held_out, truth.subset(scored), groups[scored], config.neighbours)
    train, validation = split["train"][rows], split["validation"][rows]
    if data.contexts is None and train.any() and validation.any():
        labels, classes = pd.factorize(truth.labels, sort=True)
        guesses = probing.classify(config, list(found.values()), labels, train, validation, size)
        for name, own in zip(found, guesses, strict=True):
            right = (own == labels)[scored]
            scores[name] |= scoring.accuracy(right, truth.noise[scored], groups[scored], names)
        predicted = classes[guesses[0]]
    return scores, predicted


def run(trainer: training.Trainer, split: Split, truth: Truth, whole: bool = True) -> Findings:
    """With `whole` false, there is one embedding size, and no baseline and no sweep."""
    config, names = trainer.config, [each.name for each in trainer.modalities]
    data, known = trainer.data.subset(split.scored), truth.subset(split.scored)
    compared = _rows_to_compare(split, truth, data, config.seed)
    scores: dict[str, Any] = {"split": split.description, "rows": len(data), "embeddings": {}}
    scores["scored_on"] = "test" if split["test"].any() else "validation"
    first = None
    for size in list(dict.fromkeys(config.dimensions))[: None if whole and len(compared) else 1]:
        priors = config.sweep if whole and first is None and np.nansum(known.noise) else ()
        autoencoder = engine.select(trainer.autoencoder("ima", size), 0)
        network, *swept = trainer.importances(
            size, autoencoder, [{}, *({"prior": p} for p in priors)]
        )
        predicted = np.full(len(split.parts), "", object)
        if len(compared):
            baselines = listed(config.baselines) if whole else []
            found, predicted[compared] = _compare(
                trainer, network, split, truth, baselines, compared
            )
            scores["embeddings"][str(size)] = found
        if first is None:
            codes, cues = network.describe(data)
            embedded = Embedded(codes, network.importance(data, cues))
            first = Findings(scores, network, data, known, embedded, predicted[split.scored])
            scores["importance"] = scoring.importances(names, embedded.importance, known)
            scores["sweep"] = {
                f"{prior:g}": scoring.importances(names, other.importance(data, cues), known)
                for prior, other in zip(priors, swept, strict=True)
            }
            if priors and len(config.importance.prior) == 1:
                scores["sweep"][f"{config.importance.prior[0]:g}"] = scores["importance"]
    scores["agreement"] = dict(zip(names, trainer.agreement, strict=False))
    assert first is not None
    return first


def summary(findings: Findings) -> list[str]:
    scores = findings.scores
    lines = [f"Scored on {scores['rows']:,} {scores['scored_on']} rows. Split: {scores['split']}."]
    lines += scoring.summary(scores)
    if weak := [name for name, own in scores["agreement"].items() if own < _BARELY_ABOVE_CHANCE]:
        lines.append(
            f"Held-out rows of {' and '.join(weak)} agree with their partners hardly more than "
            "with random ones, so those importances say little. Are the rows paired in order?"
        )
    return lines


def write_predictions(
    workdir: Path, findings: Findings, files: np.ndarray, groups: np.ndarray, **more: np.ndarray
) -> None:
    """`files`, `groups` and any further columns are of the scored rows."""
    columns = {"file": files, "speaker": groups, "fold": 1, **more}
    columns |= {"label": findings.truth.labels, "predicted": findings.predicted}
    for j, each in enumerate(findings.network.modalities):
        columns[f"importance_{each.name}"] = findings.embedded.importance[:, j]
        if not np.isnan(noise := findings.truth.noise[:, j]).all():
            columns[f"noise_{each.name}"] = pd.array(noise, "Int8")
    tables.write(workdir / "predictions.csv", pd.DataFrame(columns))
