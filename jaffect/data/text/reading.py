"""Reads text from plain files, folders, tables, known corpora and word-aligned speech."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import corpora, manifest, sources, tables
from jaffect.data.text.corpus import Text
from jaffect.data.text.tokens import Tokeniser
from jaffect.errors import InputError
from jaffect.models.language import END

MOST_TOKENS = 2**30
_SPELLINGS = {
    "text": ("transcript", "transcription", "sentence", "utterance_text", "utterance"),
    "speaker": manifest.SPELLINGS["speaker"],
    "conversation": (
        "conversation_id",
        "dialogue",
        "dialogue_id",
        "dialog",
        "dialog_id",
        "session",
    ),
    "split": manifest.SPELLINGS["split"],
}
_PARTS = {"train": "train", "validation": "valid|validation|val|dev", "test": "test"}
_PLAIN = r"(\.txt|\.text|\.tokens|\.raw)(\.gz)?"


def _frame(file: str, rows: Any, words: np.ndarray, **groups: Any) -> pd.DataFrame:
    groups = {"speaker": "", "conversation": "", "split": ""} | groups
    return pd.DataFrame({"file": file, "row": rows, "words": words, **groups})


def _plain(path: Path, tokeniser: Tokeniser, **groups: str) -> pd.DataFrame:
    """An utterance a line. A blank line is none."""
    blank: list[int] = []

    def filled(lines: Iterable[str]) -> Iterator[str]:
        for i, line in enumerate(lines):
            if line.isspace():
                blank.append(i)
            yield line

    with tables.open_text(path) as lines:
        words = tokeniser.add(filled(lines))
    rows = np.delete(np.arange(len(words)), blank)
    return _frame(str(path), rows + 1, words[rows], **groups)


def _table(
    path: Path, table: tables.Table, tokeniser: Tokeniser, with_others: bool
) -> pd.DataFrame:
    prefix = f"{table.corpus}/" if table.corpus and with_others else ""
    groups = {"split": table.splits()}
    for name in ("speaker", "conversation"):
        codes, names = pd.factorize(manifest.unify(table.text(name)))
        groups[name] = np.array([own and prefix + own for own in names], object)[codes]
    cells = table.cells["text"]  # Left in Arrow's form, a long table takes a third of the memory.
    words = tokeniser.add(table.text("text") if cells.dtype.kind in "fiu" else cells)
    return _frame(str(path), table.cells.index.to_numpy(), words, **groups)


def _has_header(path: Path) -> bool:
    """Whether a `.txt` file is a table: its first line names a `text` column."""
    with tables.open_text(path) as lines:
        first = next(itertools.filterfalse(str.isspace, lines), "")
    return "text" in [
        tables.column_name(cell.strip(' "\r\n')) for cell in re.split("[\t,;|]", first)
    ]


def _split_files(folder: Path) -> dict[Path, str]:
    """`train.txt`, `valid.txt` and `test.txt`, or names such as `ptb.train.txt`."""
    found = {
        file: part
        for part, names in _PARTS.items()
        for file in sorted(folder.iterdir())
        if re.fullmatch(rf"([^.].*[._-])?({names}){_PLAIN}", file.name, re.I)
    }
    return found if "train" in found.values() else {}


def _is_speech(path: Path) -> bool:
    from jaffect.data import words  # It imports the audio libraries.

    return words.is_aligned(path)


def _frames(
    path: Path, tokeniser: Tokeniser, notes: list[str], with_others: bool
) -> list[pd.DataFrame]:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir() and (files := _split_files(path)):
        return [_plain(file, tokeniser, split=part) for file, part in files.items()]
    named_plain = (
        not hasattr(path, "frame")
        and path.is_file()
        and re.fullmatch(rf"[^.]*|.*{_PLAIN}", path.name, re.I)
    )
    if named_plain and not _has_header(path):
        return [_plain(path, tokeniser)]
    if not path.is_dir() or sources.corpus_name(path):
        try:
            table = sources.table(path, _SPELLINGS)
        except InputError:
            if not _is_speech(path):
                raise
        else:
            if "word" not in table:  # There, `utterance` is a name and not a text.
                notes += table.notes
                return [_table(path, table, tokeniser, with_others)]
    if _is_speech(path) or not path.is_dir():
        from jaffect.data import words

        speech = words.read(path, "none")
        notes += speech.notes
        return [_spoken(speech, tokeniser)]
    names = [name for name in corpora.Tree(path).files if re.fullmatch(rf".*{_PLAIN}", name, re.I)]
    if not names:
        raise InputError(
            f"{path} holds no text: give a folder with train.txt, valid.txt and test.txt, or with "
            "a .txt file for each conversation; a text file; or a table with a `text` column"
        )
    return [
        frame.assign(conversation=frame["conversation"].where(frame["conversation"] != "", name))
        for name in names
        for frame in _frames(path / name, tokeniser, notes, with_others)
    ]


def _spoken(speech: Any, tokeniser: Tokeniser) -> pd.DataFrame:
    tokeniser.add_spoken(speech.words)
    columns = {"speaker": "speaker", "conversation": "session", "split": "split"}
    groups = {name: [getattr(row, own) for row in speech.rows] for name, own in columns.items()}
    files: Any = [row.file or row.where for row in speech.rows]
    return _frame(files, np.arange(len(files)) + 1, np.diff(speech.offsets), **groups)


def read(paths: Sequence[Path], mode: str) -> Text:
    """The utterances of all `paths`, split into words as `mode` says."""
    tokeniser, notes = Tokeniser(mode), list[str]()
    frames = [frame for path in paths for frame in _frames(path, tokeniser, notes, len(paths) > 1)]
    text = Text(*tokeniser.result(), pd.concat(frames, ignore_index=True), notes)
    if not len(text.tokens):
        raise InputError(f"{', '.join(map(str, paths))} is empty: it holds no words")
    if len(text.tokens) > MOST_TOKENS:
        raise InputError(f"the text is over the limit of {MOST_TOKENS:,} words")
    return text


def typed(sentences: Sequence[str], mode: str) -> Text:
    """Utterances that are given as they are."""
    tokeniser = Tokeniser(mode)
    words = tokeniser.add(sentences)
    return Text(*tokeniser.result(), _frame("text", np.arange(len(words)) + 1, words))


def from_speech(speech: Any, mode: str) -> Text:
    """The text of a `words.Speech`, with its features."""
    tokeniser = Tokeniser(mode)
    frame = _spoken(speech, tokeniser)
    types, tokens = tokeniser.result()
    features = np.zeros((len(tokens), len(speech.columns)), np.float32)
    features[tokens != END] = speech.features
    described = {"kind": speech.kind, "columns": list(speech.columns)}
    return Text(types, tokens, frame, speech.notes, features, described)
