"""The one framing rule: frame t covers samples [t * hop, t * hop + window), with no padding."""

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
        starts = np.cumsum([0] + [-(-len(clip) // hop) for clip in clips])
        calls = max(1, -(-starts[-1] // (rows * frames)))
        stream = np.zeros(calls * rows * frames * hop + window, np.float32)
        for start, clip in zip(starts, clips, strict=False):
            stream[start * hop : start * hop + len(clip)] = clip
        views = np.lib.stride_tricks.sliding_window_view(stream, (frames - 1) * hop + window)
        blocks = views[:: frames * hop]
        parts = [compiled(None, blocks[i * rows : (i + 1) * rows]) for i in range(calls)]
        joined = np.concatenate(parts).reshape(calls * rows * frames, -1)
        counts = [frame_count(len(clip), window, hop) for clip in clips]
        return [joined[start : start + count] for start, count in zip(starts, counts, strict=False)]

    return call
