"""Features on disk, found by the recording's content and the settings that made them."""

import contextlib
import hashlib
import json
from collections.abc import Sequence
from concurrent import futures
from pathlib import Path

import numpy as np

from jaffect import storage
from jaffect.data import archives, audio
from jaffect.data.kinds import Kind
from jaffect.data.manifest import Row
from jaffect.errors import InputError

# Raise this when decoding, cutting or `levels.standardise` changes what front ends are given.
_VERSION = 1


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError):
        return ""


def _channel(row: Row) -> str:
    return " first" if isinstance(row.source, audio.FirstChannel) else ""


def digests(rows: Sequence[Row]) -> list[str]:
    """Identifies each row's sound by its file's bytes and its times; empty if it has no file."""
    files = list({row.source for row in rows if isinstance(row.source, Path)})
    with futures.ThreadPoolExecutor() as pool:
        contents: dict[object, str] = dict(zip(files, pool.map(_file_digest, files), strict=True))
    return [
        hashlib.sha256(
            f"{content} {row.start or 0.0} {row.end}{_channel(row)}".encode()
        ).hexdigest()[:24]
        if (content := contents.get(row.source)) and not row.problem
        else ""
        for row in rows
    ]


def fingerprint(rows: Sequence[Row], digests: Sequence[str]) -> str:
    """Changes when any row's sound, label or grouping does, but not when the corpus moves."""
    facts = [
        (d, r.speaker, r.label, r.session, r.split) for r, d in zip(rows, digests, strict=True)
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:24]


def _entry(kind: Kind, digest: str) -> Path:
    name = kind.name.partition(":")[0]  # The rest says where weights are; the version, which.
    folder = storage.cache_folder("features") / f"{name}-{kind.version}.{_VERSION}"
    return folder / digest[:2] / f"{digest}.npz"


def load(kind: Kind, digest: str) -> list[np.ndarray] | None:
    """A row's pieces; None if they are not there or fail their checksum."""
    try:
        return list(archives.read(_entry(kind, digest)).values()) or None
    except (OSError, InputError):
        return None


def store(kind: Kind, digest: str, pieces: Sequence[np.ndarray]) -> None:
    if kind.stored:  # Those are on disk already, and may change while the recording does not.
        return
    # A cache that is full or read-only costs time, and nothing else.
    with contextlib.suppress(OSError), storage.atomic(_entry(kind, digest)) as draft:
        np.savez(draft, *pieces)
