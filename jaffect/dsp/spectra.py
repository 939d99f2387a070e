"""Spectral front ends for 16 kHz sound (thesis section 4.2.7). All take any leading axes."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaffect.dsp.framing import SAMPLE_RATE, WINDOW, frame

LOWEST_HZ = 50.0
# Resamplers roll off above this, so higher bins would tell a recording's rate, not its sound.
HIGHEST_HZ = 7200.0
POWER_FLOOR = 1e-10
_GROUP = 64  # XLA's fastest product on a CPU gives so many at a time.


def _product(a: ArrayLike, b: np.ndarray) -> Array:
    return jnp.matmul(a, b.astype(np.float32), precision=lax.Precision.HIGHEST)


def _mirrored_power(
    signal: ArrayLike, fft_size: int, size: int, bins: np.ndarray
) -> tuple[Array, Array]:
    """The power at `bins`, and at `fft_size / 2 - bins`, from products that beat a padded FFT.

    The window is symmetric about its middle, so the cosine terms need only each frame's even part
    and the sine terms its odd part. At a mirrored bin, every second term just changes its sign.
    """
    half, signal = size // 2, jnp.asarray(signal, jnp.float32)
    late = frame(signal[..., half:], half)
    early = frame(signal[..., 1:], half)[..., : late.shape[-2], ::-1]
    offset = np.arange(half)[:, None]
    window = (0.5 + 0.5 * np.cos(np.pi * offset / half)) * np.where(offset == 0, 0.5, 1.0)
    phase = 2 * np.pi * offset * bins / fft_size

    def terms(part: Array, basis: np.ndarray) -> list[Array]:
        return [_product(part[..., first::2], (window * basis)[first::2]) for first in (0, 1)]

    (a, b), (c, d) = terms(late + early, np.cos(phase)), terms(late - early, np.sin(phase))
    return (a + b) ** 2 + (c + d) ** 2, (a - b) ** 2 + (c - d) ** 2


def power_spectrum(
    signal: ArrayLike, fft_size: int, size: int = WINDOW, bins: np.ndarray | None = None
) -> Array:
    """`[..., samples]` to `[..., frames, bins]`, under a periodic Hann window of `size`.

    `bins` picks among the FFT's `fft_size // 2 + 1`; by default, all.
    """
    bins = np.arange(fft_size // 2 + 1) if bins is None else bins
    return _mirrored_power(signal, fft_size, size, bins)[0]


def triangles(fft_size: int, low: np.ndarray, centre: np.ndarray, high: np.ndarray) -> np.ndarray:
    """`[FFT bins, filters]`, from each filter's three corners in Hz."""
    hz = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)[:, None]
    return np.maximum(0, np.minimum((hz - low) / (centre - low), (high - hz) / (high - centre)))


def log_frequencies(bins: int) -> np.ndarray:
    """The centre of each bin of `log_spectrogram`, in Hz."""
    return np.geomspace(LOWEST_HZ, HIGHEST_HZ, bins)


def mel_edges(bands: int) -> np.ndarray:
    """`bands + 2` points in Hz on Slaney's mel scale: linear to 1 kHz, then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2 / 1000) / step, bands + 2)
    return np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))


def _band_decibels(signal: ArrayLike, bank: np.ndarray, size: int = WINDOW) -> Array:
    """The power under each filter of `bank`, `[FFT bins, bands]`, whose end bins must be zero."""
    top = len(bank) - 1
    bins = np.arange(1, top // 2 + 1)
    powers = _mirrored_power(signal, 2 * top, size, bins)

    def filtered(power: Array, filters: np.ndarray) -> Array:
        if not len(covered := np.flatnonzero(filters.any(axis=1))):
            return jnp.zeros((*power.shape[:-1], filters.shape[1]))
        reach = slice(covered[0], covered[-1] + 1)
        return _product(power[..., reach], filters[reach])

    # Neighbouring filters cover few of the bins, so each group of them is a small product.
    bands = [
        filtered(powers[0], own[bins])
        + filtered(powers[1], own[top - bins] * (2 * bins < top)[:, None])
        for own in np.split(bank, range(_GROUP, bank.shape[1] - 1, _GROUP), axis=1)
    ]
    return 10 * jnp.log10(jnp.maximum(jnp.concatenate(bands, axis=-1), POWER_FLOOR))


def log_spectrogram(signal: ArrayLike, bins: int = 128) -> Array:
    """Power in dB on a logarithmic frequency axis: `[..., samples]` to `[..., frames, bins]`.

    Each bin is a triangular average of the power spectrum that reaches to its neighbours' centres,
    or interpolates it where they are closer than the FFT's bins.
    """
    fft_size = 512 if bins <= 257 else 1024
    centres, spacing = log_frequencies(bins), SAMPLE_RATE / fft_size
    ratio = centres[1] / centres[0]
    low = np.minimum(centres / ratio, centres - spacing)
    high = np.maximum(centres * ratio, centres + spacing)
    bank = triangles(fft_size, low, centres, high)
    return _band_decibels(signal, bank / bank.sum(axis=0))


def log_mel(signal: ArrayLike, bands: int = 40, fft_size: int = 512, size: int = WINDOW) -> Array:
    """Mel band power in dB, with filters of equal area: `[..., frames, bands]`."""
    edges = mel_edges(bands)
    bank = triangles(fft_size, edges[:-2], edges[1:-1], edges[2:]) * 2 / (edges[2:] - edges[:-2])
    return _band_decibels(signal, bank, size)


def cosine_basis(bands: int, coefficients: int) -> np.ndarray:
    """`[bands, coefficients]` of the orthonormal DCT-II."""
    order = np.arange(coefficients)
    basis = np.cos(np.pi * (np.arange(bands)[:, None] + 0.5) * order / bands)
    return basis * np.sqrt(np.where(order, 2, 1) / bands)


def mfcc(signal: ArrayLike, coefficients: int = 13, bands: int = 40) -> Array:
    """The cosine transform of `log_mel`: `[..., frames, coefficients]`."""
    return _product(log_mel(signal, bands), cosine_basis(bands, coefficients))
