"""Loads a labelled corpus's features, after checking every row."""

import functools
import itertools
import tempfile
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jaffect.data import cache, extraction, sharing
from jaffect.data.batches import Clips
from jaffect.data.kinds import Kind
from jaffect.data.manifest import Row
from jaffect.errors import refuse_rows


def conflicts(rows: Sequence[Row], digests: Sequence[str]) -> dict[int, str]:
    """Rows whose sound is also filed under another speaker, session or split: a leak if kept."""
    first: dict[str, Row] = {}
    found = {}
    for i, (row, digest) in enumerate(zip(rows, digests, strict=True)):
        other = first.setdefault(digest, row) if digest else row
        for column in ("speaker", "session", "split"):
            if getattr(row, column) != getattr(other, column):
                found[i] = (
                    f"the same recording as {other.file} ({other.where}), in another {column}"
                )
    return found


def _extracted(
    rows: Sequence[Row],
    digests: Sequence[str],
    kind: Kind,
    cut: extraction.Cutter,
    chosen: Sequence[int],
) -> Iterator[sharing.Found]:
    """Each chosen row's index, status and features, from the cache if they are there."""
    uncached = []
    for i in chosen:
        if digests[i] and (cached := cache.load(kind, digests[i])):
            yield i, "ok", cached
        else:
            uncached.append(i)
    groups = extraction.groups([rows[i] for i in uncached], kind, cut)
    results = extraction.by_row(itertools.chain.from_iterable(groups))
    for i, pieces in zip(uncached, results, strict=True):
        features = [piece.data for piece in pieces if piece.data is not None]
        if (status := extraction.status(pieces)) == "ok":
            cache.store(kind, digests[i], features)
        yield i, status, features


def load(
    rows: Sequence[Row],
    digests: Sequence[str],
    kind: Kind,
    problems: Mapping[int, str],
    cut: extraction.Cutter | None = None,
) -> Clips:
    """Every row's features, in a temporary file that is mapped into memory.

    Args:
      rows: the corpus.
      digests: from `cache.digests`.
      kind: the front end.
      problems: what the caller has already found wrong, by row index.
      cut: in place of `extraction.for_models()`. The cache then needs another `kind.name`.

    Raises:
      InputError: listing those problems and all other bad rows at once.
    """
    extract = functools.partial(_extracted, rows, digests, kind, cut or extraction.for_models())
    problems, index, end = dict(problems), [], 0
    with tempfile.TemporaryFile() as file:
        for i, status, pieces in sharing.over_hosts(len(rows), extract):
            if status != "ok":
                relative = status.startswith("missing: the file") and rows[i].listed
                problems[i] = status + (" (paths are relative to the manifest)" if relative else "")
            for piece in pieces:
                file.write(np.ascontiguousarray(piece, np.float32).data)
                index.append((i, end, len(piece)))
                end += len(piece)
        refuse_rows([f"{rows[i].where}: {rows[i].file}: {problems[i]}" for i in sorted(problems)])
        file.flush()
        frames = np.memmap(file, np.float32, "r", shape=(end, len(kind.columns)))
    owners, starts, lengths = np.array(sorted(index)).T
    return Clips(np.asarray(frames), starts, lengths, owners)
