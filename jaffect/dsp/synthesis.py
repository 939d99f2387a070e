"""A source-filter synthesiser: Liljencrants-Fant glottal pulses through formant resonators."""

import numpy as np
from scipy import optimize, signal

from jaffect.dsp.framing import SAMPLE_RATE


def lf_pulse(phase: np.ndarray, rd: float) -> np.ndarray:
    """The glottal flow derivative at `phase`, in [0, 1) of a cycle. Its value at closure is -1.

    `rd` is Fant's shape parameter, from 0.3 (tense) through 1 (modal) to 2.7 (breathy).
    """
    ra, rk = (4.8 * rd - 1) / 100, (22.4 + 11.8 * rd) / 100
    rg = rk * (0.5 + 1.2 * rk) / (4 * (0.11 * rd - ra * (0.5 + 1.2 * rk)))
    omega, closure = 2 * np.pi * rg, (1 + rk) / (2 * rg)
    rest = 1 - closure
    decay = optimize.brentq(lambda e: e * ra - 1 + np.exp(-e * rest), 1e-3, 2 / ra)
    tail = np.exp(-decay * rest)
    sine, cosine = np.sin(omega * closure), np.cos(omega * closure)

    def net_flow(growth: float) -> float:
        opening = growth * sine - omega * cosine + omega * np.exp(-growth * closure)
        returning = ((1 - tail) / decay - rest * tail) / (decay * ra)
        return -opening / (sine * (growth**2 + omega**2)) - returning

    growth = optimize.brentq(net_flow, -20, 100)  # The flow must end a cycle where it began.
    since = phase - closure
    opening = -np.exp(growth * np.minimum(since, 0)) * np.sin(omega * phase) / sine
    returning = (tail - np.exp(-decay * np.maximum(since, 0))) / (decay * ra)
    return np.where(since <= 0, opening, returning)


def glottal_source(f0_hz: np.ndarray, rd: float) -> np.ndarray:
    """The flow derivative for a pitch contour that has one value for each sample."""
    return lf_pulse(np.cumsum(f0_hz / SAMPLE_RATE) % 1, rd)


def vocal_tract(source: np.ndarray, formants_hz: np.ndarray, widths_hz: np.ndarray) -> np.ndarray:
    """Filters `source` through a resonator for each formant, with unit gain at 0 Hz."""
    radius = np.exp(-np.pi * widths_hz / SAMPLE_RATE)
    a1, a2 = -2 * radius * np.cos(2 * np.pi * formants_hz / SAMPLE_RATE), radius**2
    zeros = np.zeros_like(a1)
    return signal.sosfilt(np.stack([1 + a1 + a2, zeros, zeros, zeros + 1, a1, a2], 1), source)
