"""Breathiness from wavelet bands: peakSlope and MDQ (Kane and Gobl, 2011 and 2013)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import tiling
from jaffect.dsp.framing import HOP, frame
from jaffect.dsp.tiling import Clips

_SCALES = (64, 32, 16, 8, 4, 2, 1)  # A band's centre is at 8 kHz over its scale.
_WIDTHS = 4  # A wavelet is cut off where its envelope falls to 0.03%.
REACH = _WIDTHS * _SCALES[0]


def _band(frames: Array, scale: int) -> Array:
    """`[frames, samples + 2 * REACH]` to `[frames, samples]`."""
    size, reach = frames.shape[1] - 2 * REACH, min(REACH, _WIDTHS * scale + 8)
    lag = (np.arange(size + 2 * reach)[:, None] - reach - np.arange(size)) / scale
    wavelet = np.where(np.abs(lag) < 8, -np.cos(np.pi * lag) * np.exp(-(lag**2) / 2), 0)
    return frames[:, REACH - reach : REACH + size + reach] @ wavelet.astype(np.float32)


def _hop_peaks(samples: Array) -> Array:
    frames = frame(samples, HOP + 2 * REACH, HOP)
    return jnp.stack([jnp.abs(_band(frames, scale)).max(axis=1) for scale in _SCALES], axis=1)


_all_hop_peaks = tiling.over_tiles(_hop_peaks)


def peak_slope(clips: Clips) -> list[np.ndarray]:
    """The slope of the bands' log10 peaks in the 40 ms around each multiple of `HOP`."""
    tape = tiling.Tape(clips, HOP + 2 * REACH, HOP, lead=REACH)
    numbers, slopes = np.arange(len(_SCALES)) - (len(_SCALES) - 1) / 2, []
    for hops in tape.by_frame(_all_hop_peaks(tape.cut(clips))):
        hops = np.pad(hops, [(2, 2), (0, 0)])
        peaks = np.maximum.reduce([hops[:-3], hops[1:-2], hops[2:-1], hops[3:]])
        slope = (np.log10(np.maximum(peaks, 1e-30)) * numbers).sum(axis=1) / np.sum(numbers**2)
        slopes.append(np.where(peaks.min(axis=1) > 0, slope, 0))
    return slopes


def maxima_dispersion(residuals: Array, periods: Array) -> Array:
    """MDQ: how far the bands' peaks lie from a closure, as a share of the period.

    Args:
      residuals: [cycles, samples], centred on the closure, reaching a fifth of the longest period
        and `REACH` more to either side.
      periods: [cycles], in samples.
    """
    half = residuals.shape[1] // 2 - REACH
    near = np.abs(np.arange(-half, half + 1)) <= jnp.floor(periods[:, None] / 5 + 0.5)
    bands = jnp.stack([_band(residuals, scale) for scale in _SCALES[:5]])
    peaks = tiling.first_minimum(jnp.where(near, -bands, jnp.inf), 2) - half
    return jnp.abs(peaks + 1).mean(axis=0) / periods
