"""Runs Whisper's encoder over clips of any lengths, packed into rows, on all devices."""

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaffect.dsp.framing import HOP
from jaffect.engine.devices import Tree, map_rows
from jaffect.errors import InputError
from jaffect.models import whisper
from jaffect.models.whisper import FRAME, LONGEST_FRAMES, Spans, WhisperEncoder

# Each length of row, in frames, is one program to compile. They hold clips of 10, 21 and 30 s.
_ROW_SIZES = (512, 1056, 1536)
_FRAMES_PER_SLOT = 32
_ACCELERATOR_FRAMES = 8192  # In one call to one device.
_CALLS_IN_FLIGHT = 4
_HALF = {"gpu": jnp.float16, "tpu": jnp.bfloat16}  # Whisper was trained in float16.

Rows = list[list[int]]


def _frames(clip: np.ndarray) -> int:
    return (len(clip) // HOP + 1) // 2


def _calls(needs: Sequence[int], devices: int, on_cpu: bool) -> Iterator[tuple[int, Rows]]:
    """Packs clips that need so many frames, longest first: (a row's frames, each row's clips)."""
    waiting = sorted((need, clip) for clip, need in enumerate(needs))
    while waiting:
        size = next(size for size in _ROW_SIZES if size >= waiting[-1][0])
        rows: Rows = [[] for _ in range(devices * (1 if on_cpu else _ACCELERATOR_FRAMES // size))]
        for row in rows:
            room = size
            while len(row) < size // _FRAMES_PER_SLOT:
                if not (fitting := bisect.bisect_right(waiting, (room, len(needs)))):
                    break
                need, clip = waiting.pop(fitting - 1)
                row.append(clip)
                room -= need
        yield size, rows


def _lay_out(clips: Sequence[np.ndarray], size: int, rows: Rows) -> tuple[np.ndarray, Spans]:
    samples, half = np.zeros((len(rows), (size + 1) * FRAME), np.float32), whisper.MEL_WINDOW // 2
    starts, mel_frames = np.zeros((2, len(rows), size // _FRAMES_PER_SLOT), np.int32)
    for i, row in enumerate(rows):
        at = 0
        for slot, clip in enumerate(clips[index] for index in row):
            starts[i, slot], mel_frames[i, slot] = at, len(clip) // HOP
            room = samples[i, at * FRAME : (at + _frames(clip) + 1) * FRAME]
            reflected = np.concatenate([clip[half:0:-1], clip, clip[-2 : -half - 2 : -1]])
            room[: len(reflected)] = reflected[: len(room)]  # No window reaches what is cut.
            at += _frames(clip) + 1
    return samples, Spans(starts, mel_frames)


def _on_every_device(array: np.ndarray) -> Array:
    if jax.default_backend() == "cpu":
        # JAX aligns its own copy, and CPU devices then share that one and make no others.
        array = np.asarray(jnp.asarray(np.ascontiguousarray(array)))
    return jax.device_put(array, NamedSharding(Mesh(jax.local_devices(), "all"), PartitionSpec()))


class ClipEncoder:
    """A frozen encoder, for 16 kHz clips of 20 ms to 30 s.

    Args:
      module: its shape.
      params: its weights, which stay on the devices.
      dtype: of the matrix products. By default half precision on accelerators, else float32.
    """

    def __init__(self, module: WhisperEncoder, params: Tree, dtype: Any = None) -> None:
        dtype = dtype or _HALF.get(jax.default_backend(), jnp.float32)
        self._on_cpu = jax.default_backend() == "cpu"
        self.module = module.clone(dtype=dtype, by_clip=self._on_cpu)

        def placed(path: Any, leaf: np.ndarray) -> Array:
            return _on_every_device(np.asarray(leaf, dtype if path[-1].key == "kernel" else "f"))

        self._params = jax.tree.map_with_path(placed, params)
        self._program = functools.cache(self._compile)

    def states(self, clips: Sequence[np.ndarray], layer: int = -1) -> list[np.ndarray]:
        """Each clip's `[frames, width]` at one layer; 0 is the input to the first block."""
        return self._run(clips, layer)

    def means(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Each clip's `[layers + 1, width]`: every layer's mean over time."""
        return self._run(clips, None)

    def _compile(self, layer: int | None) -> Callable[[Tree, Tree], np.ndarray]:
        # Asked for float32, an accelerator would still multiply in less.
        precision = "highest" if self.module.dtype == jnp.float32 else "default"

        def encode(params: Tree, batch: tuple[Array, Spans]) -> Array:
            samples, spans = batch
            mel = whisper.log_mel(samples, spans, self.module.bands)
            with jax.default_matmul_precision(precision):
                states = self.module.apply({"params": params}, mel, spans, layer is None)
            return states.transpose(1, 2, 0, 3) if layer is None else states[layer]

        return map_rows(encode)

    def _run(self, clips: Sequence[np.ndarray], layer: int | None) -> list[np.ndarray]:
        for clip in clips:
            if clip.ndim != 1 or not FRAME <= len(clip) <= FRAME * LONGEST_FRAMES:
                raise InputError(
                    f"Whisper takes 20 ms to 30 s of mono sound, not {clip.shape} samples"
                )
        program, found = self._program(layer), {}

        def call(size: int, rows: Rows) -> None:
            samples, spans = _lay_out(clips, size, rows)
            results = program(self._params, (samples, spans))
            for row, starts, result in zip(rows, spans.starts, results, strict=True):
                for slot, (clip, start) in enumerate(zip(row, starts, strict=False)):
                    own = slot if layer is None else slice(start, start + _frames(clips[clip]))
                    found[clip] = result[own]

        needs = [_frames(clip) + 1 for clip in clips]
        calls = _calls(needs, jax.local_device_count(), self._on_cpu)
        # An accelerator would otherwise wait while each call is laid out and sent.
        with futures.ThreadPoolExecutor(1 if self._on_cpu else _CALLS_IN_FLIGHT) as pool:
            for started in [pool.submit(call, *each) for each in calls]:
                started.result()
        return [found[clip] for clip in range(len(clips))]
