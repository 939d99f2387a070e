"""NumPy's `.npz` and `.npy` files, read without pickle."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from jaffect.errors import InputError

LARGEST_BYTES = 16 << 30
# What zipfile and NumPy raise for damaged bytes.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    RuntimeError,
    SyntaxError,
    ValueError,
    OSError,
)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise InputError(f"{path} {'is a folder' if path.is_dir() else 'does not exist'}")
    try:
        yield
    except (InputError, PermissionError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or was not written by NumPy ({error})") from error


def _array(file: IO[bytes], size: int, name: str) -> np.ndarray:
    format = np.lib.format
    first = format.read_magic(file) == (1, 0)
    shape, _, dtype = (format.read_array_header_1_0 if first else format.read_array_header_2_0)(
        file
    )
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects, which are not safe to load; save text with "
            "`.astype(str)`, and arrays of one shape with `np.stack`"
        )
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"{name} is cut off: its shape is {shape}, and it has {size} bytes")
    file.seek(0)
    array = format.read_array(file, allow_pickle=False)
    file.read()  # A zip entry's checksum is tested at its end.
    if dtype.kind == "S":
        return np.strings.decode(array, "utf-8")
    return array.astype(dtype.newbyteorder("="), copy=False)


def _within_limit(path: Path, size: int) -> None:
    if size > LARGEST_BYTES:
        raise InputError(f"{path} is over the limit of {LARGEST_BYTES >> 30} GB of arrays")


def _entries(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}


def names(path: Path) -> list[str]:
    with _reading(path), zipfile.ZipFile(path) as archive:
        return list(_entries(archive))


def read(
    path: Path, need: Sequence[str] = (), only: Collection[str] | None = None
) -> dict[str, np.ndarray]:
    """The arrays of an `.npz`, or `only` those of them. It must have those in `need`."""
    with _reading(path), zipfile.ZipFile(path) as archive:
        entries, arrays = _entries(archive), {}
        if absent := [name for name in need if name not in entries]:
            has = ", ".join(list(entries)[:20]) or "none"
            raise InputError(f"{path} has no array named `{absent[0]}`; it has {has}")
        entries = {k: e for k, e in entries.items() if only is None or k in only or k in need}
        _within_limit(path, sum(entry.file_size for entry in entries.values()))
        for name, entry in entries.items():
            with archive.open(entry) as file:
                arrays[name] = _array(file, entry.file_size, f"{path}: `{name}`")
        return arrays


def read_array(path: Path) -> np.ndarray:
    with _reading(path), path.open("rb") as file:
        _within_limit(path, size := path.stat().st_size)
        return _array(file, size, str(path))
