"""Orbax checkpoints. They hold plain arrays, so they open on any number of devices."""

import shutil
from pathlib import Path

import jax
import numpy as np

from jaffect.engine.devices import Tree
from jaffect.errors import InputError


def save(folder: Path, tree: Tree) -> None:
    """Writes `tree` to a new folder, which appears only when it is whole."""
    import orbax.checkpoint as ocp  # Takes a second, which runs without checkpoints are spared.

    with ocp.Checkpointer(ocp.StandardCheckpointHandler()) as checkpointer:
        checkpointer.save(folder.resolve(), jax.tree.map(np.asarray, tree))


def restore(folder: Path, like: Tree = None) -> Tree:
    """Reads a tree of NumPy arrays: nested dicts, or in the structure of `like`."""
    import orbax.checkpoint as ocp

    try:
        with ocp.Checkpointer(ocp.PyTreeCheckpointHandler()) as checkpointer:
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
    """The last saved step and its tree; `(0, like)` if there is none."""
    steps = _steps(folder)
    return (steps[-1], restore(folder / str(steps[-1]), like)) if steps else (0, like)
