"""Bringing a clip to a standard level, without the silence around it."""

import numpy as np

from jaffect.dsp.framing import HOP

SILENCE_RMS = 2e-4  # -74 dB of full scale: above 16-bit dither, below the quietest speech.
STANDARD_RMS = 0.1
_TRIM_DB = 35.0
_MARGIN_HOPS = 5


def _hop_power(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // HOP * HOP].reshape(-1, HOP).var(axis=1, dtype=np.float64)


def is_silent(samples: np.ndarray) -> bool:
    """Whether no 10 ms of the clip varies by more than `SILENCE_RMS`."""
    return bool(_hop_power(samples).max(initial=0) < SILENCE_RMS**2)


def standardise(samples: np.ndarray) -> np.ndarray:
    """Trims the quiet ends of a clip that is not silent, and removes its offset and gain.

    Recording level says more about the microphone than about the speaker, and a label copied onto
    silent frames teaches nothing.
    """
    power = _hop_power(samples)
    loud = np.flatnonzero(power > power.max() * 10 ** (-_TRIM_DB / 10))
    kept = samples[max(0, loud[0] - _MARGIN_HOPS) * HOP : (loud[-1] + 1 + _MARGIN_HOPS) * HOP]
    gain = STANDARD_RMS / np.sqrt(power[loud[0] : loud[-1] + 1].mean())
    return (kept - kept.mean()) * np.float32(gain)
