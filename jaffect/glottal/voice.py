"""Voice quality every 10 ms, on COVAREP's grid: frame t is centred on sample 80 + 160 t."""

from typing import NamedTuple

import numpy as np

from jaffect.dsp import framing, residual, spectra
from jaffect.dsp.framing import HOP, WINDOW
from jaffect.dsp.pitch import Pitch
from jaffect.dsp.tiling import Clips
from jaffect.glottal import adaptive, closures, cycles, wavelets

COLUMNS = ("F0", "VUV", *cycles.MEASURES, "peakSlope", *(f"MFCC_{i}" for i in range(13)))

_SAME_PITCH = 0.2  # Two estimates that differ by less than this share are of one voice.
_mfcc = framing.over_clips(spectra.mfcc)


class Analysis(NamedTuple):
    excitation: closures.Excitation
    cycles: cycles.Cycles


def analyse(clips: Clips) -> list[Analysis]:
    """Finds the cycles of 16 kHz clips, and measures them on pitch-synchronous IAIF."""
    clips = [residual.at_full_scale(clip)[0] for clip in clips]
    found = closures.excitation(clips)
    upright = [own.polarity * clip for own, clip in zip(found, clips, strict=True)]
    sources = adaptive.pitch_synchronous(upright, [own.closures for own in found])
    return [Analysis(*own) for own in zip(found, cycles.measure(sources, found), strict=True)]


def _pitch_between(track: Pitch, count: int) -> tuple[np.ndarray, np.ndarray]:
    """F0 and voicing half way between the track's frames."""
    early, late = track.f0_hz[:count], track.f0_hz[1 : count + 1]
    was, will = track.voiced[:count], track.voiced[1 : count + 1]
    both = (was & will) | (np.abs(np.log(early / late)) < _SAME_PITCH)
    return np.where(both, (early + late) / 2, np.where(was, early, late)), was | will


def _cycles_at(analysis: Analysis, samples: np.ndarray) -> np.ndarray:
    """Interpolates between measured closures, and never across a gap. 0 is "not measured"."""
    instants, measured = analysis.excitation.closures, analysis.cycles
    if not len(measured.ends):
        return np.zeros((len(samples), len(cycles.MEASURES)))
    known, values = (
        np.isin(instants, measured.ends),
        np.zeros((len(instants), len(cycles.MEASURES))),
    )
    values[known] = measured.values
    late = np.searchsorted(instants, samples).clip(1, len(instants) - 1)
    early = late - 1
    share = np.clip((samples - instants[early]) / (instants[late] - instants[early]), 0, 1)
    nearest = np.where(share < 0.5, early, late)
    share = np.where(known[early] & known[late], share, nearest - early)[:, None]
    near = np.abs(samples - instants[nearest]) <= cycles.LONGEST_PERIOD
    near &= samples <= instants[-1]
    return near[:, None] * ((1 - share) * values[early] + share * values[late])


def voice_features(clips: Clips) -> list[np.ndarray]:
    """`[frames, COLUMNS]` for each 16 kHz clip. F0 and the cycles' measures are 0 if unvoiced."""
    cepstra = _mfcc([np.pad(clip, (WINDOW - HOP) // 2) for clip in clips])
    tables = []
    for analysis, slope, mfcc in zip(
        analyse(clips), wavelets.peak_slope(clips), cepstra, strict=True
    ):
        count = len(mfcc)
        f0, voiced = _pitch_between(analysis.excitation.pitch, count)
        measures = _cycles_at(analysis, HOP // 2 - 1 + HOP * np.arange(count))
        source = np.where(voiced[:, None], np.column_stack([f0, voiced, measures]), 0)
        slope = (slope[:count] + slope[1 : count + 1]) / 2
        tables.append(np.column_stack([source, slope, mfcc]).astype(np.float32))
    return tables
