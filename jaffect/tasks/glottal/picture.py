"""A picture of one recording's glottal source."""

import numpy as np

from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.glottal import closures, cycles
from jaffect.glottal.adaptive import Source
from jaffect.report import plots
from jaffect.report.page import Picture

_CYCLES_SHOWN = 6


def _clearest(found: closures.Excitation, measured: cycles.Cycles, speech: np.ndarray) -> slice:
    """A few cycles where the voice is loud and periodic."""
    levels = [speech[end - period : end].std() for end, period in zip(*measured[:2], strict=True)]
    best = np.argmax(levels * found.pitch.strength[measured.ends // HOP])
    half = _CYCLES_SHOWN * measured.periods[best] // 2
    return slice(max(0, measured.ends[best] - half), measured.ends[best] + half)


def draw(
    speech: np.ndarray,
    source: Source,
    found: closures.Excitation,
    measured: cycles.Cycles,
    start: float,
    title: str,
) -> Picture:
    """All of a stretch that begins at `start` seconds, beside a few of its cycles."""
    times, near = start + np.arange(len(speech)) / SAMPLE_RATE, _clearest(found, measured, speech)
    hops = speech[: len(speech) // HOP * HOP].reshape(-1, HOP)
    unvoiced = ~found.pitch.voiced[: len(hops)]
    with plots.canvas(11, 5.6) as figure:
        figure.suptitle(title)
        whole, close = figure.subplots(3, 2, sharex="col", width_ratios=(3, 2)).T
        hop_times = times[::HOP][: len(hops)]
        whole[0].fill_between(hop_times, hops.min(axis=1), hops.max(axis=1), lw=0.5, color="C0")
        whole[0].axvspan(*times[near][[0, -1]], color="C1", alpha=0.6)
        whole[0].set(title="Unvoiced stretches are grey", ylabel="speech", xlim=times[[0, -1]])
        tracks = {"F0 (Hz)": SAMPLE_RATE / measured.periods, "NAQ": measured.values[:, 0]}
        for axes, (name, values) in zip(whole[1:], tracks.items(), strict=True):
            axes.plot(times[measured.ends], values, ".", markersize=3)
            axes.set(ylabel=name)
        for axes in whole:
            full = axes.get_xaxis_transform()
            axes.fill_between(
                hop_times, 0, unvoiced, step="mid", color="0.9", transform=full, zorder=0
            )
        instants = times[
            found.closures[(found.closures >= near.start) & (found.closures < near.stop)]
        ]
        waves = {"speech": speech, "flow": source.flow, "flow derivative": source.derivative}
        for axes, (name, wave) in zip(close, waves.items(), strict=True):
            axes.plot(times[near], wave[near], linewidth=1.2)
            axes.vlines(instants, 0, 1, "C1", "dotted", transform=axes.get_xaxis_transform())
            axes.set(ylabel=name, yticks=[])
        close[0].set(title="The orange stretch; closures are dotted")
        close[2].ticklabel_format(axis="x", useOffset=False)
        close[2].locator_params("x", nbins=5)
        for axes in (whole[2], close[2]):
            axes.set(xlabel="seconds")
        return plots.picture(figure, f"The glottal source of {title}")
