"""Measures of each glottal cycle."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import pitch, tiling
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.glottal import wavelets
from jaffect.glottal.adaptive import Source
from jaffect.glottal.closures import Excitation

MEASURES = ("NAQ", "QOQ", "H1H2", "HRF", "PSP", "MDQ")
SHORTEST_PERIOD, LONGEST_PERIOD = SAMPLE_RATE // pitch.HIGHEST_HZ, 400
_PERIOD_CLASSES = (160, LONGEST_PERIOD)
_RETURN_SAMPLES = 8  # The derivative's peak may come this long after the detected closure.
_FFT, _PARABOLA_BINS, _PARABOLA_ERROR = 2048, 128, 0.01
_HARMONIC_FFT, _PEAKS, _PEAK_BINS = 4096, 12, 384  # They reach the third harmonic at any pitch.
_HIGHEST_HARMONIC_HZ = 5000
_TINY = 1e-20


class Cycles(NamedTuple):
    """A clip's cycles, each from one closure to the next.

    Attributes:
      ends: [cycles], the sample of the closure that ends each.
      periods: [cycles], in samples.
      values: [cycles, len(MEASURES)].
    """

    ends: np.ndarray
    periods: np.ndarray
    values: np.ndarray


def _at(rows: Array, places: Array | np.ndarray) -> Array:
    return jnp.take_along_axis(rows, places, axis=1, mode="clip")


def quotients(flow: Array, derivative: Array, periods: Array) -> tuple[Array, Array]:
    """NAQ and QOQ of `[cycles, samples]`, whose rows start at a closure."""
    n, period = np.arange(flow.shape[1], dtype=np.float32), periods[:, None]
    level = flow - flow[:, :1] - (_at(flow, period) - flow[:, :1]) * n / period
    level = jnp.where(n < period, level, 0)
    height, top = level.max(axis=1), tiling.first_minimum(-level, 1)[:, None]
    low = level <= height[:, None] / 2
    opens = jnp.where((n <= top) & (low | (n <= 2)), n, 0).max(axis=1)
    closes = jnp.where((n >= top) & (low | (n >= period - 2)), n, len(n)).min(axis=1)
    steepest = jnp.where(n <= period + _RETURN_SAMPLES, jnp.abs(derivative), 0).max(axis=1)
    return height / (periods * steepest + _TINY), (closes - opens) / periods


def _lowest_peaks(power: Array) -> tuple[Array, Array]:
    """The first local maxima of each spectrum: their fractional bins, and their levels in dB."""
    level = 10 * jnp.log10(power[:, :_PEAK_BINS] + _TINY)
    peak = (level[:, 1:-1] > level[:, :-2]) & (level[:, 1:-1] >= level[:, 2:])
    rank = peak.astype("f") @ np.tri(_PEAK_BINS - 2, dtype="f").T
    earlier = (rank[:, None] <= np.arange(_PEAKS)[:, None]).astype("f")
    bins = 1 + (earlier @ jnp.ones(_PEAK_BINS - 2)).astype(int)
    left, top, right = (_at(level, bins + step) for step in (-1, 0, 1))
    shift = (
        0.5 * (right - left) / jnp.maximum(2 * top - left - right, _TINY)
    )  # Of a parabola's top.
    found = bins < _PEAK_BINS - 1
    return jnp.where(found, bins + shift, jnp.inf), top + (right - left) * shift * found / 4


def _h1h2(harmonics: Array, levels: Array) -> Array:
    """Thins out peaks within half of F0 of a higher neighbour, and takes those nearest 1 and 2."""
    order = np.arange(_PEAKS)

    def thin(_: Array, places: Array) -> Array:
        later = jnp.where(order[:, None] < order, places[:, None], jnp.inf).min(axis=2)
        pair = (places[:, None] == later[..., None]) & (later - places <= 0.5)[..., None]
        rises = levels[:, None] > levels[..., None]  # [cycles, a peak, its next neighbour]
        return jnp.where((pair & rises).any(axis=2) | (pair & ~rises).any(axis=1), jnp.inf, places)

    places = jax.lax.fori_loop(0, 4, thin, harmonics)
    first, second = (_at(levels, jnp.abs(places - k).argmin(1, keepdims=True)) for k in (1, 2))
    return (first - second)[:, 0]


def harmonic_levels(derivative: Array, periods: Array) -> tuple[Array, Array]:
    """H1H2 and HRF in dB of `[cycles, samples]`, whose rows start with three periods."""
    n, period = np.arange(derivative.shape[1]), periods[:, None]
    span, size = 2 * ((3 * period + 1) // 2), _HARMONIC_FFT
    window = jnp.where(n <= span, 0.54 - 0.46 * jnp.cos(2 * jnp.pi * n / span), 0)
    spectrum = jnp.fft.rfft(jax.lax.optimization_barrier(derivative * window), size)[:, : size // 3]
    power = spectrum.real**2 + spectrum.imag**2
    bins, levels = _lowest_peaks(power)

    numbers = np.arange(1, len(n) // 3 * _HIGHEST_HARMONIC_HZ // SAMPLE_RATE + 1)
    near = [_at(power, ((4 * numbers + i) * size // 4 + period // 2) // period) for i in (-1, 0, 1)]
    amplitudes = jnp.sqrt(functools.reduce(jnp.maximum, near)) + _TINY
    counted = numbers * SAMPLE_RATE <= _HIGHEST_HARMONIC_HZ * period
    richness = jnp.where(counted, amplitudes, 0)[:, 1:].sum(axis=1) / amplitudes[:, 0]
    harmonics = (bins / size + 1 / SAMPLE_RATE) * period  # COVAREP places its peaks 1 Hz high.
    return _h1h2(harmonics, levels), 20 * jnp.log10(richness + _TINY)


def _curvature(pulses: Array) -> Array:
    """Fits a parabola to ever more of each pulse's lowest bins, until it no longer fits."""
    bins = np.arange(_PARABOLA_BINS)
    phase = 2 * np.pi * np.outer(np.arange(pulses.shape[1]), bins) / _FFT
    power = sum((pulses @ wave(phase).astype(np.float32)) ** 2 for wave in (np.cos, np.sin))
    decibels = 10 * jnp.log10(power + _TINY)
    used = bins[:, None] < np.arange(3, _PARABOLA_BINS + 1)  # [bins, fits]
    counts, squares = used.sum(axis=0), used * bins[:, None] ** 2.0
    squares = used * (squares - squares.sum(axis=0) / counts)
    norms = np.linalg.norm(squares, axis=0)
    energy, total = decibels**2 @ used.astype("f"), decibels @ used.astype("f")
    along = decibels @ (squares / norms).astype("f")
    poor = energy - total**2 / counts - along**2 >= _PARABOLA_ERROR * energy
    return _at(
        along / norms,
        tiling.first_minimum(jnp.where(poor | (counts == counts[-1]), 0.0, 1.0), 1)[:, None],
    )[:, 0]


@functools.cache
def _flat_curvatures() -> np.ndarray:
    """What `_curvature` gives for a constant flow, by period."""
    periods = np.maximum(np.arange(LONGEST_PERIOD + 1), SHORTEST_PERIOD)[:, None]
    flat = (np.arange(LONGEST_PERIOD) < periods) / periods
    return tiling.over_rows(_curvature, tiles=1)(flat.astype(np.float32))


def _measure(flow: Array, derivative: Array, wide: Array, residual: Array, periods: Array) -> Array:
    periods = jnp.maximum(periods, SHORTEST_PERIOD)  # Padding.
    inside = np.arange(flow.shape[1]) <= periods[:, None]
    pulses = jnp.where(inside, flow - jnp.where(inside, flow, jnp.inf).min(1, keepdims=True), 0)
    measures = [
        *quotients(flow, derivative, periods),
        *harmonic_levels(wide, periods),
        _curvature(pulses / (pulses.max(axis=1, keepdims=True) + _TINY)),
        wavelets.maxima_dispersion(residual, periods),
    ]
    return jnp.stack(measures, axis=1)


_measure_all = tiling.over_rows(_measure, tiles=8)


def measure(sources: Sequence[Source], excitations: Sequence[Excitation]) -> list[Cycles]:
    """Measures the cycles of 16 kHz sources that are the right way up, with a peak near 1.

    Two closures make a cycle if they are 2 to 25 ms apart.
    """
    gap = np.zeros(3 * LONGEST_PERIOD + 2, np.float32)
    signals = [(*source, own.residual) for source, own in zip(sources, excitations, strict=True)]
    flow, derivative, residual = (
        np.concatenate([*(part for clip in clips for part in (gap, clip)), gap])
        for clips in zip(*signals, strict=True)
    )
    found, offsets = [], np.cumsum([len(gap)] + [len(own.flow) + len(gap) for own in sources])
    for own in excitations:
        spans = np.diff(own.closures)
        real = (spans > SHORTEST_PERIOD) & (spans <= LONGEST_PERIOD)
        found.append((own.closures[1:][real], spans[real]))
    ends = np.concatenate([at + own[0] for at, own in zip(offsets, found, strict=False)])
    periods = np.concatenate([own[1] for own in found])
    values = np.zeros((len(ends), len(MEASURES)), np.float32)
    for number, longest in enumerate(_PERIOD_CLASSES):
        if (chosen := np.searchsorted(_PERIOD_CLASSES, periods) == number).any():
            end, period = ends[chosen], periods[chosen]
            size, half = longest + _RETURN_SAMPLES + 1, longest // 5 + wavelets.REACH
            values[chosen] = _measure_all(
                tiling.windows(flow, size)[end - period],
                tiling.windows(derivative, size)[end - period],
                tiling.windows(derivative, 3 * longest + 1)[end - (3 * period + 1) // 2],
                tiling.windows(residual, 2 * half + 1)[end - half],
                period,
            )
    values[:, MEASURES.index("PSP")] /= _flat_curvatures()[periods]
    parts = np.split(values, np.cumsum([len(own[0]) for own in found])[:-1])
    return [Cycles(*own, part) for own, part in zip(found, parts, strict=True)]
