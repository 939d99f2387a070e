"""A run's folder: claiming it, and the result that it holds."""

import contextlib
import dataclasses
import html
import importlib.metadata
import json
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import jax

import jaffect
from jaffect import storage
from jaffect.errors import InputError
from jaffect.tasks import settings

_OUTPUTS = (
    "checkpoints",
    "metrics.json",
    "model",
    "predictions.csv",
    "report.html",
    "splits.json",
    "tensorboard",
)


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run. It prints as its summary, and shows its report in a notebook."""

    workdir: Path
    metrics: dict[str, Any] = dataclasses.field(repr=False)

    @property
    def report(self) -> Path:
        return self.workdir / "report.html"

    def __str__(self) -> str:
        return "\n".join([*self.metrics["summary"], f"Report: {self.report}"])

    def _repr_html_(self) -> str:
        page = html.escape(self.report.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:48em;border:0"></iframe>'


def finished(workdir: Path) -> Result | None:
    """The run's result, if it is complete. `finish` is a run's last write."""
    path = workdir / "metrics.json"
    whole = path.exists() and (workdir / "report.html").exists()
    return Result(workdir, storage.read_json(path)) if whole else None


def finish(workdir: Path, metrics: dict[str, Any]) -> Result:
    """Writes `metrics`, whose `summary` is a few lines for a person."""
    storage.write_json(workdir / "metrics.json", metrics)
    return Result(workdir, metrics)


def _differences(workdir: Path, identity: dict[str, Any]) -> list[str]:
    path = workdir / "config.json"
    if not path.exists():
        return [f"it has a {name}" for name in _OUTPUTS if (workdir / name).exists()]
    try:
        stored = storage.read_json(path)
        theirs = dict(settings.flatten({key: stored[key] for key in identity}))
    except (ValueError, KeyError, TypeError):
        return ["its config.json is not this command's"]
    ours = dict(settings.flatten(json.loads(json.dumps(identity))))
    return [
        f"{key} was {theirs.get(key)!r}, and is now {ours.get(key)!r}"
        for key in ours | theirs
        if ours.get(key) != theirs.get(key)
    ]


@contextlib.contextmanager
def claim(workdir: Path, identity: dict[str, Any], sources: list[Path]) -> Iterator[None]:
    """Holds `workdir` for the run with this `identity`, and records it in `config.json`.

    Raises:
      InputError: if another run is there, finished or not, or is using it now.
    """
    workdir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(workdir / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another jaffect is working in {workdir} now") from None
    with lock:
        if differences := _differences(workdir, identity):
            found = "; ".join(differences[:4])
            raise InputError(f"{workdir} holds a different run ({found}); choose another workdir")
        if not (workdir / "config.json").exists():
            libraries = ("jax", "flax", "optax", "orbax-checkpoint", "numpy")
            versions = {name: importlib.metadata.version(name) for name in libraries}
            versions |= {"jaffect": jaffect.__version__, "python": platform.python_version()}
            surroundings = {
                "sources": [str(source) for source in sources],
                "versions": versions,
                "devices": [device.device_kind for device in jax.devices()],
            }
            storage.write_json(workdir / "config.json", identity | surroundings)
        yield
