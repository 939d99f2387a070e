"""Orbax checkpoints. They hold plain arrays, so they open on any number of devices."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaffect.engine import hosts
from jaffect.engine.devices import Tree
from jaffect.errors import InputError


def _checkpointer(handler: str, together: bool = False) -> Any:
    """Unless `together`, one that waits for no other host."""
    import orbax.checkpoint as ocp  # Takes a second, which runs without checkpoints are spared.

    host = hosts.index()
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(host, {host}, f"{host}")}
    options = {} if together else alone
    return ocp.Checkpointer(getattr(ocp, handler)(**options), **options)


def _on_every_host(leaf: np.ndarray) -> Any:
    """Orbax has each host write a slice of such an array. JAX would round one of 64 bits."""
    if leaf.itemsize > 4:
        return leaf
    firsts = [jax.local_devices(host)[0] for host in range(hosts.count())]
    copies = jax.NamedSharding(jax.sharding.Mesh(firsts, ("hosts",)), jax.P())
    return jax.make_array_from_callback(leaf.shape, copies, lambda _: leaf)


def save(folder: Path, tree: Tree, together: bool = False) -> None:
    """Writes `tree` to a new folder, which appears only when it is whole.

    Every host has the whole tree. The first writes it; or, if `together`, each writes a part.
    """
    if hosts.index() and not together:
        return
    tree = jax.tree.map(np.asarray, tree)
    with _checkpointer("StandardCheckpointHandler", together) as checkpointer:
        try:
            checkpointer.save(
                folder.resolve(), jax.tree.map(_on_every_host, tree) if together else tree
            )
        except ValueError as error:  # TensorStore reports a full disk so.
            if cause := re.search(r"os_error_code='(\d+)'", str(error)):
                raise OSError(int(cause[1]), os.strerror(int(cause[1])), str(folder)) from error
            raise


def restore(folder: Path, like: Tree = None) -> Tree:
    """Reads a tree of NumPy arrays: nested dicts, or in the structure of `like`."""
    import orbax.checkpoint as ocp

    plain = jax.tree.map(lambda _: ocp.RestoreArgs(np.ndarray), like)
    try:
        with _checkpointer("PyTreeCheckpointHandler") as checkpointer:
            return checkpointer.restore(folder.resolve(), item=like, restore_args=plain)
    except Exception as error:  # Orbax reports damage with many types, among them `Exception`.
        raise InputError(f"{folder} is damaged or is not a checkpoint ({error})") from error


def _steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def save_step(folder: Path, step: int, tree: Tree) -> None:
    """Writes `folder/step`, and only then removes earlier steps."""
    common = hosts.common(folder) if hosts.count() > 1 else None
    save((common or folder) / str(step), tree, together=common is not None)
    for earlier in [] if hosts.index() else _steps(folder)[:-1]:
        shutil.rmtree(folder / str(earlier))


def restore_latest(folder: Path, like: Tree) -> tuple[int, Tree]:
    """The first host's last saved step and its tree; `(0, like)` if there is none."""
    found = [like]

    def read() -> int:
        if step := max(_steps(folder), default=0):
            found.append(restore(folder / str(step), like))
        return step

    step = hosts.from_first(read)
    return step, hosts.agreed(found[-1]) if step else like
