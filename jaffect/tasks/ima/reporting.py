"""The report of a run or of an evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.report import page
from jaffect.report.page import Section, Table
from jaffect.tasks import sections
from jaffect.tasks.ima import pictures, scoring
from jaffect.tasks.ima.network import Embedded
from jaffect.tasks.ima.scoring import cell
from jaffect.tasks.ima.study import Findings

_DRAWN_ROWS = 500
_NOISE_MEASURES = {"precision": "precision", "recall": "recall", "f1": "F1"}
_MOST_CURVES = 12


def _retrieval(size: str, scores: Mapping[str, Any]) -> Table:
    counts = list(scores[scoring.WEIGHTED]["precision_at"])
    rows = [[name, *map(cell, own["precision_at"].values())] for name, own in scores.items()]
    gains = [cell(gain, "+.3f") for gain in scores[scoring.WEIGHTED]["gain_at"].values()]
    return Table(
        [f"{size}-D", *(f"P@{k}" for k in counts)], [*rows, ["Gain from weighting", *gains]]
    )


def _accuracy(size: str, scores: Mapping[str, Any]) -> Table:
    kinds = list(scores[scoring.WEIGHTED]["accuracy_by_rows"])
    rows = [
        [name, cell(own["accuracy"], ".1%"), *(f"{own['accuracy_by_rows'][k]:.1%}" for k in kinds)]
        for name, own in scores.items()
    ]
    return Table([f"{size}-D", "all rows", *kinds], rows)


def _importance(scores: Mapping[str, Any]) -> Table:
    columns = {"agreement": "Agreement", "mean": "Mean", "rejected": "Under 0.5"}
    columns |= {"precision": "Precision", "recall": "Recall", "f1": "F1", "auc": "AUC"}
    known = {
        name: own | {"agreement": scores.get("agreement", {}).get(name)}
        for name, own in scores["importance"].items()
    }
    keys = [key for key in columns if any(own.get(key) is not None for own in known.values())]
    rows = [
        [name, own["rows"], *("" if own.get(key) is None else f"{own[key]:.3f}" for key in keys)]
        for name, own in known.items()
    ]
    return Table(["Modality", "Rows", *(columns[key] for key in keys)], rows)


def all_tables(scores: Mapping[str, Any]) -> list[Table]:
    by_size = scores["embeddings"].items()
    found = [_retrieval(*one) for one in by_size]
    found += [_accuracy(*one) for one in by_size if "accuracy" in one[1][scoring.WEIGHTED]]
    return [*found, _importance(scores)]


def _maps(findings: Findings, names: Sequence[str]) -> list[Section]:
    rows = np.sort(np.random.default_rng(0).permutation(len(findings.data))[:_DRAWN_ROWS])
    embedded, truth = Embedded(*(x[rows] for x in findings.embedded)), findings.truth.subset(rows)
    tops = findings.network.top_layers(findings.data.subset(rows))
    drawn = pictures.embeddings(names, embedded, truth.labels, truth.noise)
    drawn.append(pictures.top_layers(names, tops, embedded.importance, truth.noise))
    texts = {
        "Embeddings": f"{len(rows)} held-out rows by label, with noise and other labels in grey. "
        "The panels share one t-SNE map, unless the embedding is 2-D.",
        "Noise and fusion": "In red, where doubtful inputs lie, and their rows once fused.",
        "Inside the importance networks": "t-SNE of each network's top layer.",
    }
    return [Section(*text, pictures=[one]) for text, one in zip(texts.items(), drawn, strict=True)]


def results(findings: Findings, measures: Mapping[str, str] = _NOISE_MEASURES) -> list[Section]:
    """The scores and pictures of one split. `measures` are drawn against the prior."""
    scores, names = findings.scores, [each.name for each in findings.network.modalities]
    *tables, weights = all_tables(scores)
    sizes, found = len(scores["embeddings"]), []
    if sizes:
        text = (
            "The share of the K nearest held-out neighbours that have the same label, with 95% "
            f"intervals over groups. At most {scoring.MOST_QUERIES:,} rows are looked up."
        )
        found.append(Section("Retrieval", text, tables[:sizes]))
    if tables[sizes:]:
        text = "A network with two hidden layers, trained on each frozen embedding."
        found.append(Section("Classification", text, tables[sizes:]))
    text = (
        "Agreement is how often a critic that never saw a row prefers its true partner to a random "
        "one; 0.5 is chance. Precision, recall and F1 are for known noise, at a threshold of 0.5."
    )
    drawn = [pictures.histograms(names, findings.embedded.importance)]
    found.append(Section("Importance", text, [weights], drawn))
    if any("f1" in own for by_name in scores.get("sweep", {}).values() for own in by_name.values()):
        text = "The importance networks, trained once for each prior on the same autoencoder."
        found.append(
            Section("The prior", text, pictures=[pictures.sweep(scores["sweep"], measures)])
        )
    return [*found, *_maps(findings, names)]


def write(
    workdir: Path,
    title: str,
    summary: Sequence[str],
    parts: Sequence[Section],
    config: Any,
    curves: Mapping[str, np.ndarray],
) -> None:
    panels = {
        # The first member is the one that is kept, and the last is drawn heavy.
        name: (np.arange(1, len(losses) + 1), losses[:, ::-1])
        for name, losses in list(curves.items())[:_MOST_CURVES]
    }
    text = "Training losses. Thin lines are the critics' other folds, and the other priors."
    ending = [sections.learning_curves(panels, text), sections.settings_table(config)]
    notes = [config.note] if config.note else []
    page.write(workdir / "report.html", title, [*summary, *notes], [*parts, *ending])
