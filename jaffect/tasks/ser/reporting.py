"""The sections of a speech emotion report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect import engine
from jaffect.data import batches
from jaffect.engine.devices import Tree
from jaffect.report import page, plots
from jaffect.report.page import Section, Table
from jaffect.tasks import sections
from jaffect.tasks.ser.network import Network
from jaffect.tasks.ser.scoring import percent

_MOST_POINTS = 1000
_MOST_BARS = 60
_CURVES = {
    "pretrain": "Autoencoder {}: squared error",
    "classify": "Classifier: training loss",
    "embed": "Recurrent autoencoder: squared error",
}


def learning_curves(outcomes: Mapping[str, engine.Outcome], validation_steps: list[int]) -> Section:
    panels = {}
    for stage, outcome in outcomes.items():
        kind, _, number = stage.partition("_")
        steps = np.arange(1, len(outcome.losses) + 1)
        panels[_CURVES[kind].format(number)] = (steps, outcome.losses)
        if stage == "classify":
            panels["Classifier: validation loss"] = (
                np.array(validation_steps),
                outcome.validations,
            )
    text = (
        "A thin line for each fold, and a heavy one for the final model. The final model has no "
        "validation data, so its validation line is the folds' mean."
    )
    return sections.learning_curves(panels, text)


def embedding_maps(
    network: Network, weights: Tree, clips: batches.Clips, labels: np.ndarray, classes: list[str]
) -> Section:
    rng = np.random.default_rng(0)
    shown = clips.subset(rng.permutation(np.flatnonzero(labels[clips.rows] >= 0))[:_MOST_POINTS])
    each, names = _MOST_POINTS // len(shown), np.array(classes)[labels[shown.rows]]
    frames = [rng.permutation(codes)[:each] for codes in network.frame_codes(weights, shown)]
    maps = {
        "Frames: the encoder": (np.concatenate(frames), np.repeat(names, [len(f) for f in frames])),
        "Utterances: the recurrent autoencoder": (network.embeddings(weights, shown), names),
    }
    text = (
        "t-SNE of the final model's embeddings of its own training data. It shows what the model "
        "learnt, and is no evidence about unseen speakers."
    )
    return Section("Embeddings", text, pictures=[plots.tsne(maps, classes)])


def _scores(metrics: dict[str, Any]) -> list[Section]:
    test, unit = metrics["test"], metrics["unit"]
    by_class = [
        [name, own["rows"], percent(own["accuracy"], own["interval"])]
        for name, own in test["per_class"].items()
    ]
    parts = [
        Section(
            "Scores by class",
            "Unweighted accuracy (UAR) is the mean of these. Weighted accuracy is the share of all "
            "recordings that were right.",
            tables=[Table(["Class", "Recordings", "Accuracy (95% interval)"], by_class)],
            pictures=[plots.confusion(np.array(test["confusion"]), metrics["labels"])],
        )
    ]
    if groups := test["per_group"]:
        by_group = [
            [
                name,
                own["rows"],
                *(percent(own[f"{n}_accuracy"]) for n in ("unweighted", "weighted")),
            ]
            for name, own in groups.items()
        ]
        values = {name: own["unweighted_accuracy"] for name, own in groups.items()}
        few = len(values) <= _MOST_BARS
        parts.append(
            Section(
                f"Scores by {unit}",
                tables=[
                    Table([unit.capitalize(), "Recordings", "Unweighted", "Weighted"], by_group)
                ],
                pictures=[plots.bars(values, unit, "unweighted accuracy")] if few else [],
                folded=not few,
            )
        )
    return parts


def write(
    workdir: Path, paths: list[Path], metrics: dict[str, Any], more: Sequence[Section]
) -> None:
    """Writes `report.html`: the scores, then `more`."""
    title = "Speech emotion: " + ", ".join(path.resolve().name for path in paths)
    page.write(workdir / "report.html", title, metrics["summary"], [*_scores(metrics), *more])
