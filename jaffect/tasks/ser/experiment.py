"""The whole experiment: check the data, cross-validate, train the final model, report."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect import engine
from jaffect.data import (
    batches,
    cache,
    corpus,
    extraction,
    kinds,
    manifest,
    sketches,
    sources,
    splits,
    tables,
)
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import InputError
from jaffect.models.autoencoders import pyramid
from jaffect.tasks import optimizers, saved, sections, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ser import pretraining, scoring, training
from jaffect.tasks.ser.network import Network

_log = logging.getLogger(__name__)

_MOST_CLASSES = 100
_SUMMARY_WIDTH = 512  # The encoder of a summary halves this, whether it has 88 features or 6,373.
_LIMITS = {
    "context": (1, 51),
    "stride": (1, 50),
    "encoder_layers": (0, 8),
    "blstm_layers": (0, 8),
    "blstm_size": (1, 4096),
    "size": (1, 4096),
    "folds": (2, 1000),
    "trials": (0, 1000),
    "batch_size": (1, 100_000),
    "epochs": (0.001, 10_000),
    "corruption": (0, 0.99),
    "momentum": (0, 0.999),
    "hidden_band": (0, 1),
    "stretch": (0, 1),
    "degraded": (0, 1),
    "whitening": (0, 1),
    "level": (0.01, 100),
}


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Checked rows with their features and folds. `labels` index `classes`; -1 is unlabelled."""

    rows: list[manifest.Row]
    digests: list[str]
    kind: kinds.Kind
    clips: batches.Clips
    classes: list[str]
    labels: np.ndarray
    splits: splits.Splits
    notes: list[str]


def _check(config: Any) -> None:
    settings.within(config, _LIMITS)
    settings.one_of(config, "autoencoder", ("tied", "untied", "deep"))
    settings.one_of(config, "vote", ("majority", "soft"))
    settings.one_of(config, "train.reduction", ("mean", "sum"))
    for stage in ("pretrain", "train", "embed"):
        settings.one_of(config, f"{stage}.optimizer", optimizers.NAMES)
    if config.context % 2 == 0:
        raise InputError("context must be odd: a frame, and as many neighbours on either side")


def prepare(config: Any, paths: list[Path], kind: kinds.Kind | None = None) -> Corpus:
    """Reads, checks and splits the data that `config.features` and `config.split` describe."""
    settings.one_of(config, "split.protocol", splits.PROTOCOLS)
    notes: list[str] = []
    kind, rows = kind or kinds.get(config.features), sources.labelled(paths, notes)
    digests = cache.digests(rows)
    problems = corpus.conflicts(rows, digests) | splits.problems(rows, config.split.protocol)
    _log.info("Reading %d recordings", len(rows))
    clips = corpus.load(rows, digests, kind, problems)
    classes = sorted({row.label for row in rows} - {""}, key=manifest.folded)
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"the `label` column must hold 2 to {_MOST_CLASSES} classes, "
            f"and has {len(classes)}: {classes[:5]}"
        )
    labels = np.array([classes.index(row.label) if row.label else -1 for row in rows])
    made = splits.make(rows, seed=config.seed, **config.split)
    return Corpus(rows, digests, kind, clips, classes, labels, made, notes)


def build_network(config: Any, data: Corpus) -> Network:
    bins, summary = len(data.kind.columns), data.kind.summary
    return Network(
        bins=bins,
        context=1 if summary else config.context,
        stride=config.stride,
        widths=pyramid(_SUMMARY_WIDTH if summary else bins * config.context, config.encoder_layers),
        layers=config.blstm_layers,
        size=config.blstm_size,
        embedding_size=config.embed.size,
        classes=len(data.classes),
        vote=config.vote,
    )


def describe(data: Corpus) -> dict[str, Any]:
    """What `model.json` says of the data that a model was trained on."""
    groups = [] if data.splits.unit == "row" else sorted(set(data.splits.groups.tolist()) - {""})
    return {
        "labels": data.classes,
        "preprocessing": {
            "features": data.kind.name,
            "features_version": data.kind.version,
            "sample_rate": SAMPLE_RATE,
            "window_samples": data.kind.window,
            "hop_samples": data.kind.hop,
            "piece_seconds": extraction.PIECE_SECONDS,
        },
        "training": {
            "unit": data.splits.unit,
            "groups": groups,
            "recordings": data.digests,
            "sketches": sketches.of(data.rows),
        },
    }


def score_folds(
    workdir: Path, data: Corpus, scores: Sequence[np.ndarray], note: str
) -> dict[str, Any]:
    """Writes `predictions.csv` from each fold's `[test rows, classes]`, and returns the metrics."""
    tested = [np.flatnonzero(fold.test) for fold in data.splits.folds]
    order = np.argsort(np.concatenate(tested))
    held_out, pooled = np.concatenate(tested)[order], np.concatenate(scores)[order]
    folds = np.repeat(np.arange(len(tested)), [len(rows) for rows in tested])[order]
    table = scoring.predictions([data.rows[i] for i in held_out], folds, pooled, data.classes)
    tables.write(workdir / "predictions.csv", table)
    notes, unlabelled = [*filter(None, [note]), *data.notes], data.labels < 0
    if unlabelled.any():
        notes.append(f"{unlabelled.sum()} unlabelled rows served pre-training only.")
    if nameless := np.sum(unlabelled & (data.splits.groups == "")):
        notes.append(
            f"{nameless} of them have no {data.splits.unit}: only the final model used them."
        )
    return scoring.measure(
        data.labels[held_out],
        pooled,
        data.splits.groups[held_out],
        data.classes,
        unit=data.splits.unit,
        protocol=data.splits.description,
        notes=notes,
    )


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    from jaffect.tasks.ser import reporting  # Plotting is slow to import, and `predict` needs none.

    _check(config)
    if config.blstm_layers and kinds.get(config.features).summary:
        raise InputError(f"{config.features} has no frames for a BLSTM to read; use ser_mlp")
    data = prepare(config, paths)
    identity = {"config": config.to_dict(), "data": cache.fingerprint(data.rows, data.digests)}

    def work() -> dict[str, Any]:
        folds, network = data.splits.folds, build_network(config, data)
        _log.info(
            "Training %d fold(s) and the final model: %s", len(folds), data.splits.description
        )
        everything = np.ones(len(data.rows), bool)
        final = splits.Fold(everything, ~everything, ~everything)
        trained = training.fit(
            config, network, data.clips, data.kind, data.labels, [*folds, final], workdir
        )
        embedder = pretraining.embedder(config, network, data.clips, trained.weights[-1], workdir)
        weights = trained.weights[-1] | {"embedder": engine.select(embedder.state.params, 0)}
        description = {"network": dataclasses.asdict(network)} | describe(data)
        saved.save(workdir / "model", "ser", description, weights)

        scores = [
            network.scores(network.tally_rows(own, data.clips.of_rows(fold.test)))
            for own, fold in zip(trained.weights, folds, strict=False)
        ]
        metrics = score_folds(workdir, data, scores, config.note)
        metrics |= {"folds": trained.settings[:-1], "final": trained.settings[-1]}
        _log.info("Writing the report")
        more = [
            reporting.learning_curves(
                trained.outcomes | {"embed": embedder}, trained.validation_steps
            ),
            reporting.embedding_maps(network, weights, data.clips, data.labels, data.classes),
            sections.settings_table(config),
        ]
        reporting.write(workdir, paths, metrics, more)
        return metrics

    return workdirs.run_once(workdir, identity, paths, work, data.splits.as_json())
