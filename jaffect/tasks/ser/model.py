"""A trained speech emotion model, applied to new recordings."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaffect import storage
from jaffect.data import batches, extraction, kinds, outputs, sources
from jaffect.data.extraction import Piece
from jaffect.data.manifest import Row
from jaffect.engine.devices import Tree
from jaffect.errors import InputError
from jaffect.tasks import saved
from jaffect.tasks.ser import evaluation, scoring
from jaffect.tasks.ser.network import Network
from jaffect.tasks.workdir import Result


class Classifier(abc.ABC):
    """What all speech emotion models do. Each says how to score clips, in sums that add.

    Attributes:
      labels: the classes, in the order of the scores.
      description: the contents of `model.json`.
      weights: nested dicts of NumPy arrays.
      kind: the front end.
    """

    def __init__(self, description: dict[str, Any], weights: Tree, kind: kinds.Kind) -> None:
        self.description, self.weights, self.labels = description, weights, description["labels"]
        self.kind = kind
        # A version in text is a digest of the front end's own pretrained weights.
        trained_on = description["preprocessing"]["features_version"]
        if isinstance(trained_on, str) and trained_on != kind.version:
            raise InputError(
                f"the model was trained on other weights than {kind.name} now has "
                f"({trained_on}, not {kind.version}); restore those, or train it again"
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}(labels={self.labels})"

    @property
    @abc.abstractmethod
    def embedding_size(self) -> int: ...

    @abc.abstractmethod
    def _tally(self, clips: batches.Clips) -> np.ndarray:
        """`[clips, ...]`, which add over the clips of a recording."""

    @abc.abstractmethod
    def _scores(self, tallies: np.ndarray) -> np.ndarray:
        """From summed tallies, with any leading axes, to `[..., classes]` that sum to one."""

    @abc.abstractmethod
    def _embeddings(self, clips: batches.Clips) -> tuple[np.ndarray, np.ndarray]:
        """`[clips, embedding_size]`, and how much each clip counts in its recording."""

    @property
    def digest(self) -> str:
        """Tells these weights from any others."""
        return saved.digest(self.weights)

    def score_rows(self, clips: batches.Clips) -> np.ndarray:
        """`[rows, classes]` for the rows that `clips` holds."""
        firsts = np.flatnonzero(np.diff(clips.rows, prepend=-1))
        return self._scores(np.add.reduceat(self._tally(clips), firsts, dtype=np.float64))

    def _summed(
        self, rows: Sequence[Row], per_clip: Callable[[batches.Clips], Any], window: float | None
    ) -> Iterator[tuple[list[Piece], Any]]:
        """Each row's or window's pieces, and the sum of `per_clip` over them; None if it is bad."""

        def applied(group: list[Piece]) -> list[Piece]:
            features = [piece.data for piece in group if piece.data is not None]
            values = iter(per_clip(batches.Clips.of(features)) if features else [])
            return [
                p if p.data is None else dataclasses.replace(p, data=next(values)) for p in group
            ]

        groups = extraction.groups(rows, self.kind, extraction.for_models(window))
        for pieces in extraction.by_row(itertools.chain.from_iterable(map(applied, groups))):
            values = [piece.data for piece in pieces if piece.data is not None]
            yield pieces, np.sum(values, axis=0, dtype=np.float64) if values else None

    def predict(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        window: float | None = None,
        output: storage.PathLike | None = None,
    ) -> pd.DataFrame:
        """Classifies recordings.

        Args:
          inputs: a file, a folder, a manifest or an array; or a list of them.
          sample_rate: of the arrays, in Hz.
          window: gives a timeline, with a row for every so many seconds.
          output: a `.csv` or `.tsv` to write the table to as well.

        Returns:
          One row for each recording or window, in order: `file`, `status`, `predicted` and
          `score_<label>`, with `start` and `end` for stretches. A bad row has no score.
        """
        keep = outputs.table(output, inputs)
        rows, found, scores = sources.inputs(inputs, sample_rate), [], []
        missing = np.full(len(self.labels), np.nan)
        for pieces, tally in self._summed(rows, self._tally, window):
            span = (math.nan, math.nan) if pieces[0].fatal else (pieces[0].start, pieces[-1].end)
            found.append((rows[pieces[0].row].file, *np.round(span, 4), extraction.status(pieces)))
            scores.append(missing if tally is None else self._scores(tally))
        table = pd.DataFrame(found, columns=["file", "start", "end", "status"])
        if not window and not scoring.has_times(rows):
            table = table.drop(columns=["start", "end"])
        return keep(table.join(scoring.score_columns(np.array(scores), self.labels)))

    def embed(
        self,
        inputs: Any,
        *,
        sample_rate: float | None = None,
        output: storage.PathLike | None = None,
    ) -> dict[str, np.ndarray]:
        """One vector for each recording. Arguments are as for `predict`.

        Returns:
          `file`, `status` and `embedding`, `[recordings, size]`, which is NaN for a bad recording.
          `output` names an `.npz` that gets the same three arrays.
        """
        keep = outputs.arrays(output, inputs)

        def weighted(clips: batches.Clips) -> np.ndarray:
            means, lengths = self._embeddings(clips)
            return np.column_stack([means, np.ones(len(clips))]) * lengths[:, None]

        rows, statuses = sources.inputs(inputs, sample_rate), []
        embeddings = np.full((len(rows), self.embedding_size), np.nan, np.float32)
        for pieces, sums in self._summed(rows, weighted, None):
            statuses.append(extraction.status(pieces))
            if sums is not None:
                embeddings[pieces[0].row] = sums[:-1] / sums[-1]
        files = np.array([row.file for row in rows], str)
        return keep({"file": files, "status": np.array(statuses), "embedding": embeddings})

    def evaluate(self, data: sources.Sources, workdir: storage.PathLike) -> Result:
        """Scores the model on labelled recordings that it was not trained on."""
        return evaluation.evaluate(self, sources.paths(data), Path(workdir).expanduser())


class SpeechEmotionModel(Classifier):
    """What `jaffect.load` gives for `ser_blstm` and `ser_mlp`.

    Its embeddings are the recurrent autoencoder's.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        super().__init__(description, weights, kinds.get(description["preprocessing"]["features"]))
        shape = description["network"]
        self._network = Network(**shape | {"widths": tuple(shape["widths"])})

    @property
    def embedding_size(self) -> int:
        return 2 * self._network.embedding_size

    def _tally(self, clips: batches.Clips) -> np.ndarray:
        return self._network.tally(self.weights, clips)

    def _scores(self, tallies: np.ndarray) -> np.ndarray:
        return self._network.scores(tallies)

    def _embeddings(self, clips: batches.Clips) -> tuple[np.ndarray, np.ndarray]:
        return self._network.embeddings(self.weights, clips), clips.lengths
