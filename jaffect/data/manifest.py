"""The manifest: one row for each recording, whatever the source."""

import collections
import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from jaffect.data import audio, cells, tables

SPELLINGS = {
    "file": ("filename", "file_name", "path", "filepath", "file_path", "audio", "wav", "wav_path"),
    "speaker": ("speaker_id", "speakerid", "spk", "spk_id", "subject", "actor"),
    "label": ("emotion", "class", "category"),
    "session": ("session_id",),
    "split": ("partition", "subset", "split_set"),
    "start": ("start_time", "begin", "onset"),
    "end": ("end_time", "stop", "stop_time", "offset"),
}


@dataclasses.dataclass(frozen=True)
class Row:
    """A recording, or a stretch of one, and what is known of it. Unknown text is empty.

    Attributes:
      file: its name as the user gave it.
      source: where the sound is.
      where: names the row in messages.
      problem: why the row cannot be used, if that is known without opening the sound.
      listed: whether `file` is from a table, and so relative to it.
    """

    file: str
    source: audio.Source
    where: str
    speaker: str = ""
    label: str = ""
    session: str = ""
    split: str = ""
    start: float | None = None
    end: float | None = None
    problem: str = ""
    listed: bool = False


def _times(start: str, end: str) -> tuple[float | None, float | None, str]:
    try:
        first, last = cells.seconds(start), cells.seconds(end)
    except ValueError as error:
        return None, None, f"bad time: {error}"
    if last is not None and last <= (first or 0):
        return first, last, f"bad time: the end, {last:g}, is not after the start"
    return first, last, ""


def rows(table: tables.Table) -> list[Row]:
    """The rows of a table that was read with `SPELLINGS`."""
    file, speaker, session, starts, ends = map(
        table.text, ("file", "speaker", "session", "start", "end")
    )
    path, label, split, found = table.files(), table.labels("label"), table.splits(), []
    known = table.text("problem") if table.corpus else np.full(len(table), "", object)
    if table.facts.get("first_channel"):
        path = [audio.FirstChannel(one) for one in path]
    for i in range(len(table)):
        start, end, problem = _times(starts[i], ends[i])
        problem = problem or known[i] or ("" if file[i] else "missing: the `file` cell is empty")
        facts = (speaker[i], label[i], session[i], split[i], start, end, problem)
        found.append(Row(file[i], path[i], table.where(i), *facts, listed=not table.corpus))
    return found


def folded(name: str) -> str:
    """What is left of a name when case, spacing, Unicode form and a full stop are set aside."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return plain.removesuffix(".") or plain


def unify(names: Iterable[str]) -> np.ndarray:
    """Gives the names that fold to one its most common spelling."""
    counts = collections.Counter(names := list(names))
    usual = {folded(name): name for _, name in sorted((n, name) for name, n in counts.items())}
    spelling = {name: usual[folded(name)] for name in counts}
    return np.array([spelling[name] for name in names], object)


def unify_spelling(rows: Sequence[Row]) -> list[Row]:
    """Applies `unify` to labels, speakers and sessions."""
    columns = [
        unify(getattr(row, name) for row in rows) for name in ("label", "speaker", "session")
    ]
    return [
        dataclasses.replace(row, label=label, speaker=speaker, session=session)
        for row, label, speaker, session in zip(rows, *columns, strict=True)
    ]
