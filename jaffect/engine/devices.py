"""Which devices there are, and how members and rows are laid over them."""

import contextlib
import ctypes
import dataclasses
import functools
import os
import platform
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaffect import processor, storage
from jaffect.engine import hosts

Tree = Any

_ROWS = "rows"
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3  # From glibc's malloc.h.


def _tune_for_a_device_per_core() -> None:
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_disable_hlo_passes" not in flags:  # Every core is busy: splitting an op only costs.
        os.environ["XLA_FLAGS"] = f"--xla_disable_hlo_passes=cpu-parallel-task-assigner {flags}"
    if platform.libc_ver()[0] == "glibc" and "MALLOC_MMAP_THRESHOLD_" not in os.environ:
        # XLA allocates its buffers anew for every call. Reusing freed memory spares page faults.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # An old glibc refuses the next one.
        libc.mallopt(_M_MMAP_THRESHOLD, 64 << 20)  # A thread's heap holds no larger block.
        libc.mallopt(_M_TOP_PAD, 64 << 20)  # Or such a heap is unmapped whenever it is empty.
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def configure() -> None:
    """Asks for one CPU device per core and a compilation cache, unless the user already chose."""
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    settings = jax.config.values
    if settings["jax_num_cpu_devices"] < 0 and not chosen:
        with contextlib.suppress(RuntimeError):  # JAX has already run: use what exists.
            jax.config.update("jax_num_cpu_devices", processor.cores())
            _tune_for_a_device_per_core()
    if settings["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(storage.cache_folder("compiled")))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def total(tree: Tree) -> Tree:
    """Inside a step, sums values over all the devices that share the batch."""
    return jax.lax.psum(tree, _ROWS)


def _split(array: np.ndarray, axis: int, parts: int, multiple: int = 1) -> np.ndarray:
    """Pads `axis` with zeros, and deals it out along a new leading axis."""
    share = -(-array.shape[axis] // (parts * multiple)) * multiple
    if missing := share * parts - array.shape[axis]:
        array = np.pad(array, [(0, missing * (i == axis)) for i in range(array.ndim)])
    shape = (*array.shape[:axis], parts, share, *array.shape[axis + 1 :])
    return np.moveaxis(array.reshape(shape), axis, 0)


def _join(array: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Undoes `_split`."""
    array = np.moveaxis(array, 0, axis)
    array = array.reshape(*array.shape[:axis], -1, *array.shape[axis + 2 :])
    return array[(slice(None),) * axis + (slice(size),)]


def own_rows(weight: np.ndarray) -> np.ndarray | slice:
    """Of a batch with `[members, rows]` weights, the rows that this host's devices will take.

    Any array of the batch but `weight` may hold these alone. Padding repeats the last row.
    """
    members, rows = weight.shape
    if hosts.count() == 1 or Layout.plan(members, rows).spread:
        return slice(None)
    share = -(-rows // jax.device_count()) * jax.local_device_count()
    return np.minimum(hosts.index() * share + np.arange(share), rows - 1)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where the work goes.

    Attributes:
      members: how many models train together.
      devices: how many devices they use, over all hosts.
      spread: each device takes some members and whole batches, and needs no communication.
        Otherwise each takes all members and a share of every batch.
      chunk: how many of a device's members run at once, under `vmap`.
    """

    members: int
    devices: int
    spread: bool
    chunk: int

    @classmethod
    def plan(cls, members: int, rows: int, most_at_once: int = 1, least_rows: int = 1) -> "Layout":
        """The fastest layout for the devices. The limits are those of a `Stage`."""
        available, on_cpu = jax.device_count(), jax.default_backend() == "cpu"
        spread = members >= (2 if on_cpu else available)
        devices = min(available, members if spread else max(1, rows // least_rows))
        if hosts.count() > 1:  # Every host must take part, with as many devices as the others.
            spread, devices = members >= available, available
        local = -(-members // devices) if spread else members
        # A CPU core is already full with one member, and loses its cache to several.
        chunks = local if on_cpu else -(-local // most_at_once)
        return cls(members, devices, spread, -(-local // chunks))

    @property
    def _axis(self) -> str:
        return "members" if self.spread else _ROWS

    @property
    def _local(self) -> int:
        return self.devices // hosts.count()

    def scatter(self, tree: Tree, member_axis: int | None, row_axis: int | None = None) -> Tree:
        """Gives each array a leading axis of this host's devices. Added members and rows are 0."""
        own = slice(hosts.index() * self._local, (hosts.index() + 1) * self._local)

        def one(array: np.ndarray) -> np.ndarray:
            array = np.asarray(array)
            if member_axis is not None:
                if self.spread:
                    return _split(array, member_axis, self.devices, self.chunk)
                array = _split(array, member_axis, 1, self.chunk)[0]
            if row_axis is not None and not self.spread:
                return _split(array, row_axis, self.devices)
            # A stride of zero would send even one device's copy down a slow path.
            shape = (self.devices, *array.shape)
            return array.reshape(shape) if self.devices == 1 else np.broadcast_to(array, shape)

        return jax.tree.map(lambda array: one(array)[own], tree)

    def deal(self, array: np.ndarray, row_axis: int, rows: int) -> np.ndarray:
        """`scatter` for a batch's array, which has all its `rows`, or only its `own_rows`."""
        if array.shape[row_axis] == rows:
            return self.scatter(array, None, row_axis)
        return _split(array, row_axis, self._local)

    def gather(self, tree: Tree, rows: int | None = None) -> Tree:
        """Brings `[members, ...]` arrays, or `[members, rows, ...]` arrays, back to every host."""
        tree = jax.device_get(tree)
        tree = hosts.joined(tree) if self.spread or rows is not None else tree

        def one(array: np.ndarray) -> np.ndarray:
            if self.spread:
                return _join(array, 0, self.members)
            return (array[0] if rows is None else _join(array, 1, rows))[: self.members]

        # A copy: on a CPU the fetched array can share a buffer that the next call donates.
        return jax.tree.map(lambda array: one(np.array(array)), tree)

    def place(self, tree: Tree) -> Tree:
        """Starts moving scattered arrays onto their devices, in the form that `pmap` returns."""
        mesh = jax.sharding.Mesh(jax.local_devices()[: self._local], (self._axis,))
        return jax.device_put(tree, jax.NamedSharding(mesh, jax.P(self._axis)))

    def parallel(self, function: Callable[..., Tree]) -> Callable[..., Tree]:
        """Runs `function` on every device, donating its first argument."""
        if self.spread:
            # Each device holds whole batches, so `total` sums over an axis of one.
            function = jax.vmap(function, None, None, axis_name=_ROWS, axis_size=1)
        return jax.pmap(function, self._axis, donate_argnums=0)


def map_rows(function: Callable[[Tree, Tree], Tree]) -> Callable[[Tree, Tree], Tree]:
    """Compiles `function(shared, batch)` with the batch's rows split over this host's devices.

    Keep the result and call it again: it compiles once for each batch shape. It takes and returns
    NumPy arrays whose leading axis is rows.
    """

    # JAX 0.10 misplaces `in_axes` when an argument has no leaves, so `shared` gets a spare one.
    def on_device(shared: Tree, batch: Tree) -> Tree:
        return function(shared[0], batch)

    @functools.cache
    def parallel(devices: int) -> Callable[[Tree, Tree], Tree]:
        return jax.pmap(on_device, in_axes=(None, 0), devices=jax.local_devices()[:devices])

    def call(shared: Tree, batch: Tree) -> Tree:
        rows = len(jax.tree.leaves(batch)[0])
        devices = min(jax.local_device_count(), rows)
        parts = jax.tree.map(lambda x: _split(x, 0, devices), batch)
        result = parallel(devices)((shared, 0), parts)
        return jax.tree.map(lambda x: _join(x, 0, rows), jax.device_get(result))

    return call
