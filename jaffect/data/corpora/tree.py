"""A folder's files, found by pattern whatever their letter case."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from jaffect.data import tables
from jaffect.errors import InputError


def walk(folder: Path) -> Iterator[str]:
    """Relative paths at any depth, without hidden ones such as macOS's `._` companions."""
    seen = set()
    for parent, children, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        children[:] = [
            name
            for name in sorted(children)
            if name[0] != "."
            and name != "__MACOSX"
            and os.path.realpath(Path(parent, name)) not in seen
        ]
        within = Path(parent).relative_to(folder).as_posix()
        prefix = "" if within == "." else f"{within}/"
        yield from (prefix + name for name in names if name[0] != ".")


class Tree:
    """What a corpus's reader is given.

    Attributes:
      folder: the one that the user named.
      subset: the part of the corpus that was asked for, or empty.
      notes: what the reader has to tell the user.
    """

    def __init__(self, folder: Path, subset: str = "") -> None:
        self.folder, self.subset, self.notes = Path(folder), subset, list[str]()

    @functools.cached_property
    def files(self) -> list[str]:
        return sorted(walk(self.folder))

    @functools.cached_property
    def _rooted(self) -> list[str]:
        name = Path(os.path.abspath(self.folder)).name
        return [f"/{name}/{file}" for file in self.files]

    def find(self, pattern: str) -> Iterator[tuple[str, re.Match[str]]]:
        """The files whose `/<folder's name>/<path>` holds `pattern`, in order, with the match."""
        matches = map(re.compile(pattern, re.I).search, self._rooted)
        return ((file, match) for file, match in zip(self.files, matches, strict=True) if match)

    def index(self, pattern: str) -> dict[str, str]:
        """The files that match, by the pattern's first group in lower case. The first one wins."""
        return {match[1].lower(): file for file, match in reversed(list(self.find(pattern)))}

    def one(self, pattern: str, what: str) -> Path:
        for file, _ in self.find(pattern):
            return self.folder / file
        raise InputError(f"{self.folder} lacks {what}")

    def lines(self, file: str | Path) -> list[str]:
        return tables.read_text(file if isinstance(file, Path) else self.folder / file).split("\n")

    def parse(
        self, file: str | Path, line: re.Pattern[str], form: str, only: str = r"\s*\S"
    ) -> list[re.Match[str]]:
        """Matches the lines that begin like `only`. One that is not of `form` is an error."""
        found, wanted = [], re.compile(only).match
        for number, text in enumerate(self.lines(file), 1):
            if wanted(text):
                if not (match := line.fullmatch(text)):
                    where = f"{Path(file).name}, line {number}"
                    raise InputError(f"{where}: expected `{form}`, and found {text[:80]!r}")
                found.append(match)
        return found

    def note(self, sentence: str) -> None:
        self.notes.append(sentence)

    def left_out(self, names: Sequence[str], why: str) -> None:
        """Notes what is not among the rows, if anything."""
        if names:
            examples = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
            self.note(f"Left out {len(names):,} {why} ({examples}).")
