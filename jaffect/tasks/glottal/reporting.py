"""The dictionary's report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.glottal.learning import Fit
from jaffect.report import page, plots
from jaffect.report.page import Section, Table
from jaffect.tasks.glottal.scoring import METHODS

_ATOMS_SHOWN = 8


def _table(title: str, parts: Mapping[str, Any]) -> Table:
    rows = [
        [
            name,
            own["frames"],
            "{mean:.2f}, {median:.2f} ({sd:.2f})".format(**own["pearson"]),
            "{mean:.1f}, {median:.1f} ({sd:.1f})".format(**own["lsd_db"]),
        ]
        for name, own in parts.items()
    ]
    return Table([title, "Frames", "Pearson", "LSD (dB)"], rows)


def training(fits: Sequence[Fit], frames: np.ndarray) -> Section:
    """The objective of each fold's fit and of the final one, last; and the final atoms."""
    final = fits[-1]
    with plots.canvas(11, 3.3) as figure:
        curves, usage, spectra = figure.subplots(1, 3)
        for fit, count in zip(fits, frames, strict=True):
            style = {"color": "black"} if fit is final else {"color": "C0", "alpha": 0.4}
            curves.plot(np.arange(len(fit.objectives)) + 1, fit.objectives / count, ".-", **style)
        curves.set(title="Equation 4.9, per frame", xlabel="iteration")
        usage.fill_between(np.arange(len(final.usage)) + 1, np.sort(final.usage)[::-1], step="mid")
        usage.set(title="Frames for each atom", xlabel="atoms, most used first")
        common = final.atoms[np.argsort(-final.usage)[: min(_ATOMS_SHOWN, np.sum(final.usage > 0))]]
        response = np.fft.rfft(np.insert(-common, 0, 1, axis=1), 512)
        spectra.plot(np.fft.rfftfreq(512, 1 / SAMPLE_RATE), -20 * np.log10(abs(response)).T, lw=0.9)
        spectra.set(title="The most used vocal tracts", xlabel="Hz", ylabel="dB")
        picture = plots.picture(figure, "The objective, the atoms' use and their spectra")
    text = (
        f"The final dictionary (black; folds are blue) uses {np.sum(final.usage > 0)} of its "
        f"{len(final.usage)} atoms."
    )
    return Section("Training", text, pictures=[picture])


def write(
    workdir: Path, paths: Sequence[Path], metrics: dict[str, Any], more: Sequence[Section] = ()
) -> None:
    """Writes `report.html`: the scores, then `more`."""
    test, synthetic = metrics["test"], metrics["synthetic"]
    sections = [
        Section(
            "The dictionary against IAIF",
            "Flow derivatives are compared in voiced frames of 25 ms. Figures are mean, median "
            "(standard deviation). LSD is log-spectral distortion, at equal power.",
            tables=[
                _table("Held-out recordings", test["per_label"] | {"all": test}),
                _table("Synthetic vowels", synthetic["against_iaif"]),
            ],
        ),
        Section(
            "Every method against the true flow derivative",
            "Synthetic vowels: Liljencrants-Fant pulses through formant resonators, with noise.",
            tables=[_table(METHODS[name], own) for name, own in synthetic["against_truth"].items()],
        ),
    ]
    title = "Glottal dictionary: " + ", ".join(path.resolve().name for path in paths)
    page.write(workdir / "report.html", title, metrics["summary"], [*sections, *more])
