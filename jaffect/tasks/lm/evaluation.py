"""Scores a saved language model, and its baseline, on other text."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import tables
from jaffect.data.text import splitting
from jaffect.data.text.corpus import Text
from jaffect.data.text.streams import Stream
from jaffect.errors import InputError
from jaffect.tasks import workdir as workdirs
from jaffect.tasks.lm import preparation, scoring
from jaffect.tasks.lm.model import TextModel

_MOST_SEEN = 0.2


def refuse_training_text(text: Text, model: TextModel) -> None:
    known, passages = model.weights["passages"], text.passages()
    seen = np.isin(passages[passages <= known[-1]], known)
    if seen.sum() >= 3 and seen.mean() > _MOST_SEEN:
        raise InputError(
            f"the model was trained on about {seen.mean():.0%} of the text to be tested, so that "
            "is no test of it. Its held-out score is in its own work directory's report"
        )


def record(
    model: TextModel,
    text: Text,
    stream: Stream,
    losses: Mapping[str, np.ndarray],
    groups: splitting.Groups,
    protocol: str,
    workdir: Path,
) -> dict[str, Any]:
    """Writes `predictions.csv`, and gives the metrics."""
    tables.write(workdir / "predictions.csv", scoring.predictions(text, losses, model.system))
    categories = scoring.word_categories(model.vocabulary, model.weights["categories"])
    return scoring.measure(text, stream.word, losses, categories, groups, model.system, protocol)


def evaluate(model: TextModel, paths: list[Path], workdir: Path) -> workdirs.Result:
    """Scores the data's own test part, if it names one; otherwise all of it."""
    from jaffect.tasks.lm import reporting  # Plotting is slow to import.

    text = preparation.in_order(model.read(paths))
    tested, protocol = np.flatnonzero(text.utterances["split"] == "test"), "all of the data"
    if len(tested):
        text, protocol = text.take(tested), "the data's own test part"
    refuse_training_text(text, model)
    groups, training = splitting.grouping(text, most_share=0.5), model.description["training"]
    names = groups.names(text, np.arange(len(groups.numbers)))
    if shared := sorted(set(names) & set(training["groups"] * (groups.unit == training["unit"]))):
        note = (
            f"The training data also had {groups.unit} {', '.join(shared[:20])}. "
            "If those are the same, this score is not independent of them."
        )
        text = dataclasses.replace(text, notes=[*text.notes, note])

    def work() -> dict[str, Any]:
        stream = model.stream(text)
        losses = {name: model.network(name).losses(stream) for name in model.systems}
        found = record(model, text, stream, losses, groups, f"a saved model on {protocol}", workdir)
        reporting.write(workdir, paths, found, [])
        return found

    identity = {"model": model.digest, "data": text.fingerprint}
    return workdirs.run_once(workdir, identity, paths, work)
