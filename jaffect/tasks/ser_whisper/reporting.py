"""The sections that a linear head adds to a speech emotion report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from jaffect.models.discriminant import Head
from jaffect.report import plots
from jaffect.report.page import Section, Table
from jaffect.tasks.sections import settings_table
from jaffect.tasks.ser import reporting
from jaffect.tasks.ser.scoring import percent


def _calibration(bins: list[dict[str, Any]]) -> Section:
    rows = [
        [
            f"{b['from']:.0%} to {b['to']:.0%}",
            b["rows"],
            *map(percent, (b["confidence"], b["accuracy"])),
        ]
        for b in bins
    ]
    confidence, accuracy, counts = np.array(
        [[b["confidence"], b["accuracy"], b["rows"]] for b in bins]
    ).T
    with plots.canvas(5.5, 3.8) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="grey", linewidth=0.8)
        axes.scatter(confidence, accuracy, 10 + 300 * counts / counts.sum(), clip_on=False)
        axes.set(xlabel="confidence", ylabel="accuracy", xlim=(0, 1), ylim=(0, 1))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
        picture = plots.picture(figure, "Accuracy against confidence")
    text = (
        "Held-out recordings, by the probability of the predicted class. Calibrated probabilities "
        "lie on the diagonal. This holds for data like this corpus, and not for other data."
    )
    header = ["Probability", "Recordings", "Confidence", "Accuracy"]
    return Section("Calibration", text, [Table(header, rows)], [picture])


def _strengths(strengths: Sequence[float], heads: Sequence[Head]) -> Section:
    names = [*range(1, len(heads)), "final"]
    rows = [
        [name, f"{head.strength:g}", f"{head.temperature:.3g}"]
        for name, head in zip(names, heads, strict=True)
    ]
    order = np.argsort(strengths)
    x, y = np.array(strengths)[order], np.array([head.losses[order] for head in heads])
    with plots.canvas(5.5, 3.8) as figure:
        axes = figure.subplots()
        axes.semilogx(x, y[:-1].T, color="C0", alpha=0.45, linewidth=0.8)
        axes.semilogx(x, y[-1], color="black", marker=".")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel="strength", ylabel="validation cross-entropy")
        picture = plots.picture(figure, "Validation loss against strength")
    text = (
        "Each fold chose its strength and temperature without its test rows. Its train and "
        "validation groups took turns to validate, and the head was then fitted on both; but a "
        "given validation set, or one from the held-out session, only validated. A thin line for "
        "each fold, and a heavy one for the final head."
    )
    return Section(
        "Regularisation", text, [Table(["Fold", "Strength", "Temperature"], rows)], [picture]
    )


def write(
    workdir: Path, paths: list[Path], config: Any, metrics: dict[str, Any], heads: Sequence[Head]
) -> None:
    sections = [
        _calibration(metrics["calibration"]["bins"]),
        _strengths(config.head.strengths, heads),
        settings_table(config),
    ]
    reporting.write(workdir, paths, metrics, sections)
