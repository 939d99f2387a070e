"""Runs kernels over clips of any lengths in tiles of one shape, so that each compiles once."""

import functools
from collections.abc import Callable, Sequence
from concurrent import futures

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaffect.engine.devices import Tree, map_rows

Clips = Sequence[np.ndarray]

_ACCELERATOR_FACTOR = 8


def map_tiles(kernel: Callable[..., Tree], *arrays: Array) -> Tree:
    """`vmap`, at full float32 precision. A CPU takes the tiles in turn, so each stays in cache."""
    with jax.default_matmul_precision("highest"):
        if jax.default_backend() == "cpu":
            return lax.map(lambda tile: kernel(*tile), arrays)
        return jax.vmap(kernel)(*arrays)


def over_tiles(kernel: Callable[..., Tree], tiles: int = 16) -> Callable[..., Tree]:
    """Compiles `kernel(*tile, **shared)` to run over arrays whose leading axis counts tiles.

    A CPU core takes `tiles` of them in a call, and an accelerator more.
    """

    def on_device(shared: Tree, arrays: Tree) -> Tree:
        return map_tiles(functools.partial(kernel, **shared), *arrays)

    compiled = map_rows(on_device)

    def call(*arrays: np.ndarray, **shared: Tree) -> Tree:
        factor = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_FACTOR
        size, count = tiles * factor * min(jax.local_device_count(), 8), len(arrays[0])

        def run(at: int) -> Tree:
            return compiled(shared, [padded(x[at : at + size], size) for x in arrays])

        def keep(at: int, part: Tree) -> None:
            for whole, own in zip(jax.tree.leaves(results), jax.tree.leaves(part), strict=True):
                whole[at : at + size] = own[: count - at]

        first = run(0)  # Alone, since it may have to compile.
        results = jax.tree.map(lambda x: np.empty((count, *x.shape[1:]), x.dtype), first)
        # With two calls in flight, the devices work while the host copies.
        with futures.ThreadPoolExecutor(2) as pool:
            later = pool.map(lambda at: keep(at, run(at)), range(size, count, size))
            keep(0, first)
            list(later)
        return results

    return call


def over_rows(kernel: Callable[..., Tree], rows: int = 64, tiles: int = 16) -> Callable[..., Tree]:
    """Like `over_tiles`, for a kernel that maps `[rows, ...]` arrays to `[rows, ...]` arrays."""
    tiled = over_tiles(kernel, tiles)

    def call(*arrays: np.ndarray, **shared: Tree) -> Tree:
        count = len(arrays[0])
        size = -(-count // rows)
        cut = [padded(x, size * rows).reshape(size, rows, *x.shape[1:]) for x in arrays]
        return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:count], tiled(*cut, **shared))

    return call


def padded(array: np.ndarray, rows: int) -> np.ndarray:
    """`array` with rows of zeros after it, `rows` in all."""
    if len(array) == rows:
        return array
    return np.concatenate([array, np.zeros((rows - len(array), *array.shape[1:]), array.dtype)])


def windows(samples: np.ndarray, size: int) -> np.ndarray:
    """A view whose row n is `samples[n : n + size]`."""
    return np.lib.stride_tricks.sliding_window_view(samples, size)


def overlap_add(frames: Array, gains: Array, hop: int, offset: int = 0) -> Array:
    """Sums `[window, frames or 1]` in place, each times its gain, after `offset` zeros.

    Frames are shifted by products with a diagonal, which XLA runs far faster than padding.
    """
    window, count = len(frames), len(gains)
    rows = count + (window - 1) // hop
    sums = jnp.zeros((rows, hop), frames.dtype)
    for i, at in enumerate(range(0, window, hop)):
        shift = np.eye(rows, count, -i, "f") * gains
        shift = shift if frames.shape[1] == count else shift.sum(axis=1, keepdims=True)
        part = shift @ frames[at : at + hop].T
        sums += jnp.pad(part, [(0, 0), (0, hop - part.shape[1])])
    return jnp.pad(sums.reshape(-1)[: (count - 1) * hop + window], (offset, 0))


def first_minimum(values: Array, axis: int) -> Array:
    """`argmin`, as two plain reductions, which a CPU vectorises."""
    places = lax.broadcasted_iota(jnp.float32, values.shape, axis % values.ndim)
    least = values == values.min(axis=axis, keepdims=True)
    return jnp.where(least, places, values.shape[axis] - 1).min(axis=axis).astype(int)


class Tape:
    """Clips laid end to end, with silence between them, and cut into tiles of whole frames.

    Args:
      clips: only their lengths are kept.
      window: samples in a frame.
      hop: samples between frames.
      counts: each clip's frames. By default, the fewest that cover all of it.
      lead: frame t of a clip starts at its sample `t * hop - lead`.
      frames: frames in a tile.
    """

    def __init__(
        self,
        clips: Clips,
        window: int,
        hop: int,
        counts: Sequence[int] | None = None,
        lead: int = 0,
        frames: int = 64,
    ) -> None:
        self._lengths = np.array([len(clip) for clip in clips], int)
        covering = 1 + np.maximum(0, -(-(self._lengths + 2 * lead - window) // hop))
        self._counts = covering if counts is None else np.maximum(0, counts)
        reach = np.maximum(self._lengths + lead, (self._counts - 1) * hop + window)
        *self._firsts, total = np.cumsum([0, *-(-reach // hop)])
        self._starts = np.array(self._firsts, int) * hop + lead
        self._tiles, self._frames = -(-total // frames), frames
        self._step, self._span = frames * hop, (frames - 1) * hop + window

    def cut(self, clips: Clips) -> np.ndarray:
        """`[tiles, samples]`, from which `framing.frame` takes each tile's frames."""
        stream = np.zeros(self._tiles * self._step + self._span, np.float32)
        for start, clip in zip(self._starts, clips, strict=True):
            stream[start : start + len(clip)] = clip
        return windows(stream, self._span)[:: self._step][: self._tiles]

    def spread(self, values: Sequence[np.ndarray | float]) -> np.ndarray:
        """`[tiles, frames, ...]` from each clip's `[frames or 1, ...]`; zero between clips."""
        shape = np.shape(values[0])[1:]
        spread = np.zeros((self._tiles * self._frames, *shape), np.float32)
        for first, count, own in zip(self._firsts, self._counts, values, strict=True):
            spread[first : first + count] = own
        return spread.reshape(self._tiles, self._frames, *shape)

    @property
    def mask(self) -> np.ndarray:
        """`[tiles, frames]`: 1 for a clip's frames."""
        return self.spread([1.0] * len(self._counts))

    def by_frame(self, values: np.ndarray) -> list[np.ndarray]:
        """Undoes `spread`."""
        flat = values.reshape(-1, *values.shape[2:])
        return [flat[at : at + count] for at, count in zip(self._firsts, self._counts, strict=True)]

    def by_sample(self, sums: np.ndarray) -> list[np.ndarray]:
        """Each clip's samples, from the tiles' `overlap_add` results, `[tiles, samples]`."""
        stream = padded(sums[:, : self._step], self._tiles + 1)
        stream[1:, : self._span - self._step] += sums[:, self._step :]
        flat = stream.reshape(-1)
        return [flat[at : at + n] for at, n in zip(self._starts, self._lengths, strict=True)]
