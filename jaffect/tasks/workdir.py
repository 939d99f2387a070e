"""A run's folder: claiming it, and the result that it holds."""

import contextlib
import contextvars
import dataclasses
import html
import importlib.metadata
import json
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import jax
import numpy as np

import jaffect
from jaffect import storage
from jaffect.engine import hosts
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
def _claim(workdir: Path, identity: dict[str, Any], sources: list[Path]) -> Iterator[None]:
    """Holds `workdir` for the run with this `identity`, and records it in `config.json`."""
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


class _Rehearsed(Exception):
    """Carries a run's splits out of its task."""


_REHEARSING = contextvars.ContextVar("rehearsing", default=False)


@contextlib.contextmanager
def rehearsal() -> Iterator[list[dict[str, Any]]]:
    """Ends a `train` call within it at `run_once`, and puts that run's splits in the list."""
    splits, before = list[dict[str, Any]](), _REHEARSING.set(True)
    try:
        yield splits
    except _Rehearsed as stop:
        splits += stop.args[0]
    finally:
        _REHEARSING.reset(before)


def run_once(
    workdir: Path,
    identity: dict[str, Any],
    sources: list[Path],
    work: Callable[[], dict[str, Any]],
    splits: list[dict[str, Any]] | None = None,
) -> Result:
    """Does a run's `work` in `workdir`, unless that run is already finished there.

    Args:
      workdir: the run's folder.
      identity: JSON that tells this run from others, such as its config and a digest of its data.
      sources: what the user named as data.
      work: writes `report.html` and the other outputs, and returns the metrics, whose `summary` is
        a few lines for a person. They are the run's last write.
      splits: for `splits.json`. A training run gives them, and must leave a `model`.

    Raises:
      InputError: if another run is there, finished or not, or is using the folder now.
    """
    if _REHEARSING.get():
        raise _Rehearsed(splits or [])
    needed = ["metrics.json", "report.html", *(["model"] if splits is not None else [])]
    ours = json.loads(json.dumps(identity))
    with contextlib.ExitStack() as held:

        def finished() -> bool:
            held.enter_context(_claim(workdir, identity, sources))
            return all((workdir / name).exists() for name in needed)

        if hosts.joined(np.array([hosts.from_first(lambda: ours) != ours])).any():
            raise InputError("the hosts were given different settings or data")
        if not hosts.from_first(finished):
            if splits is not None:
                storage.write_json(workdir / "splits.json", splits)
            storage.write_json(workdir / "metrics.json", work())
        metrics = hosts.from_first(lambda: storage.read_json(workdir / "metrics.json"))
    return Result(workdir, metrics)
