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


def _checkpointer(handler: str) -> Any:
    """One that waits for no other host."""
    import orbax.checkpoint as ocp  # Takes a second, which runs without checkpoints are spared.

    host = hosts.index()
    alone = {"multiprocessing_options": ocp.options.MultiprocessingOptions(host, {host}, f"{host}")}
    return ocp.Checkpointer(getattr(ocp, handler)(**alone), **alone)


def save(folder: Path, tree: Tree) -> None:
    """Writes `tree` to a new folder, which appears only when it is whole."""
    if hosts.index():  # Every host has the whole tree, and the first writes it.
        return
    with _checkpointer("StandardCheckpointHandler") as checkpointer:
        try:
            checkpointer.save(folder.resolve(), jax.tree.map(np.asarray, tree))
        except ValueError as error:  # TensorStore reports a full disk so.
            if cause := re.search(r"os_error_code='(\d+)'", str(error)):
                raise OSError(int(cause[1]), os.strerror(int(cause[1])), str(folder)) from error
            raise


def restore(folder: Path, like: Tree = None) -> Tree:
    """Reads a tree of NumPy arrays: nested dicts, or in the structure of `like`."""
    try:
        with _checkpointer("PyTreeCheckpointHandler") as checkpointer:
            return checkpointer.restore(folder.resolve(), item=like)
    except Exception as error:  # Orbax reports damage with many types, among them `Exception`.
        raise InputError(f"{folder} is damaged or is not a checkpoint ({error})") from error


def _steps(folder: Path) -> list[int]:
    return sorted(int(path.name) for path in folder.glob("*") if path.name.isdecimal())


def save_step(folder: Path, step: int, tree: Tree) -> None:
    """Writes `folder/step`, and only then removes earlier steps."""
    save(folder / str(step), tree)
    for earlier in _steps(folder)[:-1]:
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
