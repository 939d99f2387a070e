"""The `model/` folder: orbax weights, and JSON that says how to use them."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaffect
from jaffect import storage
from jaffect.engine import checkpoints
from jaffect.engine.devices import Tree
from jaffect.errors import InputError

FORMAT_VERSION = 1
SHIPPED = Path(jaffect.__file__).with_name("shipped")


def _checksum(weights: Tree) -> str:
    """Orbax keeps none, and restores a changed byte as a changed weight."""
    leaves = (np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(weights))
    each = sorted(hashlib.sha256(leaf).digest() for leaf in leaves)
    return hashlib.sha256(b"".join(each)).hexdigest()[:24]


def digest(weights: Tree) -> str:
    """Tells one model's weights from another's, in a work directory's `config.json`."""
    leaves = jax.tree.leaves(weights)
    return hashlib.sha256(b"".join(leaf.tobytes() for leaf in leaves)).hexdigest()[:24]


def save(folder: Path, task: str, description: dict[str, Any], weights: Tree) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "jaffect_version": jaffect.__version__,
        "task": task,
    }
    with storage.atomic(folder) as draft:
        storage.write_json(
            draft / "model.json", header | description | {"checksum": _checksum(weights)}
        )
        checkpoints.save(draft / "weights", weights)


def _folder(model: storage.PathLike) -> Path:
    path = Path(model).expanduser()
    for folder in (path, path / "model"):
        if (folder / "model.json").exists():
            return folder
    if (path / "checkpoints").exists():
        raise InputError(f"{path} has no model yet; repeat its `train` command to finish it")
    names = sorted(file.parent.name for file in SHIPPED.glob("*/model.json"))
    if str(model) in names:
        return SHIPPED / model
    raise InputError(
        f"{path} is not a work directory or a model folder: it has no model.json. "
        f"The models that come with jaffect: {', '.join(names)}"
    )


def read(model: storage.PathLike) -> tuple[dict[str, Any], Tree]:
    """The description and weights of a work directory, its `model/` folder or a shipped model."""
    folder = _folder(model)
    try:
        description = storage.read_json(folder / "model.json")
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'model.json'} is damaged ({error!r})") from error
    if newer:
        raise InputError(f"{folder} was saved by a newer jaffect; upgrade to open it")
    weights = checkpoints.restore(folder / "weights")
    if "checksum" in description and description.pop("checksum") != _checksum(weights):
        raise InputError(
            f"{folder} is damaged: its weights are not those that were saved. If you changed "
            "them, remove `checksum` from model.json"
        )
    return description, weights
