"""The thesis's Table 4.2: a dictionary against IAIF, and every method against true flow."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import extraction, kinds
from jaffect.data.manifest import Row
from jaffect.dsp import pitch, residual, synthesis
from jaffect.dsp.tiling import Clips
from jaffect.errors import InputError, refuse_rows
from jaffect.glottal import adaptive, agreement, closed_phase, closures, dictionary
from jaffect.glottal.dictionary import Dictionary
from jaffect.metrics import intervals

METHODS = {
    "iaif": "IAIF",
    "iaif_pitch_synchronous": "IAIF, pitch-synchronous",
    "qcp": "QCP",
    "dictionary": "Dictionary",
}
_VOICES_SEED = 2018  # No setting was chosen on these voices.
_MOST_LABELS = 30


def as_labelled(rows: Sequence[Row]) -> list[Row]:
    """Splits test only labelled rows, and here every row can be tested."""
    return [dataclasses.replace(row, label=row.label or "speech") for row in rows]


def by_row(
    rows: Sequence[Row], extract: Any, problems: dict[int, str]
) -> Iterator[tuple[int, Any]]:
    """(row, what `extract` gives for a piece of it); then one error for all the bad rows."""
    groups = extraction.groups(rows, kinds.Kind("", (), extract), extraction.for_models())
    for i, pieces in itertools.groupby(itertools.chain.from_iterable(groups), lambda p: p.row):
        seen = []
        for piece in pieces:
            seen.append(extraction.Piece(i, problem=piece.problem, fatal=piece.fatal))
            if piece.data is not None:
                yield i, piece.data
        if (status := extraction.status(seen[-1:] if seen[-1].fatal else seen)) != "ok":
            problems = problems | {i: status}
    refuse_rows([f"{rows[i].where}: {rows[i].file}: {problems[i]}" for i in sorted(problems)])


def _compare(
    estimates: Clips, references: Clips, tracks: Sequence[pitch.Pitch]
) -> list[np.ndarray]:
    """Each clip's `[voiced frames, agreement.MEASURES]`."""
    ours, theirs = (list(map(dictionary.voiced_frames, x, tracks)) for x in (estimates, references))
    scores = agreement.compare(np.concatenate(ours), np.concatenate(theirs))
    return np.split(scores, np.cumsum([len(own) for own in ours])[:-1])


def _derivatives(sources: Sequence[adaptive.Source]) -> list[np.ndarray]:
    return [source.derivative for source in sources]


def _against_iaif(learnt: Dictionary, clips: Clips) -> list[np.ndarray]:
    clips = [residual.at_full_scale(clip)[0] for clip in clips]
    both = dictionary.inverse_filter(clips, learnt), adaptive.fixed_rate(clips)
    return _compare(_derivatives(both[0]), _derivatives(both[1]), pitch.track(clips))


def against_iaif(learnt: Dictionary, rows: Sequence[Row]) -> list[np.ndarray]:
    """Each row's `[voiced frames, agreement.MEASURES]`."""
    scores = [[np.zeros((0, len(agreement.MEASURES)), np.float32)] for _ in rows]
    for i, own in by_row(rows, functools.partial(_against_iaif, learnt), {}):
        scores[i].append(own)
    return [np.concatenate(own) for own in scores]


def _statistics(scores: Sequence[np.ndarray]) -> dict[str, Any]:
    frames = np.concatenate(scores).astype(np.float64)
    return {"frames": len(frames)} | {
        name: {"mean": x.mean(), "median": np.median(x), "sd": x.std()}
        for name, x in zip(agreement.MEASURES, frames.T, strict=True)
    }


def on_synthetic_voices(learnt: Dictionary, voices: int) -> dict[str, Any]:
    """Scores by phonation, on `voices` invented speakers for each."""
    rng, names = np.random.default_rng(_VOICES_SEED), list(synthesis.PHONATIONS)
    vowels = [synthesis.random_vowel(rng, name) for _ in range(voices) for name in names]
    clips = [residual.at_full_scale(vowel.speech)[0] for vowel in vowels]
    found = closures.excitation(clips)
    instants, tracks = [own.closures for own in found], [own.pitch for own in found]
    sources = (
        adaptive.fixed_rate(clips),
        adaptive.pitch_synchronous(clips, instants),
        closed_phase.inverse_filter(clips, instants),
        dictionary.inverse_filter(clips, learnt),
    )
    estimates = dict(zip(METHODS, map(_derivatives, sources), strict=True))

    def by_phonation(estimate: Clips, reference: Clips) -> dict[str, Any]:
        scores = _compare(estimate, reference, tracks)
        parts = {name: scores[i :: len(names)] for i, name in enumerate(names)} | {"all": scores}
        return {name: _statistics(part) for name, part in parts.items()}

    truth = [vowel.derivative for vowel in vowels]
    return {
        "against_iaif": by_phonation(estimates["dictionary"], estimates["iaif"]),
        "against_truth": {name: by_phonation(own, truth) for name, own in estimates.items()},
    }


def predictions(rows: Sequence[Row], folds: Any, scores: Sequence[np.ndarray]) -> pd.DataFrame:
    """Each row's means, which are empty if it has no voiced frame."""
    table = pd.DataFrame([(row.file, row.speaker) for row in rows], columns=["file", "speaker"])
    means = np.array([own.mean(axis=0) if len(own) else (np.nan, np.nan) for own in scores])
    return table.assign(
        fold=folds,
        label=[row.label for row in rows],
        frames=[len(own) for own in scores],
        **dict(zip(agreement.MEASURES, means.T.round(4), strict=True)),
    )


def measure(
    rows: Sequence[Row],
    scores: Sequence[np.ndarray],
    groups: np.ndarray,
    synthetic: dict[str, Any],
    protocol: str,
) -> dict[str, Any]:
    """`metrics.json`, from the held-out rows' scores. The interval resamples `groups`."""
    voiced = np.array([len(own) > 0 for own in scores])
    if not voiced.any():
        raise InputError("the held-out recordings have no voiced frames to score")

    def split_by(keys: np.ndarray) -> dict[str, Any]:
        return {
            key: _statistics([scores[i] for i in np.flatnonzero(keys == key).tolist()])
            for key in np.unique(keys[voiced]).tolist()
            if key
        }

    labels, by_group = np.array([row.label for row in rows]), split_by(groups)
    sums = np.array([[g["pearson"]["mean"] * g["frames"], g["frames"]] for g in by_group.values()])
    interval = intervals.bootstrap(sums, lambda totals: totals[:, 0] / totals[:, 1])
    test: dict[str, Any] = _statistics(scores) | {
        "pearson_interval": interval.tolist() if np.isfinite(interval).all() else None,
        "per_label": split_by(labels) if len(set(labels)) <= _MOST_LABELS else {},
    }
    spread = " (95% interval {:.3f} to {:.3f})".format(*interval) * bool(test["pearson_interval"])
    truth = synthetic["against_truth"]
    summary = [
        f"Correlation with IAIF: {test['pearson']['mean']:.3f}{spread}; log-spectral distortion: "
        f"{test['lsd_db']['mean']:.1f} dB.",
        f"{test['frames']} voiced frames of {len(rows)} held-out recordings; {protocol}.",
        "Correlation with the true flow derivative of synthetic vowels: "
        + "; ".join(f"{METHODS[k]} {own['all']['pearson']['mean']:.3f}" for k, own in truth.items())
        + ".",
    ]
    return {"summary": summary, "protocol": protocol, "test": test, "synthetic": synthetic}
