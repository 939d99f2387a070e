"""The Helsinki Prosody Corpus: sentences of words, with four values each and no sound."""

from pathlib import Path

import numpy as np

from jaffect.data import tables
from jaffect.data.manifest import Row
from jaffect.data.words import utterances
from jaffect.data.words.alignments import Word
from jaffect.data.words.utterances import Utterance
from jaffect.errors import InputError

COLUMNS = ("prominence_class", "boundary_class", "prominence", "boundary")
_OPENING = "<file>"


def files(path: Path) -> list[Path]:
    """The corpus's files at `path`, if there are any."""

    def opens_so(file: Path) -> bool:
        with file.open("rb") as stream:
            return f"{_OPENING}\t".encode() in stream.read(10)

    found = [*path.glob("*.txt"), *path.glob("data/*.txt")] if path.is_dir() else [path]
    return sorted(f for f in found if f.suffix == ".txt" and f.is_file() and opens_so(f))


def read(path: Path, notes: list[str]) -> list[Utterance]:
    table = tables.read(path, {"word": ()}, header=["word", *COLUMNS], separator="\t", quoted=False)
    tokens, names = table.text("word"), table.text(COLUMNS[0])
    opening = tokens == _OPENING
    if not opening[0]:
        raise InputError(f"{table.where(0)} does not begin with {_OPENING}")
    values = np.zeros((len(table), len(COLUMNS)), np.float32)
    values[~opening] = table.take(~opening).numbers(COLUMNS, gaps=True)
    found, gaps, firsts = [], 0, np.flatnonzero(opening).tolist()
    for first, stop in zip(firsts, [*firsts[1:], len(table)], strict=True):
        where = table.where(first)
        words = utterances.spoken(
            Word(tokens[i], np.nan, np.nan, where, row=i) for i in range(first + 1, stop)
        )
        if words:
            row = Row(names[first], path.with_name("missing"), where)
            own = values[[word.row for word in words]]
            gaps += np.isnan(own).any(axis=1).sum()
            found.append(
                Utterance(utterances.of_recording(row, words)[0].row, words, np.nan_to_num(own))
            )
    if gaps:
        notes.append(f"{path.name}: {gaps} words lack a value, which is taken as 0.")
    return found
