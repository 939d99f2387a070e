"""The linear prediction residual of whole 16 kHz clips."""

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import prediction, tiling
from jaffect.dsp.framing import frame
from jaffect.dsp.tiling import Clips

_WINDOW, _HOP = 401, 80


@functools.cache
def _kernel(orders: tuple[int, ...], floor: float) -> Callable[..., list[np.ndarray]]:
    def tile(mask: Array, samples: Array, guide: Array | None = None) -> list[Array]:
        def windowed(signal: Array) -> Array:
            return frame(signal, _WINDOW, _HOP).T * prediction.hann(_WINDOW)[:, None]

        frames, sums = windowed(samples), []
        lags = prediction.statistics(frames if guide is None else windowed(guide), max(orders))
        wanted = mask * (lags[0] if guide is None else prediction.energy(frames))
        # White noise adds to the energy, and to two lags of the first difference.
        lags = lags.at[:3].add(np.array([[1], [2], [-1]]) * floor * lags[0])
        for order in orders:
            error = prediction.inverse_filter(prediction.levinson(lags[: order + 1]), frames)
            gain = jnp.sqrt(wanted / jnp.maximum(prediction.energy(error), 1e-30))
            sums.append(tiling.overlap_add(error, gain, _HOP))
        return sums

    return tiling.over_tiles(tile)


def residuals(
    clips: Clips, orders: tuple[int, ...], guides: Clips | None = None, floor: float = 0.0
) -> list[list[np.ndarray]]:
    """For each order, each clip's residual, with the clip's own envelope and a peak of 1.

    Args:
      clips: 16 kHz sound.
      orders: of the predictors, which are fitted to 25 ms every 5 ms.
      guides: signals to fit the predictors to, in place of the clips.
      floor: white noise that the fit assumes, as a share of each frame's power.
    """
    counts = [1 + (len(clip) - _WINDOW - 1) // _HOP for clip in clips]
    tape = tiling.Tape(clips, _WINDOW, _HOP, counts)
    signals = [tape.cut(own) for own in (clips, guides) if own is not None]
    return [
        [at_full_scale(own)[0] for own in tape.by_sample(sums)]
        for sums in _kernel(orders, floor)(tape.mask, *signals)
    ]


def at_full_scale(samples: np.ndarray) -> tuple[np.ndarray, float]:
    """`samples` in float32 with a peak of 1, and what they were divided by."""
    peak = max(float(samples.max(initial=0)), -float(samples.min(initial=0))) or 1.0
    return (samples / peak).astype(np.float32, copy=False), peak
