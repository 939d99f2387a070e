"""Reads word-aligned speech, checks it, and gives each word its features."""

import dataclasses
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaffect.data import manifest, sources
from jaffect.data.words import alignments, files, finding, helsinki, measures
from jaffect.data.words.utterances import Utterance
from jaffect.errors import InputError, refuse_rows
from jaffect.storage import PathLike

KINDS = ("auto", *measures.MEASURES, "columns", "none")


@dataclasses.dataclass(frozen=True)
class Speech:
    """Utterances, with their words laid end to end.

    Attributes:
      rows: one for each utterance. Its `session` is its conversation.
      words: for each utterance, one or more. There is no end-of-turn token.
      features: [all words, columns], not standardised.
      times: [all words, 2], each word's start and end in seconds; NaN if unknown.
      columns: the features' names.
      kind: which of `KINDS` they are; never `auto`.
      notes: sentences on what was passed over.
    """

    rows: list[manifest.Row]
    words: list[list[str]]
    features: np.ndarray
    times: np.ndarray
    columns: tuple[str, ...]
    kind: str
    notes: list[str]

    @property
    def offsets(self) -> np.ndarray:
        """`[utterances + 1]`: where each one's words begin."""
        return np.cumsum([0, *map(len, self.words)])

    @property
    def fingerprint(self) -> str:
        """Changes with any word, grouping or feature, but not when the corpus moves."""
        facts = [(row.speaker, row.label, row.session, row.split) for row in self.rows]
        text = json.dumps([facts, self.words, self.columns])
        return hashlib.sha256(text.encode() + self.features.tobytes()).hexdigest()[:24]


def _check_times(utterances: Sequence[Utterance]) -> None:
    problems = []
    for word in (word for utterance in utterances for word in utterance.words):
        if np.isnan(word.start + word.end):
            problems.append(f"{word.where}: {word.text!r} needs a `start` and an `end`")
        elif not 0 <= word.start <= word.end <= word.start + measures.LONGEST_SECONDS:
            problems.append(
                f"{word.where}: {word.text!r}, at {word.start:g} to {word.end:g} s, must start at "
                f"0 or later and last 0 to {measures.LONGEST_SECONDS} s (times are seconds)"
            )
    refuse_rows(problems)


def _has_sound(found: finding.Found) -> bool:
    rows = [utterance.row for utterance in found.utterances]
    return any(
        r.end is not None and isinstance(r.source, Path) and r.source.is_file() for r in rows
    )


def _read(paths: list[Path], kind: str, wanted: Sequence[str] | None, whole: bool) -> Speech:
    if kind not in KINDS:
        raise InputError(f"there are no word features called {kind!r}; choose from {KINDS}")
    found = finding.find(paths, kind == "columns", whole)
    if kind == "auto":
        if found.columns and not _has_sound(found):
            return _read(paths, "columns", wanted, whole)
        if found.columns:
            unused = ", ".join(found.columns[:5])
            found.notes.append(f"Features come from the sound, not from the columns {unused}.")
        kind = "functionals"
    utterances, columns = found.utterances, found.columns
    times = np.concatenate([utterance.times for utterance in utterances])
    if kind == "none":
        columns, values = (), np.zeros((len(times), 0), np.float32)
    elif kind == "columns":
        if not columns:
            raise InputError("`columns` needs tables of words that have the same numeric columns")
        values = np.concatenate([u.values for u in utterances if u.values is not None])
    else:
        if np.isnan(times).all():
            raise InputError(f"`{kind}` needs sound, and each word's `start` and `end` in it")
        _check_times(utterances)
        columns, values = measures.kind(kind).columns, measures.features(utterances, kind)
    if wanted is not None:
        if missing := [name for name in wanted if name not in columns]:
            raise InputError(f"the model needs the per-word columns {', '.join(missing[:8])}")
        columns, values = tuple(wanted), values[:, [columns.index(name) for name in wanted]]
    rows = manifest.unify_spelling([utterance.row for utterance in utterances])
    words = [[word.text for word in utterance.words] for utterance in utterances]
    return Speech(rows, words, values, times, columns, kind, found.notes)


def read(
    data: sources.Sources, features: str = "auto", columns: Sequence[str] | None = None
) -> Speech:
    """Reads word-aligned speech; see docs/words.md.

    Args:
      data: folders, tables of words, manifests, alignment files or sound files.
      features: one of `KINDS`.
      columns: a trained model's features, which must be there. They come in this order.

    Raises:
      InputError: naming the file and row of each word that cannot be used.
    """
    return _read(sources.paths(data), features, columns, False)


def prompt(source: PathLike, features: str, columns: Sequence[str] | None = None) -> Speech:
    """Like `read`, for one recording or table, all of whose words are one utterance."""
    speech = _read(sources.paths(source), features, columns, True)
    if len({row.source for row in speech.rows if Path(str(row.source)).is_file()}) > 1:
        raise InputError(f"a prompt is one recording, and {source} has several")
    words = [word for utterance in speech.words for word in utterance]
    return dataclasses.replace(speech, rows=speech.rows[:1], words=[words])


def is_aligned(path: Path) -> bool:
    """Whether `path` holds words one by one, and not running text."""
    if helsinki.files(path) or alignments.is_alignment(path):
        return True
    if path.is_dir():
        within = files.Files([path]).all
        return bool(finding.word_table_in(path)) or any(map(alignments.is_alignment, within))
    if not sources.is_table(path) or path.suffix.lower() == ".txt":
        return False
    table = sources.table(path, finding.SPELLINGS, need=())
    return "text" not in table and ("word" in table or "file" in table)
