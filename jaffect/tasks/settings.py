"""Resolves settings in one order: the config, its recipe, its quick form, then overrides."""

import difflib
import importlib
import math
import os
import pkgutil
import runpy
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from jaffect.errors import InputError

Config: TypeAlias = str | os.PathLike[str] | ConfigDict

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def names() -> list[str]:
    """The configs that ship with jaffect."""
    package = importlib.import_module("jaffect.configs")
    return [module.name for module in pkgutil.iter_modules(package.__path__)]


def _load(config: Config) -> ConfigDict:
    if isinstance(config, ConfigDict):
        return config
    if config in names():
        return importlib.import_module(f"jaffect.configs.{config}").get_config()
    if (path := Path(config).expanduser()).suffix != ".py" or not path.is_file():
        raise InputError(f"there is no config {config}; give a .py file or {', '.join(names())}")
    module = runpy.run_path(str(path))
    if "get_config" not in module:
        raise InputError(f"{config} must define get_config(), which returns a ConfigDict")
    return module["get_config"]()


def flatten(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested settings as (dotted key, value)."""
    for key, value in tree.items():
        if isinstance(value, Mapping | ConfigDict):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _like(value: Any, example: Any) -> Any:
    """`value`, which may be command-line text, in the type of `example`."""
    if isinstance(example, tuple | list):
        parts = value.strip("()[] ").split(",") if isinstance(value, str) else value
        return tuple(_like(part, example[0] if example else "") for part in parts if part != "")
    if isinstance(example, bool):
        return _TRUTH[str(value).lower()]
    if isinstance(example, int | float):
        number = float(value)
        if not math.isfinite(number) or (isinstance(example, int) and number % 1):
            raise ValueError(value)
        return type(example)(number)
    return str(value).strip() if isinstance(example, str) else value


def _apply(config: ConfigDict, changes: Any) -> None:
    current = dict(flatten(config))
    for key, value in flatten(changes):
        if key not in current:
            close = difflib.get_close_matches(key, current, 1)
            close = [name for name in current if name.endswith(f".{key}")] or close
            hint = (
                f"did you mean {' or '.join(close)}?" if close else "it has " + ", ".join(current)
            )
            raise InputError(f"the config has no setting {key!r}; {hint}")
        try:
            typed = _like(value, current[key])
        except (ValueError, TypeError, KeyError):
            raise InputError(f"{key} takes a value like {current[key]!r}, not {value!r}") from None
        config.update_from_flattened_dict({key: typed})


def resolve(
    config: Config, quick: bool = False, overrides: Mapping[str, Any] | None = None
) -> ConfigDict:
    """A locked copy of a config, given by name, as a `.py` file or as an object."""
    tree, overrides = _load(config).to_dict(), overrides or {}
    if "task" not in tree:
        raise InputError("the config has no `task`; start from a shipped config's get_config()")
    recipes, quick_form = {"default": {}} | tree.pop("recipes", {}), tree.pop("quick", {})
    if "precision" in overrides:  # Every config takes it.
        tree.setdefault("precision", "float32")
    resolved = ConfigDict(tree)
    recipe = overrides.get("recipe", tree.get("recipe", "default"))
    one_of({"recipe": recipe}, "recipe", recipes)
    for changes in (recipes[recipe], quick_form if quick else {}, overrides):
        _apply(resolved, changes)
    resolved.lock()
    return resolved


def one_of(config: Any, key: str, choices: Collection[str]) -> None:
    if config[key] not in choices:
        raise InputError(f"{key} must be one of {', '.join(choices)}, not {config[key]!r}")


def within(config: ConfigDict, limits: Mapping[str, tuple[float, float]]) -> None:
    """Checks every number against the limits for the last part of its key; by default, 0 up."""
    for key, value in flatten(config):
        low, high = limits.get(key.rpartition(".")[2], (0, 2**31 - 100))
        for number in value if isinstance(value, tuple | list) else [value]:
            if isinstance(number, int | float) and not low <= number <= high:
                raise InputError(f"{key} must be from {low:g} to {high:g}, not {number:g}")
        if value == ():
            raise InputError(f"{key} needs at least one value")
