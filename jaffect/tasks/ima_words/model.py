"""A trained `ima_words` model, applied to new utterances."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data import sources, words
from jaffect.data.paired import Paired
from jaffect.errors import InputError
from jaffect.tasks.ima import scaling, scoring
from jaffect.tasks.ima.holding_out import Split
from jaffect.tasks.ima.model import MultimodalModel
from jaffect.tasks.ima.network import Embedded, Network
from jaffect.tasks.ima_words.tokens import Tokens


def word_table(network: Network, vocabulary: Sequence[str], counts: Sequence[int]) -> pd.DataFrame:
    """`word`, `count` and `importance`, from the most important word to the least."""
    index = np.stack([np.arange(len(vocabulary)), np.full(len(vocabulary), -1)], axis=1)
    silence = np.zeros((1, network.modalities[1].size), np.float32)
    data = Paired({"word": index[:, 0].astype(np.int32), "voice": silence}, index)
    importance = network.embed(scaling.apply(network.weights["scaler"], data)).importance[:, 0]
    table = pd.DataFrame({"word": vocabulary, "count": counts, "importance": importance})
    return table.sort_values(["importance", "count"], ascending=False, ignore_index=True)


class SpokenWordsModel(MultimodalModel):
    """What `jaffect.load` gives for `ima_words`. It takes word-aligned speech.

    `embed` and `predict` give one row for each utterance. Its importances are means over its words.
    """

    def words(self) -> pd.DataFrame:
        """The vocabulary, with each word's count in training and its importance."""
        own = self._schema["word"]
        return word_table(self._network, own["classes"], own["counts"])

    def _read(self, inputs: Any) -> tuple[Tokens, Paired]:
        voice = self._schema["voice"]
        tokens = Tokens(words.read(sources.paths(inputs), voice["kind"], voice["columns"]))
        return tokens, tokens.paired(self._schema["word"]["classes"])

    def _embedded(
        self, inputs: Any, sample_rate: float | None
    ) -> tuple[np.ndarray, dict[int, str], Embedded]:
        paths, files, problems, parts = sources.paths(inputs), list[str](), {}, []
        for path in paths:
            try:
                tokens, data = self._read(path)
            except InputError as error:
                if len(paths) == 1:
                    raise
                problems[len(files)] = " ".join(str(error).split())
                files.append(str(path))
                shapes = [(1, 2, self._network.dimensions), (1, 2)]
                parts.append(Embedded(*(np.zeros(shape, np.float32) for shape in shapes)))
            else:
                files += [row.file for row in tokens.speech.rows]
                parts.append(self._network.embed(self._scaled(data)).pooled(data.contexts))
        whole = Embedded(*map(np.concatenate, zip(*parts, strict=True)))
        return np.array(files, object), problems, whole

    def _labelled(
        self, paths: Sequence[Path], notes: list[str]
    ) -> tuple[Paired, scoring.Truth, Split, np.ndarray]:
        tokens, data = self._read(paths)
        notes += tokens.speech.notes
        split = Split.for_evaluation(tokens.fact("split"), tokens.groups)
        return (
            data,
            tokens.truth(split["test"], self.description["truth"]),
            split,
            tokens.fact("file"),
        )
