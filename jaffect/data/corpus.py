"""Loads a labelled corpus's features, after checking every row."""

import itertools
import tempfile
from collections.abc import Mapping, Sequence

import numpy as np

from jaffect.data import cache, extraction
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


def load(
    rows: Sequence[Row], digests: Sequence[str], kind: Kind, problems: Mapping[int, str]
) -> Clips:
    """Every row's features, in a temporary file that is mapped into memory.

    Args:
      rows: the corpus.
      digests: from `cache.digests`.
      kind: the front end.
      problems: what the caller has already found wrong, by row index.

    Raises:
      InputError: listing those problems and all other bad rows at once.
    """
    problems, index, end = dict(problems), [], 0
    with tempfile.TemporaryFile() as file:

        def add(row: int, pieces: Sequence[np.ndarray]) -> None:
            nonlocal end
            for piece in pieces:
                file.write(np.ascontiguousarray(piece, np.float32).data)
                index.append((row, end, len(piece)))
                end += len(piece)

        uncached = []
        for i, digest in enumerate(digests):
            if digest and (cached := cache.load(kind, digest)):
                add(i, cached)
            else:
                uncached.append(i)
        groups = extraction.groups([rows[i] for i in uncached], kind, extraction.for_models())
        results = extraction.by_row(itertools.chain.from_iterable(groups))
        for i, pieces in zip(uncached, results, strict=True):
            if (status := extraction.status(pieces)) != "ok":
                relative = status.startswith("missing: the file") and rows[i].listed
                problems[i] = status + (" (paths are relative to the manifest)" if relative else "")
                continue
            features = [piece.data for piece in pieces if piece.data is not None]
            cache.store(kind, digests[i], features)
            add(i, features)
        refuse_rows([f"{rows[i].where}: {rows[i].file}: {problems[i]}" for i in sorted(problems)])
        file.flush()
        frames = np.memmap(file, np.float32, "r", shape=(end, len(kind.columns)))
    owners, starts, lengths = np.array(sorted(index)).T
    return Clips(np.asarray(frames), starts, lengths, owners)
