"""Low-level descriptors of 16 kHz speech every 10 ms: what `functionals` summarises."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import framing, perturbation, pitch, spectra, tiling
from jaffect.dsp.framing import HOP, SAMPLE_RATE, WINDOW
from jaffect.dsp.tiling import Clips

_BANDS, _CEPSTRA, _FFT_SIZE = 26, 14, 512
_VOICE = ("pitch", "voicing", *perturbation.MEASURES)
_BALANCE = ("energy", "loudness", "flux", "slope", "alpha_ratio", "hammarberg")
_SHAPE = ("slope_low", "slope_mid", "centroid", "spread", "entropy", "flatness")
NON_VERBAL = (*_VOICE, *_BALANCE)
NAMES = (
    *NON_VERBAL,
    *_SHAPE,
    *(f"band{i + 1}" for i in range(_BANDS)),
    *(f"mfcc{i + 1}" for i in range(_CEPSTRA)),
)

_FLOOR = 1e-9 * 3 * WINDOW / 8  # A bin's power under white noise 90 dB below full scale.
_LOUDNESS_EXPONENT = 0.3  # Stevens's law.


def _slope(x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The weights that give the least-squares slope against `x` over the `chosen` points."""
    centred = np.where(chosen, x - x[chosen].mean(), 0)
    return (centred / np.sum(centred**2)).astype(np.float32)


def _spectral(samples: Array) -> Array:
    """`[frames, descriptors]` from `energy` on. The first frame only serves the second's flux."""
    hz = np.fft.rfftfreq(_FFT_SIZE, 1 / SAMPLE_RATE)
    bins = np.flatnonzero((hz >= spectra.LOWEST_HZ) & (hz <= spectra.HIGHEST_HZ))
    hz = hz[bins].astype(np.float32)
    power = spectra.power_spectrum(samples, _FFT_SIZE, WINDOW, bins).T + _FLOOR
    decibels, total = 10 * jnp.log10(power), power.sum(axis=0)
    share = power / total

    mels = np.linspace(np.log1p(20 / 700), np.log1p(spectra.HIGHEST_HZ / 700), _BANDS + 2)
    edges = 700 * np.expm1(mels)
    bank = spectra.triangles(_FFT_SIZE, edges[:-2], edges[1:-1], edges[2:])[bins].T.astype("f")
    bands = 10 * jnp.log10(bank @ power / (_FFT_SIZE * 3 * WINDOW / 16))
    loudness = 10 ** (_LOUDNESS_EXPONENT / 10 * bands)

    def between(low: float, high: float) -> Array:
        return power[np.searchsorted(hz, low) : np.searchsorted(hz, high)]

    centroid, amplitude = hz @ share, jnp.sqrt(share)
    change = amplitude - jnp.roll(amplitude, 1, axis=1)
    named = {
        "energy": 10 * jnp.log10(total / (_FFT_SIZE * 3 * WINDOW / 16)),
        "loudness": loudness.sum(axis=0),
        "flux": jnp.sqrt(jnp.sum(change**2, axis=0)),
        "slope": _slope(np.log2(edges[1:-1]), edges[1:-1] > 0) @ bands,
        "alpha_ratio": 10 * jnp.log10(between(1000, 5000).sum(0) / between(0, 1000).sum(0)),
        "hammarberg": 10 * jnp.log10(between(0, 2000).max(0) / between(2000, 5000).max(0)),
        "slope_low": _slope(hz / 1000, hz < 500) @ decibels,
        "slope_mid": _slope(hz / 1000, (hz >= 500) & (hz < 1500)) @ decibels,
        "centroid": centroid / 1000,
        "spread": jnp.sqrt(jnp.sum(share * (hz[:, None] - centroid) ** 2, axis=0)) / 1000,
        "entropy": (10 * jnp.log10(total) - jnp.sum(share * decibels, axis=0)) * np.log2(10) / 10,
        "flatness": decibels.mean(axis=0) - 10 * jnp.log10(total / len(hz)),
    }
    cepstra = spectra.cosine_basis(_BANDS, _CEPSTRA + 1).T[1:].astype(np.float32) @ bands
    rows = jnp.stack([named[name] for name in (*_BALANCE, *_SHAPE)])
    return jnp.concatenate([rows, loudness, cepstra]).T


_all_spectral = tiling.over_tiles(lambda samples: _spectral(samples)[1:])


def describe(clips: Clips) -> list[np.ndarray]:
    """Each clip's `[frames, NAMES]`, with one frame at least. NaN is "not defined here".

    Nothing outside a clip has any bearing on its descriptors.
    """
    clips = [tiling.padded(clip, max(WINDOW, len(clip))) for clip in clips]
    counts = [framing.frame_count(len(clip)) for clip in clips]
    tape = tiling.Tape(clips, WINDOW + HOP, HOP, counts, lead=HOP, frames=63)
    spectral = tape.by_frame(_all_spectral(tape.cut(clips)))
    tracks, tables = pitch.track(clips), []
    for track, cycles, rest in zip(
        tracks, perturbation.measure(clips, tracks), spectral, strict=True
    ):
        semitones = np.where(track.voiced, 12 * np.log2(track.f0_hz / 27.5), np.nan)
        voice = np.column_stack([semitones, track.strength, cycles])[1 : len(rest) + 1]
        tables.append(np.concatenate([voice, rest], axis=1, dtype=np.float32))
        tables[-1][0, NAMES.index("flux")] = np.nan
    return tables
