"""The report of an action unit run or evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.metrics import detection
from jaffect.report import page, plots
from jaffect.report.page import Section, Table
from jaffect.tasks import sections
from jaffect.tasks.au.scoring import TITLES, Tested, figure
from jaffect.tasks.au.subjects import Recogniser, Subjects
from jaffect.tasks.au.training import Trained

_MOST_POINTS, _MOST_UNITS_SHOWN, _MOST_LISTED = 800, 12, 200
_MAPPED_FIRST = ("AU2", "AU6", "AU12")  # Figure 3.3 has the first two.


def _by_unit(kind: str, scores: dict[str, Any]) -> Section:
    rows = [
        [unit, own["rows"], own["present"], *(figure(own, name) for name in detection.MEASURES)]
        for unit, own in scores["per_unit"].items()
    ]
    rows.append(["Mean", "", "", *(figure(scores, name) for name in detection.MEASURES)])
    text = (
        "2AFC is the chance that a face with the unit scores above one without it. F1 and accuracy "
        "take a score above 0.5 as present. In brackets, 95% intervals."
    )
    table = Table(["Unit", "Coded", "Present", "2AFC", "F1", "Accuracy"], rows)
    return Section(TITLES[kind], text, [table])


def _domains(metrics: dict[str, Any], kinds: list[str]) -> list[Section]:
    own = [{"trained_on": "", "tested_on": n} | s for n, s in metrics["per_domain"].items()]
    crossed = metrics.get("cross_domain", [])
    if not own:
        return []
    rows = [
        [
            one["trained_on"] or ("all, by folds" if "cross_domain" in metrics else "other data"),
            one["tested_on"],
            sum(unit["2afc"] is not None for unit in one[kinds[-1]]["per_unit"].values()),
            *(figure(one.get(kind, one[kinds[-1]]), "2afc") for kind in kinds),
        ]
        for one in [*crossed, *own]
    ]
    header = ["Trained on", "Tested on", "Units", *(TITLES[kind] for kind in kinds)]
    text = "Mean 2AFC on unseen subjects, over the units that both sides code."
    return [Section("Across domains", text, [Table(header, rows)])]


def _correlations(tested: Tested) -> list[Section]:
    if len(tested.units) < 2:
        return []
    scored = ~np.isnan(tested.scores[:, 0])
    truth, names = tested.labels[scored], [*tested.units, "neutral"]
    sides = {"Labels": truth, "Predictions": np.where(truth < 0, -1, tested.scores[scored] > 0.5)}
    with plots.canvas(10.5, 4.9) as canvas:
        panels = canvas.subplots(1, 2)
        for axes, (title, labels) in zip(panels, sides.items(), strict=True):
            phi = detection.phi(np.column_stack([labels, ~(labels > 0).any(axis=1)]))
            image = axes.imshow(phi, cmap="RdBu_r", vmin=-1, vmax=1)
            axes.set_xticks(range(len(names)), names, rotation=90)
            axes.set_yticks(range(len(names)), names)
            axes.set(title=title, facecolor="grey")
        canvas.colorbar(image, ax=panels, label="φ", shrink=0.8)
        picture = plots.picture(canvas, "Correlations between action units")
    text = "The φ coefficient of each pair on held-out faces (Figure 3.4). Grey is undefined."
    return [Section("Correlations between units", text, pictures=[picture])]


def _maps(tested: Tested, recogniser: Recogniser, subjects: Subjects) -> list[Section]:
    own = np.flatnonzero((tested.folds == 1) & subjects.rows(recogniser.kind)[tested.rows])
    if len(own) < 10:
        return []
    own = np.random.default_rng(0).permutation(own)[:_MOST_POINTS]
    points = recogniser.outputs(subjects, tested.rows[own])[1]
    states = np.array(["absent", "present", "not coded"])[tested.labels[own]]
    order = sorted(enumerate(tested.units), key=lambda unit: unit[1] not in _MAPPED_FIRST)
    panels = {unit: (points, states[:, i]) for i, unit in order[:2]}
    text = (
        f"t-SNE of the shared representation of {len(own)} faces that one network had not seen "
        "(Figure 3.3)."
    )
    legend = ["absent", "present", *["not coded"] * bool((states == "not coded").any())]
    return [Section("Representation", text, pictures=[plots.tsne(panels, legend)])]


def _examples(tested: Tested, count: int) -> list[Section]:
    if not count:
        return []
    side, units = tested.faces.store.shape[1] + 2, tested.units[:_MOST_UNITS_SHOWN]
    titles = ["Present, highest scores", "Present, lowest scores", "Absent, highest scores"]
    sheets = np.full((len(titles), len(units), side, count, side), 255, np.uint8)
    for i in range(len(units)):
        ranked = np.argsort(-tested.scores[:, i])[: np.isfinite(tested.scores[:, i]).sum()]
        present, absent = (ranked[tested.labels[ranked, i] == value] for value in (1, 0))
        for sheet, chosen in zip(sheets, (present, present[::-1], absent), strict=True):
            crops = tested.faces[tested.rows[chosen[:count]]]
            sheet[i, 1:-1, : len(crops), 1:-1] = crops.swapaxes(0, 1)
    with plots.canvas(10.5, 0.5 + len(units) * min(1.5, 3.25 / count)) as canvas:
        for axes, sheet, title in zip(
            canvas.subplots(1, 3, sharey=True), sheets, titles, strict=True
        ):
            axes.imshow(sheet.reshape(len(units) * side, -1), cmap="gray", vmin=0, vmax=255)
            axes.set_yticks((np.arange(len(units)) + 0.5) * side, units)
            axes.set(title=title, xticks=[], frame_on=False)
        picture = plots.picture(canvas, "Example crops")
    text = "Held-out crops: the surest hits, the worst misses and the worst false alarms."
    return [Section("Examples", text, pictures=[picture])]


def _faceless(tested: Tested) -> list[Section]:
    table = tested.faces.table.iloc[tested.rows].query("status != 'ok'").head(_MOST_LISTED)
    rows = [[r.file, r.frame if r.frame >= 0 else "", r.status] for r in table.itertuples()]
    listed = [Table(["File", "Frame", "Reason"], rows)]
    return [Section("Rows with no score", tables=listed, folded=True)] if rows else []


def _columns(curves: Sequence[np.ndarray]) -> np.ndarray:
    longest = max(map(len, curves))
    return np.column_stack([np.r_[own, np.full(longest - len(own), np.nan)] for own in curves])


def training_sections(config: Any, trained: dict[str, dict[str, Trained]]) -> list[Section]:
    panels, searched = {}, config.search.trials or config.train.patience
    for kind in trained["final"]:
        own = [pair[kind] for pair in trained.values() if kind in pair]
        losses = _columns([one.losses[: one.member.settings["steps"]] for one in own])
        panels[f"{TITLES[kind]}: loss"] = (np.arange(len(losses)) + 1, losses)
        if searched:
            steps, scores = (
                own[0].validations[:, 0],
                _columns([one.validations[:, 1] for one in own]),
            )
            panels[f"{TITLES[kind]}: validation"] = (steps, scores)
    text = "A thin line for each fold, and a heavy one for the final model."
    found = [sections.learning_curves(panels, text)]
    if searched:
        chosen = [(name, one) for name, pair in trained.items() for one in pair.values()]
        rows = [[name, one.member.kind, *one.member.settings.values()] for name, one in chosen]
        text = (
            "Each fold chose on its validation subjects, and was then trained again with them. The "
            "final model has the trial that was best on average, and its median step."
        )
        table = Table(["Model", "Network", *chosen[0][1].member.settings], rows)
        found.append(Section("Chosen settings", text, [table]))
    return [*found, sections.settings_table(config)]


def write(
    workdir: Path,
    paths: list[Path],
    metrics: dict[str, Any],
    tested: Tested,
    first_fold: dict[str, Recogniser],
    subjects: Subjects,
    examples: int,
    more: Sequence[Section],
) -> None:
    kinds = tested.kinds
    parts = [
        *(_by_unit(kind, metrics[kind]) for kind in kinds),
        *_domains(metrics, kinds),
        *_correlations(tested),
        *_maps(tested, first_fold.get(kinds[0], first_fold[kinds[-1]]), subjects),
        *_examples(tested, examples),
        *_faceless(tested),
        *more,
    ]
    title = "Facial action units: " + ", ".join(path.resolve().name for path in paths)
    page.write(workdir / "report.html", title, metrics["summary"], parts)
