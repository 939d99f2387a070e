"""A source-filter synthesiser: Liljencrants-Fant glottal pulses through formant resonators."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, signal

from jaffect.dsp.framing import SAMPLE_RATE

PHONATIONS = {"breathy": (1.7, 2.6), "modal": (0.9, 1.4), "tense": (0.4, 0.7)}  # Ranges of Rd.
# The first three formants of a man's /a e i o u/.
VOWELS_HZ = np.array(
    [[730, 1090, 2440], [530, 1840, 2480], [270, 2290, 3010], [570, 840, 2410], [300, 870, 2240]]
)


class Vowel(NamedTuple):
    """Synthetic speech, and the glottal flow derivative that made it."""

    speech: np.ndarray
    derivative: np.ndarray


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


def random_vowel(
    rng: np.random.Generator, phonation: str, seconds: float = 0.5, snr_db: float | None = None
) -> Vowel:
    """A vowel by an invented speaker, at 80 to 280 Hz, with a glide, jitter, shimmer and breath.

    White noise is added at `snr_db`; by default, at 30 to 60 dB.
    """
    size, rd = rng.uniform(), rng.uniform(*PHONATIONS[phonation])
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE

    def wander(spread: float) -> np.ndarray:
        knots = np.arange(0, seconds + 0.01, 0.01)
        return 1 + spread * np.interp(time, knots, rng.normal(size=len(knots)))

    glide = 2 ** (rng.uniform(-0.15, 0.15) * np.sin(2 * np.pi * (time + rng.uniform())))
    source = glottal_source(90 * 2.8**size * glide * wander(0.005), rd) * wander(0.03)
    formants = np.append(rng.choice(VOWELS_HZ), np.arange(3500, 9000, 1000))
    formants = formants * (0.92 + 0.25 * size) * rng.lognormal(0, 0.04, len(formants))
    formants = formants[formants < 0.48 * SAMPLE_RATE]
    widths = (50 + 0.04 * formants) * rng.lognormal(0, 0.2, len(formants))
    breath = 0.004 * rd * np.diff(rng.normal(size=len(time) + 1))
    speech = vocal_tract(source + breath, formants, widths)
    snr_db = rng.uniform(30, 60) if snr_db is None else snr_db
    speech += rng.normal(0, speech.std() * 10 ** (-snr_db / 20), len(time))
    gain = 0.5 / np.abs(speech).max()
    return Vowel((gain * speech).astype(np.float32), (gain * source).astype(np.float32))
