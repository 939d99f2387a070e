"""Jitter, shimmer and harmonicity, by matching a cycle's waveform with its two neighbours'."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import pitch, tiling
from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.dsp.tiling import Clips

MEASURES = ("jitter", "shimmer", "hnr")

_LONGEST = SAMPLE_RATE // pitch.LOWEST_HZ
_REACH = 10  # Samples to either side of the tracked period in which a neighbour is sought,
_REACH_SHARE = 0.15  # and at most this share of the period.


def _match(cycle: Array, inside: Array, around: Array) -> tuple[Array, Array, Array]:
    """Where in `around` each cycle fits best: the shift, the gain in dB and the correlation.

    The last axis counts cycles. `inside` is 1 for the samples of `cycle` that are one period.
    """
    shifted = [around[k : k + _LONGEST] for k in range(2 * _REACH + 1)]
    products = jnp.stack([jnp.sum(cycle * other, axis=0) for other in shifted])
    energies = jnp.stack([jnp.sum(inside * other**2, axis=0) for other in shifted]) + 1e-12
    own = jnp.sum(cycle**2, axis=0) + 1e-12
    correlations = products / jnp.sqrt(own * energies)
    shifts = np.arange(-_REACH, _REACH + 1)[:, None]
    allowed = np.abs(shifts) <= jnp.minimum(_REACH - 1, _REACH_SHARE * inside.sum(axis=0))
    best = tiling.first_minimum(jnp.where(allowed, -correlations, 2), 0) - _REACH

    def at(values: Array, offset: int) -> Array:
        return jnp.where(shifts == best + offset, values, 0).sum(axis=0)

    early, peak, late = (at(correlations, offset) for offset in (-1, 0, 1))
    fraction = jnp.clip((late - early) / jnp.maximum(4 * peak - 2 * (early + late), 1e-9), -1, 1)
    peak += (late - early) * fraction / 4  # The top of the parabola through the three.
    return best + fraction, 10 * jnp.log10(at(energies, 0) / own), peak


def _measure(cycle: Array, before: Array, after: Array, period: Array) -> Array:
    inside = (jnp.arange(_LONGEST)[:, None] < period).astype(jnp.float32)
    cycle = cycle.T * inside
    (back, fall, first), (on, rise, second) = (_match(cycle, inside, x.T) for x in (before, after))
    likeness = jnp.clip((first + second) / 2, 0.01, 0.999)
    return jnp.stack(
        [
            jnp.abs(on + back) / (period + (on - back) / 2),
            (jnp.abs(fall) + jnp.abs(rise)) / 2,
            10 * jnp.log10(likeness / (1 - likeness)),
        ],
        axis=1,
    )


_measure_all = tiling.over_rows(_measure, rows=32)


def measure(clips: Clips, tracks: Sequence[pitch.Pitch]) -> list[np.ndarray]:
    """`[frames, MEASURES]` on each track's frames; NaN without three voiced cycles in the clip.

    Jitter is the difference of two successive periods over their mean, shimmer the change in level
    from cycle to cycle in dB, and `hnr` the harmonics-to-noise ratio in dB.
    """
    frames = [len(track.f0_hz) for track in tracks]
    lengths = np.array([len(clip) for clip in clips])
    period = np.rint(SAMPLE_RATE / np.concatenate([t.f0_hz for t in tracks])).astype(np.int32)
    start = np.concatenate([np.arange(count) for count in frames]) * HOP - period // 2
    whole = (start >= period + _REACH) & (start + 2 * period + _REACH <= lengths.repeat(frames))
    chosen = whole & np.concatenate([track.voiced for track in tracks])
    values = np.full((len(chosen), len(MEASURES)), np.nan, np.float32)
    if chosen.any():
        start, period = (
            (start + (lengths.cumsum() - lengths).repeat(frames))[chosen],
            period[chosen],
        )
        stream = np.concatenate([*clips, np.zeros(_LONGEST + 2 * _REACH)], dtype=np.float32)
        view = tiling.windows(stream, _LONGEST + 2 * _REACH)
        around = [view[start + side * period - _REACH] for side in (-1, 1)]
        values[chosen] = _measure_all(view[start, :_LONGEST], *around, period)
    return np.split(values, np.cumsum(frames)[:-1])
