"""The Python calls, which find the task for a config or a model and hand over to it."""

from __future__ import annotations

import importlib
import pkgutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jaffect import engine, tasks
from jaffect.errors import InputError
from jaffect.storage import PathLike
from jaffect.tasks import saved, settings
from jaffect.tasks.workdir import Result

if TYPE_CHECKING:
    from jaffect.data import sources


def _task(name: str) -> ModuleType:
    packages = [module.name for module in pkgutil.iter_modules(tasks.__path__) if module.ispkg]
    settings.one_of({"task": name}, "task", packages)
    return importlib.import_module(f"jaffect.tasks.{name}")


def train(
    config: settings.Config,
    data: sources.Sources,
    workdir: PathLike,
    *,
    quick: bool = False,
    overrides: Mapping[str, Any] | None = None,
) -> Result:
    """Scores a model on held-out speakers, then trains it on all the data.

    Args:
      config: a shipped config's name, a `.py` file with `get_config()`, or a `ConfigDict`.
      data: a manifest or a known corpus's folder, or a list of them.
      workdir: where everything is written. The same call resumes an unfinished run.
      quick: a trial of about a minute.
      overrides: settings by dotted key, such as `{"train.epochs": 20}`.

    Raises:
      InputError: for wrong settings or unusable data, before any training.
    """
    from jaffect.data import sources  # It imports pandas, which `generate` is spared.

    resolved = settings.resolve(config, quick, overrides)
    engine.configure()
    task, folder = _task(resolved.task), Path(workdir).expanduser()
    precision = resolved.get("precision", "float32")
    settings.one_of({"precision": precision}, "precision", engine.PRECISIONS)
    with tempfile.TemporaryDirectory() as scratch, engine.precision(precision):
        own = Path(scratch) if engine.hosts.index() else folder  # Only the first's files are kept.
        return Result(folder, task.train(resolved, sources.paths(data), own).metrics)


def join_hosts(
    coordinator: str | None = None,
    hosts: int | None = None,
    host: int | None = None,
    *,
    cluster: str | None = None,
) -> None:
    """Lets `train` use several hosts, which all make the same calls. Call it before JAX first runs.

    Args:
      coordinator: the first host's `ADDRESS:PORT`.
      hosts: how many processes take part.
      host: this one's number, from 0.
      cluster: a scheduler that tells JAX those three, such as `slurm`. No other is probed.
    """
    engine.configure()
    engine.hosts.join(coordinator, hosts, host, cluster)


def load(model: PathLike) -> Any:
    """Opens the model in a work directory, or in its `model/` folder."""
    engine.configure()
    description, weights = saved.read(model)
    try:
        return _task(description["task"]).load(description, weights)
    except (KeyError, TypeError) as error:
        raise InputError(f"{model}: its model.json is damaged ({error!r})") from error


def evaluate(model: PathLike, data: sources.Sources, workdir: PathLike) -> Result:
    """Scores a saved model on labelled data that it has not seen, and writes a report."""
    return load(model).evaluate(data, workdir)
