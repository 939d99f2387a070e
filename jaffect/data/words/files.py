"""Pairs sound and word times by their files' names."""

import collections
import functools
from collections.abc import Iterable
from pathlib import Path

from jaffect.data import audio, corpora
from jaffect.errors import InputError

SOUND = audio.SUFFIXES | audio.UNREADABLE_SUFFIXES


def _by_stem(files: Iterable[Path]) -> dict[str, list[Path]]:
    named = collections.defaultdict(list)
    for file in sorted(files):
        named[file.stem.casefold()].append(file)
    return named


class Files:
    """The files under some folders, which are only searched for what is not close at hand."""

    def __init__(self, folders: Iterable[Path]) -> None:
        self._folders = list(folders)
        self._within = functools.cache(lambda folder: _by_stem(folder.glob("*")))

    @functools.cached_property
    def all(self) -> list[Path]:
        return sorted({Path(top, f) for top in self._folders for f in corpora.Tree(top).files})

    @functools.cached_property
    def _anywhere(self) -> dict[str, list[Path]]:
        return _by_stem(self.all)

    def find(self, name: str, suffixes: frozenset[str], near: Path) -> Path | None:
        """The file of this name: in the folder `near`, in one named like it, or anywhere."""
        stem = Path(name).stem if Path(name).suffix.lower() in SOUND else Path(name).name

        def among(named: dict[str, list[Path]]) -> list[Path]:
            return [f for f in named.get(stem.casefold(), []) if f.suffix.lower() in suffixes]

        found = among(self._within(near)) or among(self._anywhere)
        found = [file for file in found if file.parent.name == near.name] or found
        if len({file.parent for file in found}) > 1:
            raise InputError(
                f"{found[0]} and {found[-1]} could each be {name}; pair sound and word times in a "
                "table with the columns file and alignment"
            )
        return found[0] if found else None
