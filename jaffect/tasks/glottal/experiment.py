"""Trains a dictionary in each fold and on all the data, and scores them."""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import cache, corpus, pipeline, sources, splits, tables
from jaffect.data.manifest import Row
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.dsp.tiling import Clips
from jaffect.errors import InputError
from jaffect.glottal import dictionary, learning
from jaffect.tasks import saved, sections, settings
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.glottal import scoring

_log = logging.getLogger(__name__)

_LEAST_FRAMES, _FRAMES_PER_ATOM = 32, 4
_LIMITS = {
    "atoms": (1, 16_384),
    "order": (2, 48),
    "folds": (2, 1000),
    "iterations": (1, 10_000),
    "tolerance": (0, 1),
    "batch_size": (64, 1_000_000),
    "synthetic_voices": (1, 1000),
}


def _examples(
    config: Any, rows: Sequence[Row], problems: dict[int, str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every voiced frame's samples and Gram matrix, mapped from temporary files; and its row."""

    def extract(clips: Clips) -> list[Any]:
        *arrays, counts = dictionary.examples(clips, config.order, config.frames == "raw")
        return list(zip(*(np.split(x, np.cumsum(counts)[:-1]) for x in arrays), strict=True))

    counts = np.zeros(len(rows), int)
    with tempfile.TemporaryFile() as first, tempfile.TemporaryFile() as second:
        for i, parts in scoring.by_row(rows, extract, problems):
            counts[i] += len(parts[0])
            for file, part in zip((first, second), parts, strict=True):
                file.write(part.tobytes())
                file.flush()
        if not counts.any():
            raise InputError("the recordings have no voiced frames to train on")
        samples, grams = (np.memmap(f, "f", "r").reshape(counts.sum(), -1) for f in (first, second))
    return np.asarray(samples), np.asarray(grams), np.repeat(np.arange(len(rows)), counts)


def _size(atoms: int, frames: int) -> int:
    if frames < _LEAST_FRAMES:
        raise InputError(
            f"a fold has {frames} voiced frames to train on, and needs {_LEAST_FRAMES}"
        )
    size = min(atoms, frames // _FRAMES_PER_ATOM)
    if size < atoms:
        _log.warning("A fold has only %d voiced frames, so there will be %d atoms", frames, size)
    return size


def _dictionary(config: Any, fit: learning.Fit) -> dictionary.Dictionary:
    """An idle atom is replaced by a copy of the most used, so every fold's shape is the same."""
    atoms = np.where(fit.usage[:, None] > 0, fit.atoms, fit.atoms[fit.usage.argmax()])
    return dictionary.Dictionary(atoms, config.sparsity, config.frames == "raw")


def _facts(fit: learning.Fit) -> dict[str, Any]:
    return {
        "objective": fit.objectives.tolist(),
        "atoms": len(fit.usage),
        "unused_atoms": int(np.sum(fit.usage == 0)),
    }


def train(config: Any, paths: list[Path], workdir: Path) -> workdirs.Result:
    from jaffect.tasks.glottal import reporting  # Plotting is slow to import.

    settings.within(config, _LIMITS)
    settings.one_of(config, "frames", ("tract", "raw"))
    settings.one_of(config, "start", ("frames", "random"))
    settings.one_of(config, "split.protocol", splits.PROTOCOLS)
    notes = [config.note] if config.note else []
    rows = sources.labelled(paths, notes)
    digests, every = cache.digests(rows), scoring.as_labelled(rows)
    _log.info("Finding the voiced frames of %d recordings", len(rows))
    problems = corpus.conflicts(rows, digests) | splits.problems(every, config.split.protocol)
    samples, grams, owners = _examples(config, rows, problems)
    made = splits.make(every, seed=config.seed, **config.split)
    used = np.array([*(fold.train for fold in made.folds), np.ones(len(rows), bool)])[:, owners]
    shape = _size(config.atoms, int(used.sum(axis=1).min())), config.order
    starts = [learning.first_atoms(samples, own, shape, config.start, config.seed) for own in used]

    identity = {"config": config.to_dict(), "data": cache.fingerprint(rows, digests)}

    def work() -> dict[str, Any]:
        _log.info("Training %d fold(s) and the final model: %s", len(made.folds), made.description)
        fits = learning.fit(
            samples,
            grams,
            used,
            np.stack(starts),
            sparsity=config.sparsity,
            stream=pipeline.stream,
            names=[*(f"fold_{i}" for i in range(len(made.folds))), "final"],
            workdir=workdir,
            **config.train,
        )
        *per_fold, final = (_dictionary(config, fit) for fit in fits)
        groups = [] if made.unit == "row" else np.unique(made.groups).tolist()
        description = {
            "sparsity": config.sparsity,
            "frames": config.frames,
            "preprocessing": {"sample_rate": SAMPLE_RATE, "window_samples": dictionary.WINDOW},
            "training": {"unit": made.unit, "groups": groups, "recordings": digests},
        }
        saved.save(workdir / "model", "glottal", description, {"atoms": final.atoms})

        _log.info("Scoring")
        scored: dict[int, tuple[int, np.ndarray]] = {}
        for number, (fold, learnt) in enumerate(zip(made.folds, per_fold, strict=True)):
            tested = np.flatnonzero(fold.test).tolist()
            found = scoring.against_iaif(learnt, [rows[i] for i in tested])
            scored |= {i: (number, own) for i, own in zip(tested, found, strict=True)}
        order = sorted(scored)
        held_out, (folds, scores) = (
            [rows[i] for i in order],
            zip(*map(scored.__getitem__, order), strict=True),
        )
        tables.write(workdir / "predictions.csv", scoring.predictions(held_out, folds, scores))
        synthetic = scoring.on_synthetic_voices(final, config.synthetic_voices)
        metrics = scoring.measure(held_out, scores, made.groups[order], synthetic, made.description)
        metrics |= {"folds": [_facts(fit) for fit in fits[:-1]], "final": _facts(fits[-1])}
        metrics["summary"] += notes
        more = [reporting.training(fits, used.sum(axis=1)), sections.settings_table(config)]
        reporting.write(workdir, paths, metrics, more)
        return metrics

    return workdirs.run_once(workdir, identity, paths, work, made.as_json())
