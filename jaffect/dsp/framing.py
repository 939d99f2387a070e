"""The one framing rule: frame t covers samples [t * hop, t * hop + window), with no padding."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaffect.engine.devices import map_rows

SAMPLE_RATE = 16_000
WINDOW = 320  # 20 ms
HOP = 160  # 10 ms


def frame_count(samples: int, window: int = WINDOW, hop: int = HOP) -> int:
    return max(0, 1 + (samples - window) // hop)


def frame(signal: ArrayLike, window: int = WINDOW, hop: int = HOP) -> Array:
    """Cuts `[..., samples]` into `[..., frames, window]`."""
    signal = jnp.asarray(signal)
    count, parts = frame_count(signal.shape[-1], window, hop), math.ceil(window / hop)
    # Shifted slices of whole hops are plain copies, where indexing would be a gather.
    size = (count + parts - 1) * hop
    padding = [(0, 0)] * (signal.ndim - 1) + [(0, max(0, size - signal.shape[-1]))]
    hops = jnp.pad(signal[..., :size], padding).reshape(*signal.shape[:-1], count + parts - 1, hop)
    return jnp.concatenate([hops[..., i : i + count, :] for i in range(parts)], -1)[..., :window]


def context_windows(frames: Array, lengths: Array, width: int, stride: int = 1) -> Array:
    """Joins each frame with its neighbours (thesis section 4.2.8).

    Args:
      frames: [clips, frames, bins].
      lengths: [clips], the frames that are not padding. Beyond a clip's ends there are zeros.
      width: frames in a window; odd.
      stride: frames between the centres of windows.

    Returns:
      [clips, ceil(frames / stride), width * bins].
    """
    count = frames.shape[1]
    frames = jnp.where((jnp.arange(count) < lengths[:, None])[..., None], frames, 0)
    padded = jnp.pad(frames, [(0, 0), (width // 2, width // 2), (0, 0)])
    return jnp.concatenate([padded[:, i : i + count : stride] for i in range(width)], -1)


def over_clips(
    front_end: Callable[[Array], Array], window: int = WINDOW, hop: int = HOP
) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """Makes a frame-by-frame front end run over clips of any lengths, on all devices.

    The clips are laid end to end and cut into blocks of one shape, so there is one compilation
    and next to no padding. `front_end` maps `[..., samples]` to `[..., frames, bins]`.
    """
    rows, frames = 8, 512
    compiled = map_rows(lambda _, blocks: front_end(blocks))

    def call(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        starts = np.cumsum([0] + [-(-len(clip) // hop) for clip in clips]).tolist()
        blocks = np.zeros((rows, (frames - 1) * hop + window), np.float32)
        found: list[list[np.ndarray]] = [[] for _ in clips]

        def within(first: int, last: int) -> range:
            """The clips that may reach into a span of hops."""
            stop = min(len(clips), bisect.bisect_right(starts, last))
            return range(max(0, bisect.bisect_left(starts, first) - 1), stop)

        for first in range(0, max(starts[-1], 1), rows * frames):
            blocks[:] = 0
            for at, block in zip(itertools.count(first, frames), blocks):
                for i in within(at, at + len(block) // hop):
                    lead = (starts[i] - at) * hop
                    part = clips[i][max(0, -lead) : len(block) - lead]
                    block[max(0, lead) :][: len(part)] = part
            values = compiled(None, blocks).reshape(rows * frames, -1)
            for i in within(first, first + rows * frames):
                lead = starts[i] - first
                end = lead + frame_count(len(clips[i]), window, hop)
                found[i].append(values[max(0, lead) : max(0, end)])
        return [parts[0] if len(parts) == 1 else np.concatenate(parts) for parts in found]

    return call
