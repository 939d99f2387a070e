"""The whole experiment: encode the corpus once, then fit a head for each fold and a final one."""

import contextlib
import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from jaffect import metrics
from jaffect.data import cache, splits, whisper
from jaffect.engine.progress import Progress
from jaffect.models import discriminant
from jaffect.tasks import saved, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ser import experiment, scoring
from jaffect.tasks.ser_whisper import model

_log = logging.getLogger(__name__)

_LIMITS = {"folds": (2, 1000), "inner_folds": (2, 1000), "strengths": (1e-3, 1e6)}


def _validation_stays_apart(data: experiment.Corpus, fold: splits.Fold) -> bool:
    """Whether the data's own split holds it back, or it shares a held-out session with the test."""
    sessions = np.array([row.session for row in data.rows])
    held_out = set(sessions[fold.test]) - set(sessions[fold.train]) - {""}
    return bool(fold.validation.any()) and (
        len(data.splits.folds) == 1 or not held_out.isdisjoint(sessions[fold.validation])
    )


def _fit(
    config: Any, data: experiment.Corpus, means: np.ndarray, fold: splits.Fold
) -> discriminant.Head:
    """One fold's head. Nothing of its test rows is passed on."""
    known = (fold.train | fold.validation) & (data.labels >= 0)
    if _validation_stays_apart(data, fold):
        held_out, taught = [fold.validation[known]], fold.train[known]
    else:
        groups = data.splits.groups[known]
        names = np.random.default_rng(config.seed).permutation(np.unique(groups))
        parts = np.array_split(names, min(config.head.inner_folds, len(names)))
        held_out, taught = [np.isin(groups, part) for part in parts], np.ones(len(groups), bool)
    layers = len({column.partition("_")[0] for column in data.kind.columns[:-1]})
    by_layer = means[known].reshape(known.sum(), layers, -1)
    return discriminant.fit(
        by_layer, data.labels[known], len(data.classes), config.head.strengths, held_out, taught
    )


def _weights(head: discriminant.Head) -> dict[str, np.ndarray]:
    return {"kernel": head.kernel.astype(np.float32), "bias": head.bias.astype(np.float32)}


def _heads(
    config: Any, data: experiment.Corpus, means: np.ndarray, workdir: Path
) -> list[discriminant.Head]:
    """Each fold's head, and last the one for all the data."""
    everything = np.ones(len(data.rows), bool)
    folds, heads = [*data.splits.folds, splits.Fold(everything, ~everything, ~everything)], []
    progress = Progress("head", 0, len(folds), ["inner_folds"], workdir / "tensorboard")
    with contextlib.closing(progress):
        for fold in folds:
            heads.append(_fit(config, data, means, fold))
            progress.trained(len(heads), heads[-1].losses.min().reshape(1, 1))
    return heads


def _measure(
    config: Any, data: experiment.Corpus, scores: list[np.ndarray], workdir: Path
) -> dict[str, Any]:
    # No row is tested without a label, and here such rows serve no pre-training to report.
    labelled = dataclasses.replace(data, labels=np.maximum(data.labels, 0))
    found = experiment.score_folds(workdir, labelled, scores, config.note)
    truth = np.concatenate([data.labels[fold.test] for fold in data.splits.folds])
    found["calibration"] = metrics.calibration(truth, np.concatenate(scores))
    found["summary"].append(
        f"Encoder: {data.kind.name.partition(':')[2]}, frozen. Expected calibration error: "
        f"{scoring.percent(found['calibration']['expected_error'])}."
    )
    if unlabelled := np.sum(data.labels < 0):
        found["summary"].append(f"{unlabelled} unlabelled rows were not used.")
    return found


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    from jaffect.tasks.ser_whisper import reporting  # Plotting is slow to import.

    settings.within(config, _LIMITS)
    data = experiment.prepare(config, paths, whisper.means(config.encoder))
    identity = {
        "config": config.to_dict(),
        "data": cache.fingerprint(data.rows, data.digests),
        "encoder": data.kind.version,
    }

    def work() -> dict[str, Any]:
        folds, means = data.splits.folds, model.row_means(data.clips)
        _log.info("Fitting %d fold(s) and the final head: %s", len(folds), data.splits.description)
        heads = _heads(config, data, means, workdir)
        chosen = [{"strength": head.strength, "temperature": head.temperature} for head in heads]
        description = {"head": chosen[-1]} | experiment.describe(data)
        saved.save(workdir / "model", "ser_whisper", description, _weights(heads[-1]))

        scores = [
            special.softmax(model.logits(_weights(head), means[fold.test]), axis=1)
            for head, fold in zip(heads, folds, strict=False)
        ]
        found = _measure(config, data, scores, workdir) | {
            "folds": chosen[:-1],
            "final": chosen[-1],
        }
        _log.info("Writing the report")
        reporting.write(workdir, paths, config, found, heads)
        return found

    return workdirs.run_once(workdir, identity, paths, work, data.splits.as_json())
