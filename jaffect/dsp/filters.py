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


def _convolve_block(samples: Array, taps: Array) -> Array:
    spectrum = jnp.fft.rfft(samples) * jnp.fft.rfft(taps, _BLOCK)
    return jnp.fft.irfft(spectrum)[..., 2 * REACH :]


_convolve_blocks = tiling.over_tiles(_convolve_block, tiles=8)


def convolve(clips: Clips, taps: Clips) -> list[np.ndarray]:
    """Each clip through its own filter, whose middle tap has no delay. Lengths are kept."""
    tape = tiling.Tape(clips, _BLOCK, _BLOCK - 2 * REACH, lead=REACH, frames=1)
    centred = [np.pad(own, REACH - len(own) // 2)[None] for own in taps]
    blocks = tape.by_frame(_convolve_blocks(tape.cut(clips), tape.spread(centred)))
    return [own.reshape(-1)[: len(clip)] for own, clip in zip(blocks, clips, strict=True)]


@functools.cache
def high_pass(design: str, order: int, edge_hz: float) -> np.ndarray:
    """The taps of a recursive filter run forwards and backwards.

    `design` is `butter`, or `ellip` for 3 dB of ripple and a stop band at -60 dB.
    """
    from scipy import signal  # It takes half a second to import.

    sections = signal.iirfilter(
        order, edge_hz, 3, 60, "highpass", ftype=design, output="sos", fs=SAMPLE_RATE
    )
    _, response = signal.sosfreqz(sections, np.linspace(0, np.pi, _BLOCK + 1))
    return np.roll(np.fft.irfft(np.abs(response) ** 2), REACH)[: 2 * REACH + 1].astype(np.float32)
