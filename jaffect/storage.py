"""Writing files so that a crash or a full disk never leaves half a result."""

import contextlib
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

PathLike = str | os.PathLike[str]


def cache_folder(name: str) -> Path:
    """A folder under `$JAFFECT_CACHE`, or else under `~/.cache/jaffect`."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "jaffect")
    return Path(os.environ.get("JAFFECT_CACHE") or usual).expanduser() / name


@contextlib.contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yields a scratch path, for a file or a folder, that becomes `path` on success."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if draft.is_dir() and target.is_dir():
            shutil.move(target, Path(scratch, f"{target.name}.old"))
        os.replace(draft, target)


def write_text(path: PathLike, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: PathLike, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_arrays(path: PathLike, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    """Writes an `.npz` one array at a time. Unlike with `np.savez`, one may be named `file`."""
    with atomic(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, allow_pickle=False)


def read_json(path: PathLike) -> Any:
    return json.loads(Path(path).read_bytes())
