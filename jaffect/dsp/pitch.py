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


def _scores(samples: Array) -> Array:
    """`[frames, candidates]`: the harmonics' amplitudes less those half way between them."""
    frames = frame(samples, _WINDOW, HOP) * np.blackman(_WINDOW).astype(np.float32)
    frames -= frames.mean(axis=1, keepdims=True)
    spectrum = jnp.fft.rfft(frames, SAMPLE_RATE)[:, : 5 * HIGHEST_HZ]
    amplitude = jnp.sqrt(spectrum.real**2 + spectrum.imag**2).T
    norm = jnp.sqrt(SAMPLE_RATE / 2 * jnp.sum(frames**2, axis=1))  # By Parseval's theorem.
    hz = np.arange(LOWEST_HZ, HIGHEST_HZ + 1)
    # Each bin is read 1 Hz low, as in COVAREP, whose thresholds and results go with that.
    terms = [(-1) ** halves * amplitude[(halves * hz + 1) // 2 - 1] for halves in range(2, 11)]
    return (sum(terms) / jnp.maximum(norm, 1e-15)).T


_all_scores = tiling.over_tiles(_scores, tiles=8)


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
    tape = tiling.Tape(residuals, _WINDOW, HOP, counts, _LEAD, frames=32)
    scores = tape.by_frame(_all_scores(tape.cut(residuals)))
    return [_decide(own, len(clip)) for own, clip in zip(scores, residuals, strict=True)]


def track(clips: Clips) -> list[Pitch]:
    """The pitch of 16 kHz clips. Each clip's range and voicing threshold adapt to all of it."""
    return from_residuals(residual.residuals(clips, (RESIDUAL_ORDER,))[0])
