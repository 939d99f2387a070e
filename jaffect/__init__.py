"""Learning emotion from voice, face and words.

Names load on first use, so importing jaffect is instant and changes no global setting.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaffect.errors import InputError

if TYPE_CHECKING:
    from jaffect.tasks.api import evaluate, join_hosts, load, train
    from jaffect.tasks.compare import compare
    from jaffect.tasks.demo import demo
    from jaffect.tasks.features import features
    from jaffect.tasks.glottal import inverse_filter
    from jaffect.tasks.inspection import inspect

__version__ = "0.2.0"
__all__ = [
    "InputError",
    "compare",
    "demo",
    "evaluate",
    "features",
    "inspect",
    "inverse_filter",
    "join_hosts",
    "load",
    "train",
]

_HOMES = {
    "compare": "compare",
    "demo": "demo",
    "evaluate": "api",
    "features": "features",
    "inspect": "inspection",
    "inverse_filter": "glottal",
    "join_hosts": "api",
    "load": "api",
    "train": "api",
}
_PACKAGES = ("dsp", "engine", "glottal", "metrics", "models")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaffect.tasks.{_HOMES[name]}"), name)
    if name in _PACKAGES:
        return importlib.import_module(f"jaffect.{name}")
    raise AttributeError(f"module 'jaffect' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_PACKAGES]
