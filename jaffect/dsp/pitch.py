"""Pitch and voicing by summation of residual harmonics (SRH; Drugman and Alwan, 2011)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import residual, tiling
from jaffect.dsp.framing import HOP, SAMPLE_RATE, frame
from jaffect.dsp.tiling import Clips

LOWEST_HZ, HIGHEST_HZ = 50, 500
RESIDUAL_ORDER = 12
_WINDOW, _LEAD = 1598, 800
_LOW_RATE, _MARGIN = 6000, 48
_SURE, _VOICED, _VOICED_IF_VARIED, _VARIED = 0.1, 0.07, 0.085, 0.05


class Pitch(NamedTuple):
    """A clip's pitch track. Frame t is centred on sample `t * HOP`.

    Attributes:
      f0_hz: [frames], the best candidate, even where the frame is not voiced.
      voiced: [frames].
      strength: [frames], the candidate's SRH score.
    """

    f0_hz: np.ndarray
    voiced: np.ndarray
    strength: np.ndarray

    def voiced_at(self, samples: np.ndarray) -> np.ndarray:
        """Whether the frame nearest to each sample is voiced; either frame, if it is midway."""
        early, late = (samples + HOP // 2 - 1) // HOP, (samples + HOP // 2) // HOP
        return self.voiced.take(early, mode="clip") | self.voiced.take(late, mode="clip")


def _decimated(samples: Array) -> Array:
    """Resamples all but `_MARGIN` at each end, with a Kaiser window that is flat to 2.5 kHz."""
    ratio = _LOW_RATE / SAMPLE_RATE
    lags = np.arange(-_MARGIN, HOP + _MARGIN)[:, None] - np.arange(HOP * ratio) / ratio
    taper = np.i0(9 * np.sqrt(np.maximum(0, 1 - (lags / _MARGIN) ** 2))) / np.i0(9)
    taps = ratio * np.sinc(ratio * lags) * taper * (np.abs(lags) <= _MARGIN)
    return (frame(samples, HOP + 2 * _MARGIN, HOP) @ taps.astype(np.float32)).reshape(-1)


def _scores(samples: Array) -> Array:
    """`[frames, candidates]`: the harmonics' amplitudes less those half way between them."""
    window, step = np.blackman(_WINDOW).astype(np.float32), SAMPLE_RATE / _LOW_RATE
    # Only bins up to 2.5 kHz are read, and a transform at a lower rate gives them at less cost.
    places = np.arange(0, _WINDOW, step)
    low = frame(_decimated(samples), len(places), round(HOP / step))
    low *= step * np.interp(places, np.arange(_WINDOW), window).astype(np.float32)
    mean = low.sum(axis=1) / _WINDOW
    spectrum = jnp.fft.rfft(low - step * mean[:, None], _LOW_RATE)[:, : 5 * HIGHEST_HZ]
    amplitude = jnp.sqrt(spectrum.real**2 + spectrum.imag**2).T
    energy = frame(samples[_MARGIN:] ** 2, _WINDOW, HOP)[: len(low)] @ window**2 - _WINDOW * mean**2
    norm = jnp.sqrt(SAMPLE_RATE / 2 * jnp.maximum(energy, 0))  # By Parseval's theorem.
    hz = np.arange(LOWEST_HZ, HIGHEST_HZ + 1)
    # Each bin is read 1 Hz low, as in COVAREP, whose thresholds and results go with that.
    terms = [(-1) ** halves * amplitude[(halves * hz + 1) // 2 - 1] for halves in range(2, 11)]
    return jnp.where(norm > 1e-7, sum(terms) / norm, 0).T


_all_scores = tiling.over_tiles(_scores)


def _decide(scores: np.ndarray, samples: int) -> Pitch:
    def best(low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
        f0 = low + scores[:, low - LOWEST_HZ : high - LOWEST_HZ + 1].argmax(axis=1)
        return f0, scores[np.arange(len(f0)), f0 - LOWEST_HZ]

    starts = np.arange(len(scores)) * HOP - _LEAD
    whole = (starts >= 0) & (starts + _WINDOW < samples)  # These decide for the clip.
    whole |= not whole.any()
    f0, strength = best(LOWEST_HZ, HIGHEST_HZ)
    if (sure := whole & (strength > _SURE)).any():
        median = np.median(f0[sure])
        f0, strength = best(max(LOWEST_HZ, int(median / 2 + 0.5)), min(HIGHEST_HZ, int(2 * median)))
    varied = whole.sum() > 1 and strength[whole].std(ddof=1) > _VARIED
    # Noise alone passes the lower thresholds now and then, but not the higher. So a clip needs one
    # sure frame to have any voice, and frames that overhang its ends must be sure.
    threshold = np.where(whole, _VOICED_IF_VARIED if varied else _VOICED, _SURE)
    voiced = (strength > threshold) & sure.any()
    return Pitch(f0.astype(np.float32), voiced, strength)


def from_residuals(residuals: Clips) -> list[Pitch]:
    """`track`, for a caller that already has the residuals of order `RESIDUAL_ORDER`."""
    counts = [1 + -(-len(own) // HOP) for own in residuals]
    tape = tiling.Tape(residuals, 2 * (_LEAD + _MARGIN), HOP, counts, _LEAD + _MARGIN, frames=32)
    scores = tape.by_frame(_all_scores(tape.cut(residuals)))
    return [_decide(own, len(clip)) for own, clip in zip(scores, residuals, strict=True)]


def track(clips: Clips) -> list[Pitch]:
    """The pitch of 16 kHz clips. Each clip's range and voicing threshold adapt to all of it."""
    return from_residuals(residual.residuals(clips, (RESIDUAL_ORDER,))[0])
