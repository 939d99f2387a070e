"""Scores embeddings and importances against labels that training never saw."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaffect import metrics
from jaffect.metrics import noise_finding, retrieval
from jaffect.models import ima
from jaffect.tasks.ima.network import Embedded

MOST_QUERIES = 20_000
MOST_CLASSES = 1000
WEIGHTED, UNWEIGHTED = "IMA, weighted fusion", "IMA, unweighted fusion"
_MOST_RESAMPLED = 300


class Truth(NamedTuple):
    """What is known of the rows.

    Attributes:
      labels: [rows], text; empty where unknown.
      noise: [rows, modalities]: 1 for noise, 0 for signal, NaN where unknown.
      sources: [rows]; retrieval ignores neighbours from a row's own source.
      counted: [rows, modalities], which inputs count in the finding of noise; by default, all.
    """

    labels: np.ndarray
    noise: np.ndarray
    sources: np.ndarray | None = None
    counted: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> "Truth":
        return jax.tree.map(lambda array: array[rows], self)


def views(names: Sequence[str], weighted: Embedded, plain: Embedded) -> dict[str, np.ndarray]:
    """The embeddings of thesis section 5.4.2. `plain` weighs all that is present alike."""
    return {
        WEIGHTED: weighted.joint,
        UNWEIGHTED: plain.joint,
        "IMA, early fusion": plain.codes.reshape(len(plain.codes), -1),
    } | {f"IMA, {name} view": plain.codes[:, j] for j, name in enumerate(names)}


def baseline_views(kind: str, modalities: Sequence[ima.Modality], x: np.ndarray) -> dict:
    if kind != "vae":
        return {{"mvae": "MVAE", "jmvae": "JMVAE-KL"}[kind]: x}
    parts = zip(modalities, np.split(x, len(modalities), axis=1), strict=True)
    return {f"VAE, {each.name}": part for each, part in parts} | {"VAEs, early fusion": x}


def mean_with_interval(values: np.ndarray, groups: np.ndarray) -> dict[str, Any]:
    """The mean of `[rows]`, without NaN, and a 95% interval that resamples whole groups."""
    known = ~np.isnan(values)
    if not known.any():
        return {"value": None, "interval": None}
    # Very many groups are merged, which keeps them whole and the resampling quick.
    units = pd.factorize(groups[known])[0] % _MOST_RESAMPLED
    sums = np.stack([np.bincount(units, values[known]), np.bincount(units)], axis=1)
    ends = metrics.bootstrap(sums, lambda totals: totals[:, 0] / totals[:, 1], draws=1000)
    interval = None if np.isnan(ends).any() else ends.tolist()
    return {"value": float(values[known].mean()), "interval": interval}


def retrieve(
    embeddings: Mapping[str, np.ndarray], truth: Truth, groups: np.ndarray, counts: Sequence[int]
) -> dict[str, dict[str, Any]]:
    """Precision at each K among labelled rows; for weighted fusion, also its gain."""
    rows = len(truth.labels)
    asked = np.sort(np.random.default_rng(0).permutation(rows)[:MOST_QUERIES])
    labels = pd.factorize(truth.labels)[0]
    precisions = {
        name: retrieval.precision_at(points, labels, counts, truth.sources, asked)
        for name, points in embeddings.items()
    }

    def by_count(values: np.ndarray) -> dict[str, Any]:
        columns = zip(counts, values.T, strict=True)
        return {str(k): mean_with_interval(own, groups[asked]) for k, own in columns}

    found = {name: {"precision_at": by_count(values)} for name, values in precisions.items()}
    found[WEIGHTED]["gain_at"] = by_count(precisions[WEIGHTED] - precisions[UNWEIGHTED])
    return found


def accuracy(
    right: np.ndarray, noise: np.ndarray, groups: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    """Over all rows; and, if noise is known, over clean rows and over each modality's noise."""
    kinds = {f"noisy {name}": own == 1 for name, own in zip(names, noise.T, strict=True)}
    kinds = {name: rows for name, rows in kinds.items() if rows.any()}
    kinds = {"clean": ~np.any(list(kinds.values()), axis=0)} | kinds if kinds else {}
    return {
        "accuracy": mean_with_interval(right.astype(float), groups),
        "accuracy_by_rows": {
            k: float(right[rows].mean()) for k, rows in kinds.items() if rows.any()
        },
    }


def importances(
    names: Sequence[str], importance: np.ndarray, truth: Truth
) -> dict[str, dict[str, Any]]:
    """For each modality, how it is weighted where it is present, and how well noise is found."""
    found: dict[str, dict[str, Any]] = {}
    counted = truth.noise if truth.counted is None else np.where(truth.counted, truth.noise, np.nan)
    for name, own, noise in zip(names, importance.T, counted.T, strict=True):
        present, found[name] = own > 0, {"rows": int(np.sum(own > 0))}
        if present.any():
            found[name]["mean"] = float(own[present].mean(dtype=np.float64))
            found[name]["rejected"] = float(np.mean(own[present] < noise_finding.THRESHOLD))
        known = present & ~np.isnan(noise)
        if noise[known].any():
            found[name] |= noise_finding.summarise(own[known], noise[known] == 1)
    return found


def cell(score: Mapping[str, Any] | None, form: str = ".3f") -> str:
    """A mean with its interval, as text."""
    if not score or score["value"] is None:
        return "n/a"
    ends = " ({:{f}} to {:{f}})".format(*score["interval"], f=form) if score["interval"] else ""
    return f"{score['value']:{form}}{ends}"


def summary(found: Mapping[str, Any]) -> list[str]:
    """A few lines on the first embedding size of one split's scores."""
    lines = []
    for size, scores in list(found["embeddings"].items())[:1]:
        ours, plain = scores[WEIGHTED], scores[UNWEIGHTED]["precision_at"]
        parts = [
            f"P@{k} {cell(score)}, against {plain[k]['value']:.3f} unweighted"
            for k, score in ours["precision_at"].items()
            if score["value"] is not None
        ]
        parts += [f"accuracy {cell(ours['accuracy'], '.1%')}"] if "accuracy" in ours else []
        lines += [f"Weighted fusion in {size}-D: {'; '.join(parts)}."] * bool(parts)
    for name, own in found["importance"].items():
        if own["rows"]:
            line = f"{name}: mean importance {own['mean']:.2f}, {own['rejected']:.1%} under 0.5"
            if own.get("auc") is not None:
                line += f"; noise found with F1 {own['f1']:.3f} and AUC {own['auc']:.3f}"
            lines.append(f"{line}.")
    return lines
