"""Scores a saved model on other data."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np

from jaffect.data import batches, cache, corpus, kinds, manifest, sources, splits, tables
from jaffect.errors import InputError
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.ser import scoring


class Classifier(Protocol):
    """What `evaluate` needs of a model."""

    labels: list[str]
    description: dict[str, Any]
    kind: kinds.Kind

    @property
    def digest(self) -> str: ...

    def score_rows(self, clips: batches.Clips) -> np.ndarray: ...


def evaluate(model: Classifier, paths: list[Path], workdir: Path) -> workdirs.Result:
    from jaffect.tasks.ser import reporting  # Plotting is slow to import, and `predict` needs none.

    everything, notes = sources.labelled(paths), []
    rows = [row for row in everything if row.label or row.problem]
    if any(row.split == "test" for row in rows):
        rows = [row for row in rows if row.split == "test"]
    if not rows:
        raise InputError("the data has no labels to score against; `predict` needs none")
    if left_out := len(everything) - len(rows):
        notes.append(f"{left_out} rows have no label or are outside the test split: not scored.")
    index = {manifest.folded(label): i for i, label in enumerate(model.labels)}
    if unknown := sorted(
        {r.label for r in rows if r.label and manifest.folded(r.label) not in index}
    ):
        raise InputError(
            f"the data has labels that the model does not: {', '.join(unknown)}. "
            f"It knows {', '.join(model.labels)}"
        )
    digests, training = cache.digests(rows), model.description["training"]
    if seen := set(digests) & set(training["recordings"]):
        raise InputError(
            f"the model was trained on {len(seen)} of these {len(rows)} recordings, so they are no "
            "test of it. Its held-out score is in its own work directory's report"
        )
    unit, groups = splits.grouping(rows)
    if shared := sorted(set(groups.tolist()) & set(training["groups"])):
        notes.append(
            f"The training data also had {unit} {', '.join(shared)}. "
            "If those are the same people, this score is not speaker-independent."
        )
    clips = corpus.load(rows, digests, model.kind, splits.problems(rows, "kfold"))
    identity = {"model": model.digest, "data": scoring.fingerprint(rows, digests)}
    with workdirs.claim(workdir, identity, paths):
        scores = model.score_rows(clips)
        truth = np.array([index[manifest.folded(row.label)] for row in rows])
        protocol = "a saved model on other data"
        metrics = scoring.measure(
            truth, scores, groups, model.labels, unit=unit, protocol=protocol, notes=notes
        )
        table = scoring.predictions(rows, np.zeros(len(rows), int), scores, model.labels)
        tables.write(workdir / "predictions.csv", table)
        reporting.write(workdir, paths, metrics, [])
        return workdirs.finish(workdir, metrics)
