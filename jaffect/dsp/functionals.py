"""Functionals: statistics of the low-level descriptors over any span, an utterance or a word."""

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect.dsp import descriptors, tiling
from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.dsp.tiling import Clips

CONTOUR = ("mean", "std", "p1", "p50", "p99", "trend", "curvature", "change")
STATISTICS = (
    *CONTOUR,
    *("change_std", "lag1", "lag4", "lag12"),
    *("voiced_mean", "voiced_std", "unvoiced_mean", "with_pitch", "with_energy"),
)
TIMING = ("log_duration", "voiced_share", "voiced_rate", "pause_share")

_PITCH, _ENERGY = (descriptors.NAMES.index(name) for name in ("pitch", "energy"))
_PAUSE_DB = 25.0
_BISECTIONS = 20
_SHORTEST_BUCKET, _FRAMES_PER_CALL = 32, 4096


def _mean(x: Array) -> Array:
    """Over the frames that are not NaN; 0 if there are none."""
    known = ~jnp.isnan(x)
    return jnp.where(known, x, 0).sum(axis=0) / jnp.maximum(known.sum(axis=0, dtype=x.dtype), 1)


def _std(x: Array) -> Array:
    return jnp.sqrt(_mean((x - _mean(x)) ** 2))


def _ratio(a: Array, b: Array, least: float | Array) -> Array:
    return a * jnp.where(b > least, 1 / b, 0)


def _percentiles(x: Array, shares: Sequence[float]) -> Array:
    """The least value that each share of the frames reach, by bisection: XLA sorts slowly."""
    known = ~jnp.isnan(x)
    rank = np.array(shares, np.float32)[:, None] * known.sum(axis=0) - 1e-3
    ends = (jnp.where(known, x, jnp.inf).min(axis=0), jnp.where(known, x, -jnp.inf).max(axis=0))

    def halve(_: int, bounds: tuple[Array, ...]) -> tuple[Array, ...]:
        low, high = bounds
        middle = (low + high) / 2
        enough = jnp.sum(x[:, None] <= middle, axis=0, dtype=x.dtype) >= rank
        return jnp.where(enough, low, middle), jnp.where(enough, middle, high)

    bounds = tuple(jnp.broadcast_to(end, rank.shape) for end in ends)
    high = lax.fori_loop(0, _BISECTIONS, halve, bounds)[1]
    return jnp.where(
        known.any(axis=0), jnp.where(x[:, None] <= high, x[:, None], ends[0]).max(0), 0
    )


def statistics(x: Array) -> dict[str, Array]:
    """`STATISTICS` and `TIMING` of `[frames, descriptors]`, which begin with `NON_VERBAL`.

    NaN marks padding, and frames in which a descriptor is not defined. A statistic of no frames is
    0. docs/features.md defines them all.
    """
    voiced, energy = ~jnp.isnan(x[:, _PITCH, None]), x[:, _ENERGY]
    count = jnp.sum(~jnp.isnan(energy), dtype=x.dtype)
    mean, std, change = _mean(x), _std(x), x[2:] - x[:-2]
    z = _ratio(x - mean, std, 1e-5 * jnp.abs(mean) + 1e-12)  # Less than that is rounding.
    time = jnp.where(jnp.isnan(x), jnp.nan, (2 * np.arange(len(x))[:, None] + 1) / count - 1)
    line = time - _mean(time)
    bow = line**2 - _mean(line**2)
    bow -= line * _ratio(_mean(bow * line), _mean(line**2), 1e-4)
    return {
        "mean": mean,
        "std": std,
        **dict(zip(("p1", "p50", "p99"), _percentiles(x, (0.01, 0.5, 0.99)), strict=True)),
        "trend": _ratio(_mean(line * (x - mean)), _mean(line**2), 1e-2),
        "curvature": _ratio(_mean(bow * (x - mean)), _mean(bow**2), 1e-3),
        "change": _mean(jnp.abs(change)),
        "change_std": _std(change),
        **{f"lag{k}": _mean(z[k:] * z[:-k]) for k in (1, 4, 12)},
        "voiced_mean": _mean(jnp.where(voiced, x, jnp.nan)),
        "voiced_std": _std(jnp.where(voiced, x, jnp.nan)),
        "unvoiced_mean": _mean(jnp.where(voiced, jnp.nan, x)),
        "with_pitch": _mean(z * z[:, _PITCH, None]),
        "with_energy": _mean(z * z[:, _ENERGY, None]),
        "log_duration": jnp.log((count + 1) * HOP / SAMPLE_RATE),
        "voiced_share": voiced.sum() / count,
        "voiced_rate": (voiced[0, 0] + jnp.sum(voiced[1:] > voiced[:-1]))
        / (count * HOP / SAMPLE_RATE),
        "pause_share": jnp.sum(energy < jnp.nanmax(energy) - _PAUSE_DB) / count,
    }


def _says_something(descriptor: str, statistic: str) -> bool:
    only_voiced = descriptor in ("pitch", "jitter", "shimmer", "hnr")
    return statistic != f"with_{descriptor}" and not (only_voiced and "voiced" in statistic)


class Functionals:
    """A set of functionals. Call it with 16 kHz clips, for `[clips, columns]`.

    Each clip is analysed alone, so its row does not depend on any other.
    """

    def __init__(self, names: Sequence[str], wanted: Sequence[str]) -> None:
        """`names` are the first so many of `descriptors.NAMES`, and `wanted` their statistics."""
        pairs = [(name, statistic) for name in names for statistic in wanted]
        self._width, self._wanted = len(names), wanted
        self._kept = np.array([_says_something(*pair) for pair in pairs] + [True] * len(TIMING))
        every = np.array([*map("_".join, pairs), *TIMING])
        self.columns: tuple[str, ...] = tuple(every[self._kept].tolist())
        self._kernel = functools.cache(self._compile)

    def _compile(self, frames: int) -> Callable[[np.ndarray], np.ndarray]:
        def summarise(table: Array) -> Array:
            found = statistics(table)
            each = jnp.stack([found[name] for name in self._wanted], axis=1)
            return jnp.append(each, jnp.stack([found[name] for name in TIMING]))

        return tiling.over_tiles(summarise, max(1, _FRAMES_PER_CALL // frames))

    def of_frames(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        """`[spans, columns]` from each span's frames of `descriptors.describe`."""
        lengths = np.array([len(table) for table in tables])
        steps = np.ceil(np.log2(np.maximum(1, lengths / _SHORTEST_BUCKET)) / 2).astype(int)
        buckets = _SHORTEST_BUCKET * 4**steps
        values = np.empty((len(tables), len(self.columns)), np.float32)
        for frames in np.unique(buckets).tolist():
            chosen = np.flatnonzero(buckets == frames)
            block = np.full((len(chosen), frames, self._width), np.nan, np.float32)
            for row, i in zip(block, chosen.tolist(), strict=True):
                row[: lengths[i]] = tables[i][:, : self._width]
            values[chosen] = self._kernel(frames)(block)[:, self._kept]
        return values

    def __call__(self, clips: Clips) -> np.ndarray:
        return self.of_frames(descriptors.describe(clips))


UTTERANCE = Functionals(descriptors.NAMES, STATISTICS)
WORD = Functionals(descriptors.NON_VERBAL, CONTOUR)
