"""Iterative adaptive inverse filtering (IAIF; Alku, 1992), as COVAREP does it."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaffect.dsp import prediction, tiling
from jaffect.dsp.framing import SAMPLE_RATE, frame
from jaffect.dsp.tiling import Clips

LEAK = 0.99
_LONGEST_BY_PRODUCT = 400  # Longer frames are filtered faster by FFT.
# Pitch-synchronous frames are padded to one of these sizes: (samples, frames in a tile, tiles).
_SIZES = ((256, 64, 8), (512, 64, 4), (5120, 16, 2))


class Source(NamedTuple):
    """The glottal flow and its derivative, in arbitrary units."""

    flow: np.ndarray
    derivative: np.ndarray


class Frames(NamedTuple):
    """IAIF's results for single frames.

    Attributes:
      flow: [..., samples].
      derivative: [..., samples].
      tract: [..., order + 1], the vocal tract's inverse filter.
      glottis: [..., order + 1], the glottal model's.
    """

    flow: Array
    derivative: Array
    tract: Array
    glottis: Array


def _rounded(value: float) -> int:
    return int(value + 0.5)


@functools.cache
def high_pass_taps(rate: float) -> np.ndarray:
    """A weak linear-phase filter against rumble: -18 dB at 0 Hz, and -6 dB at 50 Hz."""
    from scipy import signal

    order = _rounded(300 * rate / SAMPLE_RATE)
    return signal.firls(order + order % 2 + 1, [0, 40, 70, rate / 2], [0, 0, 1, 1], fs=rate)


def high_passed(frames: Array, rate: float) -> Array:
    """`[frames, samples]`, each filtered alone, to `[samples, frames]`."""
    from scipy import fft, linalg

    taps, length = high_pass_taps(rate), frames.shape[-1]
    if length <= _LONGEST_BY_PRODUCT:
        matrix = linalg.toeplitz(np.pad(taps[len(taps) // 2 :], (0, length))[:length])
        return jnp.matmul(matrix.astype(frames.dtype), frames.T, precision="highest")
    size = fft.next_fast_len(max(len(taps), length + len(taps) // 2), real=True)
    response = np.fft.rfft(np.roll(np.pad(taps, (0, size - len(taps))), -(len(taps) // 2))).real
    spectrum = jnp.fft.rfft(frames, size) * response.astype(frames.dtype)
    return jnp.fft.irfft(spectrum, size)[:, :length].T


def tract_order(rate: float) -> int:
    return 2 * _rounded(rate / 2000) + 4


def ramped(frames: Array, order: int) -> Array:
    """Gives `[samples, frames]` a past of `order` samples that leads up to them without a step."""
    return jnp.concatenate([np.linspace(-1, 1, order + 1, dtype="f")[1:, None] * frames[0], frames])


def without_glottis(frames: Array, window: ArrayLike, rate: float) -> tuple[Array, Array]:
    """IAIF up to its last step: windowed `[samples, frames]` with only the tract left in them.

    Returns:
      Those frames, and the glottal model that was removed, `[order + 1, frames]`.
    """
    order = tract_order(rate)
    speech, integral = ramped(frames, order), _integral(frames, order)

    def removed(polynomial: Array, signal: Array) -> Array:
        past = len(polynomial) - 1
        return prediction.prediction_error(polynomial, signal[order - past :]) * window

    # Filters commute, so one integral of the speech serves every step that needs one.
    tract = prediction.lpc(removed(prediction.lpc(frames * window, 1), speech), order)
    glottis = prediction.lpc(removed(tract, integral), 2 * _rounded(rate / 4000))
    return removed(glottis, integral), glottis


def _integral(frames: Array, order: int) -> Array:
    return prediction.integrate(jnp.concatenate([-frames[:1], ramped(frames, order)]), LEAK)[1:]


def source_of(tract: Array, frames: Array) -> tuple[Array, Array]:
    """The flow and derivative that an inverse filter leaves of `[samples, frames]`."""
    order = len(tract) - 1
    signals = _integral(frames, order), ramped(frames, order)
    flow, derivative = (prediction.prediction_error(tract, signal) for signal in signals)
    return flow, derivative


def _iaif(frames: Array, window: ArrayLike, rate: float) -> Frames:
    remainder, glottis = without_glottis(frames, window, rate)
    tract = prediction.lpc(remainder, tract_order(rate))
    return Frames(*source_of(tract, frames), tract, glottis)


def iaif_frames(frames: ArrayLike, sample_rate: float, high_pass: bool = True) -> Frames:
    """IAIF on each unwindowed frame of `[..., samples]`. It can be jitted and differentiated."""
    frames = jnp.asarray(frames)
    rows = frames.reshape(-1, frames.shape[-1])
    columns = high_passed(rows, sample_rate) if high_pass else rows.T
    found = _iaif(columns, prediction.hann(len(columns))[:, None], sample_rate)
    return Frames(*(part.T.reshape(*frames.shape[:-1], -1) for part in found))


def overlap_added(
    method: Callable[..., tuple[Array, Array]], window: int, hop: int, frames: int = 128
) -> Callable[..., list[Source]]:
    """Runs a method over whole clips, and joins its frames under Hann windows.

    Args:
      method: maps `[frames, window]` arrays and shared keywords to the flow and its derivative,
        each `[samples, frames]` for the last samples of the window.
      window: samples in a frame.
      hop: samples between frames.
      frames: in a tile.

    Returns:
      A function of the clips, of other signals of the same lengths, and of those keywords.
    """

    def tile(mask: Array, *signals: Array, **shared: Array) -> list[Array]:
        source = method(*(frame(signal, window, hop) for signal in signals), **shared)
        past = window - len(source[0])
        weights = prediction.hann(window - past)[:, None]
        parts = (source[0] * weights, source[1] * weights, jnp.asarray(weights))
        return [tiling.overlap_add(part, mask, hop, past) for part in parts]

    tiled = tiling.over_tiles(tile, frames // 16)

    def call(*signals: Clips, lead: int = 0, **shared: np.ndarray) -> list[Source]:
        tape = tiling.Tape(signals[0], window, hop, lead=lead, frames=frames)
        sums = map(tape.by_sample, tiled(tape.mask, *map(tape.cut, signals), **shared))
        return [
            Source(*(np.divide(x, weight, out=x) for x in own))
            for *own, weight in zip(*sums, strict=True)
        ]

    return call


def frame_size(rate: float) -> tuple[int, int]:
    """The window and the hop. COVAREP's hop is a sample short of 5 ms, and its results show it."""
    return _rounded(0.025 * rate), _rounded(0.005 * rate) - 1


@functools.cache
def _fixed_rate(rate: float) -> Callable[[Clips], list[Source]]:
    window, hop = frame_size(rate)

    def method(frames: Array) -> tuple[Array, Array]:
        return _iaif(high_passed(frames, rate), prediction.hann(window)[:, None], rate)[:2]

    return overlap_added(method, window, hop)


def fixed_rate(clips: Clips, rate: float = SAMPLE_RATE) -> list[Source]:
    """IAIF on frames of 25 ms every 5 ms, joined by overlap-add."""
    return _fixed_rate(rate)(clips)


def flows(clips: Clips) -> list[np.ndarray]:
    """The flow of 16 kHz clips, whose spectrogram is the thesis's glottal one (section 4.2.9)."""
    return [source.flow for source in fixed_rate(clips)]


def _cycle_pairs(frames: Array, lengths: Array) -> list[Array]:
    count = jnp.arange(1, frames.shape[1] + 1)[:, None]
    inside = count <= lengths
    window = jnp.where(inside, jnp.sin(jnp.pi * count / (lengths + 1)) ** 2, 0)
    columns = high_passed(frames * window.T, SAMPLE_RATE)
    return [jnp.where(inside, part, 0).T for part in _iaif(columns, window, SAMPLE_RATE)[:2]]


_CYCLE_KERNELS = {size: tiling.over_rows(_cycle_pairs, *tiles) for size, *tiles in _SIZES}


def pitch_synchronous(clips: Clips, closures: Clips) -> list[Source]:
    """IAIF on the two cycles around each closure of 16 kHz clips; zero far from any closure."""
    longest = max(_CYCLE_KERNELS)
    offsets = np.cumsum([0, *map(len, clips)])
    spans = [np.zeros((2, 0), int)]
    for offset, clip, own in zip(offsets, clips, closures, strict=False):
        if len(own) > 1:
            periods = np.minimum(np.diff(own, prepend=2 * own[0] - own[1]), longest // 2 - 1)
            spans.append(offset + np.clip([own - 1 - periods, own + periods], 0, len(clip)))
    starts, ends = np.concatenate(spans, axis=1)
    stream = np.concatenate([*clips, np.zeros(longest)], dtype=np.float32)
    sums, lengths, shorter = np.zeros((2, len(stream)), np.float32), ends - starts, 20
    for size, kernel in _CYCLE_KERNELS.items():
        chosen, shorter = (shorter < lengths) & (lengths <= size), size
        if chosen.any():
            frames = tiling.windows(stream, size)[starts[chosen]]
            places = (starts[chosen, None] + np.arange(size)).ravel()
            for total, part in zip(sums, kernel(frames, lengths[chosen]), strict=True):
                np.add.at(total, places, part.ravel())
    return [Source(*part) for part in np.split(sums, offsets[1:], axis=1)[:-1]]
