"""The `model/` folder: orbax weights, and JSON that says how to use them."""

from pathlib import Path
from typing import Any

import jaffect
from jaffect import storage
from jaffect.engine import checkpoints
from jaffect.engine.devices import Tree
from jaffect.errors import InputError

FORMAT_VERSION = 1


def save(folder: Path, task: str, description: dict[str, Any], weights: Tree) -> None:
    header = {
        "format_version": FORMAT_VERSION,
        "jaffect_version": jaffect.__version__,
        "task": task,
    }
    with storage.atomic(folder) as draft:
        storage.write_json(draft / "model.json", header | description)
        checkpoints.save(draft / "weights", weights)


def read(model: storage.PathLike) -> tuple[dict[str, Any], Tree]:
    """The description and weights in a work directory, or in its `model/` folder."""
    path = Path(model).expanduser()
    folder = path if (path / "model.json").exists() else path / "model"
    if not (folder / "model.json").exists():
        if (path / "checkpoints").exists():
            raise InputError(f"{path} has no model yet; repeat its `train` command to finish it")
        raise InputError(f"{path} is not a work directory or a model folder: it has no model.json")
    try:
        description = storage.read_json(folder / "model.json")
        newer = description["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder / 'model.json'} is damaged ({error!r})") from error
    if newer:
        raise InputError(f"{folder} was saved by a newer jaffect; upgrade to open it")
    return description, checkpoints.restore(folder / "weights")
