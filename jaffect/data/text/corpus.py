"""A corpus of utterances, held as one array of numbers."""

import dataclasses
import functools
import hashlib
import itertools
import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaffect.models.language import END

_RUNS = 32
_PASSAGE = 32  # So many tokens do not recur by chance.


@dataclasses.dataclass(frozen=True)
class Text:
    """Utterances in order.

    Attributes:
      types: the distinct words.
      tokens: [tokens], indices of `types`: each utterance's words, then `END`.
      utterances: a row for each: `file` and `row`, where it stands; `words`, how many it has; and
        `speaker`, `conversation` and `split`, which are empty where unknown. One without words
        has no token at all.
      notes: sentences for the report.
      speech: [tokens, features], how each word was spoken; zero at `END`.
      features: the `kind` and `columns` of those features.
    """

    types: list[str]
    tokens: np.ndarray
    utterances: pd.DataFrame
    notes: Sequence[str] = ()
    speech: np.ndarray | None = None
    features: dict | None = None

    @functools.cached_property
    def offsets(self) -> np.ndarray:
        """Utterance i is `tokens[offsets[i]:offsets[i + 1]]`."""
        words = self.utterances["words"].to_numpy()
        return np.r_[0, np.cumsum(words + (words > 0))]

    def column(self, name: str) -> np.ndarray:
        """[utterances]: a number for each distinct value, in order of appearance; -1 for none."""
        values = self.utterances[name]
        return pd.factorize(values.where(values != ""))[0]

    def where(self, utterance: int) -> str:
        file, row = self.utterances.iloc[utterance][["file", "row"]]
        return f"{file}, row {row}"

    def take(self, utterances: np.ndarray) -> "Text":
        """The utterances with these indices, in that order."""
        lengths = np.diff(self.offsets)[utterances]
        moved = (self.offsets[utterances] - np.cumsum(lengths) + lengths).astype(np.int32)
        at = np.repeat(moved, lengths)
        at += np.arange(len(at), dtype=np.int32)
        return dataclasses.replace(
            self,
            tokens=self.tokens[at],
            utterances=self.utterances.iloc[utterances].reset_index(drop=True),
            speech=None if self.speech is None else self.speech[at],
        )

    def thinned(self, tokens: int) -> "Text":
        """At most about so many tokens, in runs of utterances from all through the text."""
        if len(self.tokens) <= tokens:
            return self
        kept = self.offsets[:-1] % (len(self.tokens) / _RUNS) < tokens / _RUNS
        return self.take(np.flatnonzero(kept))

    def lines(self) -> list[str]:
        """Each utterance's words, with spaces between them."""
        words, edges = np.array(self.types, object)[self.tokens], self.offsets.tolist()
        return [" ".join(words[a:b][:-1]) for a, b in itertools.pairwise(edges)]

    @property
    def fingerprint(self) -> str:
        """Changes when any word, group or feature does, but not when the corpus moves."""
        groups = self.utterances[["speaker", "conversation", "split"]]
        digest = hashlib.sha256(" ".join(self.types).encode())
        for array in (self.tokens, pd.util.hash_pandas_object(groups, index=False), self.speech):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()[:24]

    def passages(self) -> np.ndarray:
        """Sorted hashes of the text that follows each utterance's start, to recognise it by."""
        hashes = np.array([zlib.crc32(word.encode()) | 1 for word in self.types], np.uint32)
        pairs = hashes[self.tokens[1:]] * (hashes[self.tokens[:-1]] >> 1 | 1)
        sums = np.cumsum(pairs, out=pairs)
        starts = np.flatnonzero(self.tokens[: max(0, len(sums) - _PASSAGE)] == END)
        return np.unique(sums[starts + _PASSAGE] - sums[starts])
