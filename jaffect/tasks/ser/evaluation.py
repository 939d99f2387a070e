"""Scores a saved model on other data."""

import collections
import itertools
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaffect import metrics
from jaffect.data import batches, cache, corpus, emotions, kinds, sketches, sources, splits, tables
from jaffect.data.manifest import Row
from jaffect.errors import InputError
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ser import scoring


class Scorer(Protocol):
    """What `evaluate` needs of a model."""

    labels: list[str]
    description: dict[str, Any]
    kind: kinds.Kind

    @property
    def digest(self) -> str: ...

    def score_rows(self, clips: batches.Clips) -> np.ndarray: ...


def _labelled(paths: list[Path], notes: list[str]) -> list[Row]:
    everything = sources.labelled(paths, notes)
    rows = [row for row in everything if row.label or row.problem]
    if any(row.split == "test" for row in rows):
        rows = [row for row in rows if row.split == "test"]
    if not rows:
        raise InputError("the data has no labels to score against; `predict` needs none")
    if left_out := len(everything) - len(rows):
        notes.append(f"{left_out} rows have no label or are outside the test split: not scored.")
    return rows


def _classes(rows: list[Row], known: list[str], notes: list[str]) -> dict[str, Any]:
    """How the data's labels meet the model's, as `metrics.json` records it."""
    counts = collections.Counter(row.label for row in rows if row.label)
    mapped = emotions.match(sorted(counts), known)
    if counts and not mapped:
        raise InputError(
            f"the data has only labels that the model does not: {', '.join(sorted(counts)[:20])}. "
            f"It knows {', '.join(known)}; give the data's labels those names"
        )
    if renamed := [f"{label} as {name}" for label, name in mapped.items() if label != name]:
        notes.append(f"Labels read by the model's names: {', '.join(renamed)}.")
    if left_out := {label: counts[label] for label in sorted(counts) if label not in mapped}:
        listed = ", ".join(f"{label} ({count})" for label, count in left_out.items())
        notes.append(
            f"Left out {sum(left_out.values())} of {counts.total()} recordings, whose labels the "
            f"model does not have: {listed}."
        )
    absent = [name for name in known if name not in mapped.values()]
    return {"mapped": mapped, "left_out": left_out, "absent": absent}


def refuse_training_data(rows: list[Row], digests: list[str], training: dict[str, Any]) -> None:
    seen = np.isin(digests, training["recordings"])
    if "sketches" in training:
        seen |= sketches.among(sketches.of(rows), training["sketches"])
    if seen.any():
        raise InputError(
            f"the model was trained on {seen.sum()} of these {len(rows)} recordings, or on copies "
            f"of them (the first is {rows[seen.argmax()].file}), so they are no test of it. Its "
            "held-out score is in its own work directory's report, or in its model card"
        )


def evaluate(model: Scorer, paths: list[Path], workdir: Path) -> workdirs.Result:
    """Scores the classes that the model and the data share, and says what that leaves out."""
    from jaffect.tasks.ser import reporting  # Plotting is slow to import, and `predict` needs none.

    notes: list[str] = []
    rows = _labelled(paths, notes)
    classes = _classes(rows, model.labels, notes)
    rows = [row for row in rows if row.label not in classes["left_out"]]
    digests, training = cache.digests(rows), model.description["training"]
    refuse_training_data(rows, digests, training)
    unit, groups = splits.grouping(rows)
    notes += splits.overlap(unit, groups, training["groups"])
    clips = corpus.load(rows, digests, model.kind, splits.problems(rows, "kfold"))
    identity = {"model": model.digest, "data": cache.fingerprint(rows, digests)}

    def work() -> dict[str, Any]:
        scores, labels = model.score_rows(clips), model.labels
        names = [classes["mapped"][row.label] for row in rows]
        # A choice among one class would always be right.
        if classes["absent"] and len(set(names)) > 1:
            truth = np.array([labels.index(name) for name in names])
            counts = metrics.confusion(truth, scores.argmax(1), np.zeros_like(truth), len(labels))
            classes["unrestricted_unweighted_accuracy"] = free = float(
                metrics.unweighted(counts[0])
            )
            notes.append(
                f"The data has no {', '.join(classes['absent'])}, so the model chose among the "
                f"{len(set(names))} shared classes. Choosing among all its {len(labels)}, its "
                f"unweighted accuracy is {scoring.percent(free)}."
            )
            kept = ~np.isin(labels, classes["absent"])
            labels, scores = list(itertools.compress(labels, kept)), scores[:, kept] + 1e-300
            scores /= scores.sum(axis=1, keepdims=True)
        truth, protocol = np.array([labels.index(n) for n in names]), "a saved model on other data"
        found = scoring.measure(
            truth, scores, groups, labels, unit=unit, protocol=protocol, notes=notes
        )
        table = scoring.predictions(rows, np.zeros(len(rows), int), scores, labels)
        if table["label"].tolist() != names:
            table = table.assign(label=names, original_label=table["label"])
        tables.write(workdir / "predictions.csv", table)
        reporting.write(workdir, paths, found, [])
        return found | {"classes": classes}

    return workdirs.run_once(workdir, identity, paths, work)
