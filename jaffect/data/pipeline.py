"""tf.data pipelines that build batches on background threads, ahead of the devices."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np

from jaffect.data.batches import Batch

_AHEAD = 8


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
        types = [tf.as_dtype(array.dtype) for array in example.values()]

        def arrays(step: np.ndarray) -> list[np.ndarray]:
            return list(batch_at(int(step)).values())

        @tf.autograph.experimental.do_not_convert
        def build(step: Any) -> dict[str, Any]:
            return dict(zip(example, tf.numpy_function(arrays, [step], types), strict=True))

        threads = min(_AHEAD, max(1, (os.cpu_count() or 1) // 2))
        dataset = tf.data.Dataset.range(first, steps).map(build, threads, deterministic=True)
        yield from dataset.prefetch(_AHEAD).as_numpy_iterator()

    return batches
