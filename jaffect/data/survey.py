"""What kind of data a source holds, and a row of plain facts for each of its items."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaffect.data import (
    archives,
    cache,
    corpora,
    corpus,
    covarep,
    extraction,
    kinds,
    manifest,
    sketches,
    sources,
)

_FAMILY_COLUMNS = {"word": ("token",), "text": ("transcript", "transcription", "sentence")}
_SHORTEST_REPEAT_WORDS = 12


@dataclasses.dataclass
class Survey:
    """A source's items.

    Attributes:
      rows: any of `file`, `speaker`, `label`, `session`, `split`, `seconds`, `words` and `status`;
        then the targets.
      unit: what the rows are, in the plural.
      targets: the columns of ratings, or of action units' presence.
      problems: a sentence for each bad row.
      notes: whatever else a user should know.
    """

    rows: pd.DataFrame
    unit: str
    targets: Sequence[str] = ()
    problems: list[str] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)


def _of_columns(columns: Sequence[str]) -> str:
    if any(re.fullmatch(r"au_?\d+.*|aus|images|smile", name) for name in columns):
        return "faces"
    if "word" in columns or "alignment" in columns:
        return "words"
    if "file" in columns and "label" in columns:
        return "speech"
    if {"arousal", "valence", "dominance"} & set(columns):
        return "ratings"
    return "speech" if "file" in columns else "text" if "text" in columns else "pairs"


def family(path: Path) -> str:
    """One of `READERS`. A table with both labels and ratings is taken as speech."""
    from jaffect.data import vectors, words

    if not hasattr(path, "frame") and path.is_dir() and not sources.corpus_name(path):
        if words.is_aligned(path):
            return "words"
        inside = [path / name for name in corpora.Tree(path).files if "/" not in name]
        own = [file for file in inside if file.suffix == ".npz" or file.name == "labels.csv"]
        if own:
            return min(map(family, own))
        return "text" if any(file.suffix == ".txt" for file in inside) else "speech"
    if path.suffix.lower() == ".npz":
        found = _of_columns([name.lower() for name in archives.names(path)])
        return found if found in ("faces", "ratings") else "pairs"
    if path.suffix.lower() in vectors.SUFFIXES:
        return "ratings"
    if path.suffix.lower() == ".txt" or (path.is_file() and not sources.is_table(path)):
        return "words" if words.is_aligned(path) else "text"
    return _of_columns(sources.table(path, vectors.SPELLINGS | _FAMILY_COLUMNS, need=()).columns)


def _facts(rows: Sequence[manifest.Row]) -> pd.DataFrame:
    names = ("file", "speaker", "label", "session", "split")
    return pd.DataFrame({name: [getattr(row, name) for row in rows] for name in names})


def _copies(rows: Sequence[manifest.Row], found: Survey) -> dict[int, str]:
    """Rows that repeat a recording of another speaker or split. Other repeats become a note."""
    digests = cache.digests(rows)
    alike = [str(first) for first in sketches.originals(sketches.of(rows))]
    converted = {
        i: why.replace("the same recording as", "a converted copy of")
        for i, why in corpus.conflicts(rows, alike).items()
    }
    leaks = converted | corpus.conflicts(rows, digests)
    if others := [i for i, first in enumerate(alike) if int(first) != i and i not in leaks]:
        copy, first = rows[others[0]], rows[int(alike[others[0]])]
        differing = sum(rows[i].label != rows[int(alike[i])].label for i in others)
        found.notes.append(
            f"{len(others):,} row(s) repeat a recording within its speaker and split, {differing:,}"
            f" of them under another label; the first is {copy.file}, which repeats {first.file}."
        )
    return leaks


def _speech(paths: list[Path]) -> Survey:
    notes: list[str] = []
    rows = sources.labelled(paths, notes)
    found, seconds, statuses = Survey(_facts(rows), "recordings", notes=notes), [], []
    pieces = extraction.decoded(rows, extraction.for_models())
    if covarep.is_features(Path(rows[0].file)):
        groups = extraction.groups(rows, kinds.get("covarep"), extraction.for_models())
        pieces = itertools.chain.from_iterable(groups)
    for own in extraction.by_row(dataclasses.replace(piece, data=None) for piece in pieces):
        seconds.append(np.nan if own[0].fatal else own[-1].end - own[0].start)
        statuses.append(extraction.status(own))
    for i, why in _copies(rows, found).items():
        statuses[i] = why if statuses[i] == "ok" else statuses[i]
    found.rows = found.rows.assign(seconds=seconds, status=statuses)
    found.problems = [
        f"{row.where}: {row.file}: {status}"
        for row, status in zip(rows, statuses, strict=True)
        if status != "ok"
    ]
    return found


def _ratings(paths: list[Path]) -> Survey:
    from jaffect.data import ratings, vectors

    notes: list[str] = []
    found = ratings.read(paths, None, notes)
    rows = _facts([row for source in found for row in source.rows]).drop(columns="label")
    rows[list(vectors.ATTRIBUTES)] = np.concatenate([source.ratings for source in found])
    notes.append(f"There are {len(vectors.feature_columns(found[0].features)):,} feature columns.")
    rated = [name for name in vectors.ATTRIBUTES if rows[name].notna().any()]
    return Survey(rows, "rated utterances", rated, notes=notes)


def _faces(paths: list[Path]) -> Survey:
    from jaffect.data import face_listings

    notes, parts = list[str](), []
    for path in paths:
        table = face_listings.labelled(path).table
        notes += table.notes
        units = face_listings.labels(table, 0, notes)
        facts = {"file": table.text("file"), "subject": manifest.unify(table.text("subject"))}
        coded = {f"AU{unit}": np.where(own < 0, np.nan, own) for unit, own in sorted(units.items())}
        parts.append(pd.DataFrame(facts | {"split": table.splits()} | coded))
    rows = pd.concat(parts, ignore_index=True)
    return Survey(rows, "faces", list(rows.columns[3:]), notes=notes)


def _text(paths: list[Path]) -> Survey:
    from jaffect.data.text import reading

    text = reading.read(paths, "words")
    rows = text.utterances.drop(columns="row")
    notes = [*text.notes, f"There are {len(text.types):,} different words."]
    long = np.flatnonzero(rows["words"] >= _SHORTEST_REPEAT_WORDS)
    said = pd.Series([hash(text.tokens[slice(*text.offsets[i : i + 2])].tobytes()) for i in long])
    for column in ("speaker", "split"):
        if shared := (rows[column].iloc[long].groupby(said.to_numpy()).nunique() > 1).sum():
            least = f"{_SHORTEST_REPEAT_WORDS} or more words"
            notes.append(f"{shared:,} utterance(s) of {least} occur in more than one {column}.")
    return Survey(rows, "utterances", notes=notes)


def _words(paths: list[Path]) -> Survey:
    from jaffect.data import words

    speech = words.read(paths, "none")
    seconds = [np.nan if r.end is None else r.end - (r.start or 0) for r in speech.rows]
    rows = _facts(speech.rows).assign(words=np.diff(speech.offsets), seconds=seconds)
    return Survey(rows, "aligned utterances", notes=list(speech.notes))


def _pairs(paths: list[Path]) -> Survey:
    from jaffect.data import paired_sources

    found = paired_sources.for_training(paths, [])
    names = [name for name in ("file", "group", "label", "split") if name in found.facts]
    rows = pd.DataFrame({name: found.facts[name] for name in names})
    return Survey(rows, "rows", notes=[*found.notes, f"Modalities: {', '.join(found.values)}."])


READERS: dict[str, Callable[[list[Path]], Survey]] = {
    "speech": _speech,
    "ratings": _ratings,
    "faces": _faces,
    "text": _text,
    "words": _words,
    "pairs": _pairs,
}
