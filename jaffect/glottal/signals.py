"""Inverse filtering of users' arrays: any rate, level, length and leading axes."""

from collections.abc import Callable, Iterator
from concurrent import futures

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaffect.dsp import residual
from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.dsp.tiling import Clips
from jaffect.errors import InputError
from jaffect.glottal import adaptive, closed_phase, closures
from jaffect.glottal.adaptive import Source

Method = Callable[[Clips], list[Source]]

LOWEST_RATE, HIGHEST_RATE = 4_000, 96_000
_STRETCHES_AT_ONCE, _THREADS = 8, 8


def stretch_size(rate: int = SAMPLE_RATE) -> tuple[int, int]:
    """Long sound is analysed about 20 s at a time: the samples kept, and the margin either side.

    Both are whole numbers of every method's hop, so the stretches' frames line up.
    """
    margin = adaptive.frame_size(rate)[1] * HOP
    return 25 * margin, margin


def _checked(samples: ArrayLike, rate: float) -> np.ndarray:
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise InputError(f"sample_rate must be {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate:g}")
    try:
        array = np.asarray(samples)
    except ValueError:
        raise InputError("the signals differ in length; pad their ends with zeros") from None
    if array.dtype.kind == "i" and array.itemsize <= 4:
        array = array.astype(np.float32) / 2 ** (8 * array.itemsize - 1)
    if array.dtype.kind != "f":
        raise InputError(f"sample type: {array.dtype} has no full scale; use int16 or float32")
    if not array.ndim or array.shape[-1] < adaptive.frame_size(rate)[0]:
        raise InputError(f"too short: the last axis of {array.shape} is time, and is under 25 ms")
    if not np.isfinite(array).all():
        raise InputError("not finite: the sound has NaN or infinite samples")
    return array


def _stretches(rows: np.ndarray, rate: int) -> Iterator[list[tuple[int, int, int, np.ndarray]]]:
    """Groups of (row, where its kept part starts, the margin before that, the samples)."""
    (size, margin), group, waiting = stretch_size(rate), [], 0
    for number, row in enumerate(rows):
        # Zeros that pad a batch are left out, so that a row's result is what it would be alone.
        row = row if row[-1] else row[: len(row) - np.argmax(row[::-1] != 0)]
        for at in range(0, len(row), size):
            lead = min(at, margin)
            group.append((number, at, lead, row[at - lead : at + size + margin]))
            if (waiting := waiting + len(group[-1][-1])) >= _STRETCHES_AT_ONCE * size:
                yield group
                group, waiting = [], 0
    if group:
        yield group


def apply(
    method: Method, samples: ArrayLike, sample_rate: float, rate: int = SAMPLE_RATE
) -> Source:
    """Runs a method that works at `rate`. The result has the shape and rate of `samples`."""
    array, given = _checked(samples, sample_rate), round(sample_rate)
    rows = array.reshape(-1, array.shape[-1])
    if given != rate:
        from scipy import signal

        rows = signal.resample_poly(rows, rate, given, axis=1)
    results, size = np.zeros((2, *rows.shape), np.float32), stretch_size(rate)[0]

    def fill(group: list[tuple[int, int, int, np.ndarray]]) -> None:
        clips, peaks = zip(*(residual.at_full_scale(own[-1]) for own in group), strict=True)
        for (row, at, lead, _), peak, source in zip(group, peaks, method(clips), strict=True):
            for whole, part in zip(results, source, strict=True):
                kept = part[lead : lead + size]
                np.multiply(kept, peak, out=whole[row, at : at + len(kept)])

    groups = list(_stretches(rows, rate))
    # An accelerator is quicker than one thread of the host's cutting and joining.
    with futures.ThreadPoolExecutor(1 if jax.default_backend() == "cpu" else _THREADS) as pool:
        list(map(fill, groups[:1]))  # Alone, since it may have to compile.
        list(pool.map(fill, groups[1:]))
    if given != rate:
        results = signal.resample_poly(results, given, rate, axis=2)[..., : array.shape[-1]]
        results[0] *= given / rate  # The flow is a sum over samples.
    return Source(*results.reshape(2, *array.shape))


def _with_closures(method: Callable[[Clips, Clips], list[Source]]) -> Method:
    return lambda clips: method(clips, [own.closures for own in closures.excitation(clips)])


def iaif(samples: ArrayLike, sample_rate: float, *, pitch_synchronous: bool = False) -> Source:
    """Estimates the glottal flow by iterative adaptive inverse filtering.

    Args:
      samples: [..., samples], floats or 16- or 32-bit integers.
      sample_rate: in Hz.
      pitch_synchronous: analyses the two cycles around each glottal closure, at 16 kHz, and gives
        zero far from any. Otherwise 25 ms frames are analysed at `sample_rate`.

    Returns:
      The flow and its derivative, with the shape, timing and sign of `samples`.

    Raises:
      InputError: if the rate, type or length cannot be used, or a sample is not finite.
    """
    if pitch_synchronous:
        return apply(_with_closures(adaptive.pitch_synchronous), samples, sample_rate)
    rate = round(sample_rate) if np.isfinite(sample_rate) else 0
    return apply(lambda clips: adaptive.fixed_rate(clips, rate), samples, sample_rate, rate)


def qcp(samples: ArrayLike, sample_rate: float) -> Source:
    """Estimates the glottal flow by quasi closed phase analysis, at 16 kHz. Otherwise as `iaif`."""
    return apply(_with_closures(closed_phase.inverse_filter), samples, sample_rate)
