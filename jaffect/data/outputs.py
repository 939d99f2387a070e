"""Where a result goes. A name is checked before any work, and written to after it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import tables
from jaffect.errors import InputError

Arrays = dict[str, np.ndarray]
_Result = TypeVar("_Result")


def checked(output: storage.PathLike, inputs: Any, suffixes: Sequence[str]) -> Path:
    """Refuses an output of the wrong kind, or one that would replace an input."""
    path = Path(output).expanduser()
    if path.suffix.lower() not in suffixes or (path.suffix and path.is_dir()):
        kinds = " or ".join(suffix or "no suffix, for a folder" for suffix in suffixes)
        raise InputError(f"the output {path} must be named with {kinds}")
    named = inputs if isinstance(inputs, list | tuple) else [inputs]
    files = [Path(item).expanduser() for item in named if isinstance(item, str | os.PathLike)]
    if path.is_file() and any(file.exists() and file.samefile(path) for file in files):
        raise InputError(f"the output {path} is also an input; choose another name")
    return path


def _keeper(
    output: storage.PathLike | None,
    inputs: Any,
    suffixes: Sequence[str],
    write: Callable[[Path, _Result], None],
) -> Callable[[_Result], _Result]:
    path = None if output is None else checked(output, inputs, suffixes)

    def keep(result: _Result) -> _Result:
        if path:
            write(path, result)
        return result

    return keep


def table(output: storage.PathLike | None, inputs: Any) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """A function that writes a table to `output`, if there is one, and returns the table."""
    return _keeper(output, inputs, (".csv", ".tsv"), tables.write)


def arrays(output: storage.PathLike | None, inputs: Any) -> Callable[[Arrays], Arrays]:
    """As `table`, for an `.npz`."""
    return _keeper(output, inputs, (".npz",), lambda to, own: storage.write_arrays(to, own.items()))
