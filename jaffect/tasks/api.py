"""The Python calls, which find the task for a config or a model and hand over to it."""

import importlib
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from jaffect import engine, tasks
from jaffect.data import sources
from jaffect.errors import InputError
from jaffect.storage import PathLike
from jaffect.tasks import saved, settings
from jaffect.tasks.workdir import Result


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
    resolved = settings.resolve(config, quick, overrides)
    engine.configure()
    return _task(resolved.task).train(resolved, sources.paths(data), Path(workdir).expanduser())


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
