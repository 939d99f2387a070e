"""A language model's report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import LogFormatter, PercentFormatter

from jaffect.models.language import AFFECTS
from jaffect.report import page, plots
from jaffect.report.page import Picture, Section, Table
from jaffect.tasks import sections
from jaffect.tasks.lm.model import TextModel
from jaffect.tasks.lm.scoring import TITLES, gain, perplexity
from jaffect.tasks.lm.training import Trained

_MAPPED = 120  # Words of each category in the t-SNE map.
_EXAMPLE_STRENGTH = 3


def _systems(found: dict[str, Any]) -> Section:
    rows = [
        [
            TITLES[name],
            f"{own.get('validation_perplexity', np.nan):.2f}",
            perplexity(own),
            gain(own),
        ]
        for name, own in found["systems"].items()
    ]
    header = ["Model", "Validation perplexity", "Test perplexity", "Gain over the baseline"]
    shown = [0, *([1] if "validation" in found else []), 2, *([3] if rows[1:] else [])]
    table = Table([header[i] for i in shown], [[row[i] for i in shown] for row in rows])
    text = (
        "The models start from the same seed and see the same batches. A gain is the share by "
        "which perplexity falls; its interval is paired, and does not cover a change of seed."
    )
    return Section("Perplexity", text * (len(rows) > 1), [table])


def _categories(found: dict[str, Any]) -> Section:
    others = list(found["systems"])[1:]
    rows = [
        [name, f"{own['share']:.2%}", f"{own['systems']['baseline']['perplexity']:,.2f}"]
        + [gain(own["systems"][system]) for system in others]
        for name, own in found["categories"].items()
    ]
    header = ["Predicted token", "Share", "Baseline", *(f"Gain of {TITLES[s]}" for s in others)]
    text = "As in the thesis's Table 6.5. A word counts in the first category that it belongs to."
    return Section("Perplexity by word category", text, [Table(header, rows)])


def _series(study: list[dict[str, Any]], affect: str) -> tuple[list[float], list[dict[str, Any]]]:
    cells = [cell for cell in study if cell["affect"] == affect]
    return [cell["strength"] for cell in cells], cells


def _ratings(study: list[dict[str, Any]]) -> Picture:
    with plots.canvas(7.2, 4.8) as figure:
        *panels, spare = figure.subplots(2, 3, sharey=True).flat
        for axes, affect in zip(panels, AFFECTS, strict=True):
            strengths, cells = _series(study, affect)
            for k, judged in enumerate(AFFECTS):
                style = {"linewidth": 2.8, "marker": "o"} if judged == affect else {"linewidth": 1}
                axes.plot(strengths, [cell["judged"][judged] for cell in cells], f"C{k}", **style)
            axes.set(title=f"asked for {affect}", xlabel="strength β", ylim=(0, 1))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        handles = [axes.lines[k] for k, axes in enumerate(panels)]
        spare.legend(handles, AFFECTS, title="share judged as", loc="center", frameon=False)
        spare.set_axis_off()
        return plots.picture(figure, "A classifier's verdicts against the strength")


def _fluency(study: list[dict[str, Any]]) -> Picture:
    with plots.canvas(5.5, 3.8) as figure:
        axes = figure.subplots()
        for affect in AFFECTS:
            strengths, cells = _series(study, affect)
            values = [cell["baseline_perplexity"] for cell in cells]
            axes.semilogy(strengths, values, marker="o", label=affect)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
        axes.set(xlabel="strength β", ylabel="perplexity under the baseline")
        axes.legend(frameon=False)
        return plots.picture(figure, "Fluency against the strength")


def _study_tables(study: list[dict[str, Any]]) -> list[Table]:
    """The share of sentences that are judged as asked; and their fluency and length."""
    strengths = [f"β = {strength:g}" for strength in _series(study, AFFECTS[0])[0]]
    cells = {
        "Judged as asked": lambda cell: f"{cell['judged'][cell['affect']]:.1%}",
        "Perplexity (words)": "{baseline_perplexity:.0f} ({mean_words:.0f})".format_map,
    }
    return [
        Table([title, *strengths], [[a, *map(cell, _series(study, a)[1])] for a in AFFECTS])
        for title, cell in cells.items()
    ]


def _study(found: dict[str, Any]) -> list[Section]:
    study = found["ratings"]
    strengths, (shares, fluency) = _series(study, AFFECTS[0])[0], _study_tables(study)
    shown = min(strengths, key=lambda strength: abs(strength - _EXAMPLE_STRENGTH))
    examples = [
        [sentence, cell["affect"]]
        for cell in study
        if cell["strength"] == shown
        for sentence in cell["examples"]
    ]
    judged = (
        f"The thesis's Figure 6.2, with a model in place of raters. Of {study[0]['sentences']} "
        "sentences for each point, the share that a classifier assigns to the category. It was "
        "trained on GoEmotions (English; Demszky et al., 2020), without the lexicon. For a study "
        "with people, rating_sheet.csv has shuffled sentences, and rating_key.csv their settings."
    )
    fluent = (
        "The thesis's Figure 6.3, with a model in place of raters: the perplexity of the generated "
        "words under the baseline. Lower is more fluent; emotional words are rare, so it also "
        "rises for sound sentences. In brackets, the mean number of words generated."
    )
    added = ", ".join(f"{affect} {energy:.2f}" for affect, energy in found["top_up"].items())
    learnt = (
        "Where the training text says too little about a category, generation adds energy to its "
        f"words (for each unit of β: {added}). That has no part in any perplexity. These are the "
        "ratings without it, as the thesis generates and as --learnt_only does."
    )
    first = "The first sentence drawn for each beginning; none was chosen or left out."
    return [
        Section("Affect against strength (model-rated)", judged, [shares], [_ratings(study)]),
        Section("Fluency against strength (model-rated)", fluent, [fluency], [_fluency(study)]),
        Section("The learnt term alone", learnt, _study_tables(found["learnt_only"])),
        Section(f"Sentences at β = {shown:g}", first, [Table(["Sentence", "Affect"], examples)]),
    ]


def _word_map(model: TextModel) -> list[Section]:
    own, labels = model.weights["categories"], ["no affect", *AFFECTS]
    narrowest = np.frexp(own)[1]  # The highest bit: anger, sad and anxiety come after negative.
    chosen = np.concatenate([np.flatnonzero(narrowest == k)[:_MAPPED] for k in range(len(labels))])
    points = model.word_embeddings()[chosen]
    if len(chosen) < 10 or not points.std(axis=0).any():
        return []
    names = np.array(labels)[narrowest[chosen]]
    labels = [*AFFECTS, labels[0]]  # In the colours of the other figures.
    picture = plots.tsne({f"{TITLES[model.system]}'s V": (points, names)}, labels)
    text = (
        f"t-SNE of the term's word embeddings, for up to {_MAPPED} common words of each category."
    )
    if model.system == "affect_lm" and model.description["shape"]["affect"]["pooled"]:
        text += (
            " Words of a category share a part of their embedding, so some clustering is built in; "
            "with affect.pooled=false it is all learnt."
        )
    return [Section("Word embeddings", text, pictures=[picture])]


def _grid(found: dict[str, Any]) -> Section:
    rows = [
        [
            TITLES[row["system"]],
            *(f"{row[key]:g}" for key in ("strength", "shrinkage", "learning_rate", "dropout")),
            row["step"],
            f"{row['validation_perplexity']:.2f}" if row["validation_perplexity"] else "diverged",
            "chosen" * row["chosen"],
        ]
        for row in found["grid"]
    ]
    header = ["Model", "β", "Shrinkage", "Learning rate", "Dropout", "Best step", "Perplexity", ""]
    folded = len(rows) == len(found["systems"])
    return Section(
        "Settings tried on the validation text", tables=[Table(header, rows)], folded=folded
    )


def _curves(stages: Sequence[Trained]) -> Section:
    panels = {}
    for name, stage in zip(("text", "speech"), stages, strict=False):
        heavy = stage.best("speech_lm" if name == "speech" else stage.members[-1].system)
        order = np.argsort(np.arange(len(stage.members)) == heavy, kind="stable")
        losses, validations = stage.outcome.losses[:, order], stage.outcome.validations[:, order]
        panels[f"{name}: training loss"] = np.arange(len(losses)) + 1, losses
        panels[f"{name}: validation loss"] = np.array(stage.validation_steps), validations
    text = (
        "Nats for each token. The heavy line is the chosen model, and the thin ones are the rest."
    )
    return sections.learning_curves(panels, text)


def of_training(
    config: Any, model: TextModel, found: dict[str, Any], stages: Sequence[Trained]
) -> list[Section]:
    """The sections that only a training run has."""
    return [
        *(_study(found["study"]) if "study" in found else []),
        *(_word_map(model) if model.system != "baseline" else []),
        _grid(found),
        _curves(stages),
        sections.settings_table(config),
    ]


def write(workdir: Path, paths: list[Path], found: dict[str, Any], more: list[Section]) -> None:
    title = f"Language model on {', '.join(path.name for path in paths)}"
    parts = [_systems(found), _categories(found), *more]
    page.write(workdir / "report.html", title, found["summary"], parts)
