"""The manifest: one row for each recording, whatever the source."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from jaffect.data import audio, tables
from jaffect.errors import InputError

_SPELLINGS = {
    "file": ("filename", "file_name", "path", "filepath", "file_path", "audio", "wav", "wav_path"),
    "speaker": ("speaker_id", "speakerid", "spk", "spk_id", "subject", "actor"),
    "label": ("emotion", "class", "category"),
    "session": ("session_id",),
    "split": ("partition", "subset", "split_set"),
    "start": ("start_time", "begin", "onset"),
    "end": ("end_time", "stop", "stop_time", "offset"),
}
_SPLITS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev", "devel", "development"),
    "test": ("test", "testing", "eval", "evaluation"),
}
# How R, pandas, databases and spreadsheets write an empty cell. A speaker may be called NA.
_EMPTY = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "-", "?"})


@dataclasses.dataclass(frozen=True)
class Row:
    """A recording, or a stretch of one, and what is known of it. Unknown text is empty.

    Attributes:
      file: its name as the user gave it.
      source: where the sound is.
      where: names the row in messages.
      problem: why the row cannot be used, if that is known without opening the sound.
      cells: all of its table's cells, for tasks that have columns of their own.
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
    cells: dict[str, str] = dataclasses.field(default_factory=dict)


def _seconds(cell: str) -> float | None:
    """Reads `1.5`, `1,5`, `1.5 s`, `01:02.5` and `0 days 00:01:02.5`."""
    if cell.casefold() in _EMPTY:
        return None
    number = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
    parts = re.fullmatch(rf"(?:(\d+) days? )?(?:(?:(\d+):)?(\d+):)?\+?({number})\s*s?", cell, re.I)
    if not parts:
        raise ValueError(f"{cell!r} is not a time in seconds")
    days, hours, minutes = (int(part or 0) for part in parts.groups()[:3])
    return ((days * 24 + hours) * 60 + minutes) * 60 + float(parts[4].replace(",", "."))


def _row(table: Path, number: int, cells: dict[str, str]) -> Row:
    file, label, split = cells["file"], cells.get("label", ""), cells.get("split", "")
    start, end, problem = None, None, "" if file else "missing: the `file` cell is empty"
    try:
        start, end = _seconds(cells.get("start", "")), _seconds(cells.get("end", ""))
        if end is not None and end <= (start or 0):
            raise ValueError(f"the end, {end:g}, is not after the start")
    except ValueError as error:
        problem = f"bad time: {error}"
    known = [name for name, others in _SPLITS.items() if split.casefold() in others]
    return Row(
        file=file,
        source=table.parent / Path(file.replace("\\", "/")),
        where=f"{table.name}, row {number}",
        speaker=cells.get("speaker", ""),
        label="" if label.casefold() in _EMPTY else label,
        session=cells.get("session", ""),
        split=known[0] if known else split,
        start=start,
        end=end,
        problem=problem,
        cells=cells,
    )


def read(path: Path) -> list[Row]:
    """Reads a manifest table. Paths in it are relative to its folder."""
    rows = [_row(path, number, cells) for number, cells in tables.read(path, _SPELLINGS)]
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    return rows


def folded(name: str) -> str:
    """What is left of a name when case, spacing, Unicode form and a full stop are set aside."""
    plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    return plain.removesuffix(".") or plain


def unify_spelling(rows: Sequence[Row]) -> list[Row]:
    """Gives labels, speakers and sessions that fold to one name its most common spelling."""
    spelling: dict[str, dict[str, str]] = {}
    for column in ("label", "speaker", "session"):
        counts = collections.Counter(getattr(row, column) for row in rows)
        usual = {folded(name): name for _, name in sorted((n, name) for name, n in counts.items())}
        spelling[column] = {name: usual[folded(name)] for name in counts}
    return [
        dataclasses.replace(
            row,
            label=spelling["label"][row.label],
            speaker=spelling["speaker"][row.speaker],
            session=spelling["session"][row.session],
        )
        for row in rows
    ]
