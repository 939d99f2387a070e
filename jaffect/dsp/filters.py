"""Long filters over whole clips, by overlap-save convolution."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import tiling
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.dsp.tiling import Clips

REACH = 6144  # Taps on either side of a filter's centre: a 50 Hz elliptic filter rings that long.
_BLOCK = 32_768


def _convolve_block(samples: Array, response: Array) -> Array:
    return jnp.fft.irfft(jnp.fft.rfft(samples) * response)[REACH:-REACH]


_convolve_blocks = tiling.over_tiles(_convolve_block, tiles=8)


def response(taps: np.ndarray) -> np.ndarray:
    """A filter as `convolve` takes it. Its middle tap has no delay."""
    centred = np.roll(np.pad(taps, (0, _BLOCK - len(taps))), -(len(taps) // 2))
    return np.fft.rfft(centred).astype(np.complex64)


def convolve(clips: Clips, responses: Clips) -> list[np.ndarray]:
    """Each clip through its own filter, which reaches no further than `REACH`. Lengths are kept."""
    step = _BLOCK - 2 * REACH
    counts = [len(clip) // step + 1 for clip in clips]
    blocks = [
        tiling.windows(np.pad(clip, (REACH, count * step + REACH - len(clip))), _BLOCK)[::step]
        for clip, count in zip(clips, counts, strict=True)
    ]
    filtered = _convolve_blocks(np.concatenate(blocks, dtype="f"), np.repeat(responses, counts, 0))
    parts = np.split(filtered, np.cumsum(counts)[:-1])
    return [own.reshape(-1)[: len(clip)] for own, clip in zip(parts, clips, strict=True)]


@functools.cache
def high_pass(design: str, order: int, edge_hz: float) -> np.ndarray:
    """The `response` of a recursive filter run forwards and backwards.

    `design` is `butter`, or `ellip` for 3 dB of ripple and a stop band at -60 dB.
    """
    from scipy import signal  # It takes half a second to import.

    sections = signal.iirfilter(
        order, edge_hz, 3, 60, "highpass", ftype=design, output="sos", fs=SAMPLE_RATE
    )
    _, gain = signal.sosfreqz(sections, 2 * np.pi * np.fft.rfftfreq(_BLOCK))
    return response(np.roll(np.fft.irfft(np.abs(gain) ** 2), REACH)[: 2 * REACH + 1])
