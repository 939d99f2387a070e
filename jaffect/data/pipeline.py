"""tf.data pipelines that build batches on background threads, ahead of the devices."""

import contextlib
import functools
import itertools
import math
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from jaffect import processor
from jaffect.data.batches import Batch

_AHEAD = 8
# An element costs tf.data half a millisecond, so small batches travel several to an element.
_BYTES_TOGETHER, _MOST_TOGETHER = 1 << 20, 16


@functools.cache
def tensorflow() -> Any:
    """TensorFlow, kept off the accelerators. It takes seconds to import, so only training does."""
    # It reads these once, and otherwise prints notices about kernels and GPUs that it will not use.
    with mock.patch.dict(os.environ, TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0"):
        import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # The user's own TensorFlow code has already run.
        tf.config.set_visible_devices([], "GPU")
        tf.config.set_visible_devices([], "TPU")
    return tf


def stream(batch_at: Callable[[int], Batch], steps: int) -> Callable[[int], Iterator[Batch]]:
    """A stage's `batches`: `batch_at(step)` for each step from a given one up to `steps`."""

    def batches(first: int) -> Iterator[Batch]:
        tf, example = tensorflow(), batch_at(first)
        types = [tf.int64] + [tf.as_dtype(array.dtype) for array in example.values()]
        size = sum(array.nbytes for array in example.values())
        together = int(np.clip(_BYTES_TOGETHER // size, 1, _MOST_TOGETHER))
        # TensorFlow keeps `arrays` in a cycle, which would keep a finished stage's data in memory.
        borrowed = weakref.proxy(batch_at)

        def arrays(start: np.ndarray) -> list[np.ndarray]:
            made = [borrowed(step) for step in range(int(start), steps)[:together]]
            shapes = [[n for array in batch.values() for n in array.shape] for batch in made]
            flat = [[batch[name].ravel() for batch in made] for name in example]
            return [np.array(shapes), *(np.concatenate(x) if x[1:] else x[0] for x in flat)]

        @tf.autograph.experimental.do_not_convert
        def build(start: Any) -> tuple[Any, ...]:
            return tuple(tf.numpy_function(arrays, [start], types))

        threads = min(_AHEAD, max(1, processor.cores() // 2))
        starts, options = tf.data.Dataset.range(first, steps, together), tf.data.Options()
        options.autotune.enabled = False  # With it, closing the iterator takes seconds.
        dataset = starts.map(build, threads, deterministic=True).prefetch(_AHEAD)
        for shapes, *flat in dataset.with_options(options).as_numpy_iterator():
            yield from _apart(example, shapes, flat)

    return batches


def _apart(example: Batch, shapes: np.ndarray, flat: list[np.ndarray]) -> Iterator[Batch]:
    """Batches like `example`, from their `[batches, all axes]` and their arrays end to end."""
    rest = dict(zip(example, flat, strict=True))
    for sizes in map(iter, shapes.tolist()):
        batch = {}
        for name, like in example.items():
            shape = tuple(itertools.islice(sizes, like.ndim))
            count = math.prod(shape)
            batch[name], rest[name] = rest[name][:count].reshape(shape), rest[name][count:]
        yield batch
