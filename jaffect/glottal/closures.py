"""Polarity (RESKEW; Drugman, 2013) and glottal closures (SEDREAMS; Drugman and Dutoit, 2009)."""

import functools
from typing import NamedTuple

import numpy as np

from jaffect.dsp import filters, pitch, residual, tiling
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.dsp.tiling import Clips

_ORDER = 18
_STRONG_PEAK, _SEARCH = 0.4, 0.35
_LONGEST_SEARCH = 256
# Without a floor, the predictor spends itself on the empty band of sound recorded at 8 kHz.
_FLOOR = 1e-3


class Excitation(NamedTuple):
    """When and how the glottis excites a clip.

    Attributes:
      polarity: -1 if the recording is upside down, else 1.
      pitch: the pitch track.
      closures: [closures], the sample of each glottal closure in the voiced stretches.
      residual: [samples], the linear prediction residual, the right way up.
    """

    polarity: int
    pitch: pitch.Pitch
    closures: np.ndarray
    residual: np.ndarray


def _skewness(samples: np.ndarray) -> float:
    centred = samples - samples.sum() / max(len(samples), 1)
    squares = centred * centred
    power = float(squares.sum())
    return float((squares * centred).sum()) * len(samples) ** 0.5 / power**1.5 if power else 0.0


def _polarities(clips: Clips, residuals: Clips) -> list[int]:
    """A residual is skewed upwards and a flow derivative downwards, unless they are inverted."""
    guides = filters.convolve(clips, [filters.high_pass("ellip", 9, 480)] * len(clips))
    [rough_sources] = residual.residuals(clips, (_ORDER,), guides, _FLOOR)
    pairs = zip(residuals, rough_sources, strict=True)
    return [1 if _skewness(own) >= _skewness(source) else -1 for own, source in pairs]


@functools.cache
def _smoother(half: int) -> np.ndarray:
    return filters.high_pass("ellip", 5, 50) * filters.response(np.blackman(2 * half + 1))


def _mean_based(track: pitch.Pitch) -> np.ndarray:
    """A filter that leaves about one oscillation in each cycle."""
    f0 = track.f0_hz[track.voiced]
    f0 = f0[(f0 > pitch.LOWEST_HZ) & (f0 < pitch.HIGHEST_HZ)]
    period = int(SAMPLE_RATE / (np.median(f0) if len(f0) else 100) + 0.5)
    return _smoother(int(0.85 * period + 0.5))


def _pick(smooth: np.ndarray, error: np.ndarray) -> np.ndarray:
    """The residual's peak at the usual place in each oscillation of the smoothed speech."""
    rising = smooth[1:] > smooth[:-1]
    turns = np.flatnonzero(rising[1:] != rising[:-1]) + 1
    turns = turns[1:] if len(turns) and not rising[turns[0]] else turns
    if len(turns) < 2:
        return np.zeros(0, int)
    lows, highs = turns[: len(turns) // 2 * 2].reshape(-1, 2).T
    spans, peaks = highs - lows, np.flatnonzero(error > _STRONG_PEAK)
    nearest = np.searchsorted((lows[1:] + lows[:-1]) / 2, peaks)
    place = np.median((peaks - lows[nearest]) / spans[nearest]) if len(peaks) else 0.0
    offsets = np.outer([place - _SEARCH, place + _SEARCH], spans)
    first, last = lows + np.trunc(offsets + np.copysign(0.5, offsets)).astype(int)
    inside = (last > 0) & (first < len(error))
    first, last = np.maximum(first[inside], 0), np.minimum(last[inside], len(error) - 1)
    width = min(_LONGEST_SEARCH, int((last - first).max(initial=0)) + 1)
    searched = tiling.windows(tiling.padded(error, len(error) + width), width)[first]
    searched[np.arange(width) > (last - first)[:, None]] = -np.inf
    return np.unique(first + searched.argmax(axis=1))


def excitation(clips: Clips, polarity: int | None = None) -> list[Excitation]:
    """Analyses 16 kHz clips of up to a few minutes. `polarity`, 1 or -1, overrides detection."""
    clips = [residual.at_full_scale(clip)[0] for clip in clips]
    errors, pitch_errors = residual.residuals(clips, (_ORDER, pitch.RESIDUAL_ORDER))
    signs = [polarity] * len(clips) if polarity else _polarities(clips, errors)
    tracks, found = pitch.from_residuals(pitch_errors), []
    smoothed = filters.convolve(clips, [_mean_based(track) for track in tracks])
    for sign, track, smooth, error in zip(signs, tracks, smoothed, errors, strict=True):
        error *= sign
        closures = _pick(sign * smooth, error)
        closures = closures[(closures > 0) & track.voiced_at(closures)]
        found.append(Excitation(sign, track, closures, error))
    return found
