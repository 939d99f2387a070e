"""A linear head on the means of all Whisper's layers, applied to new recordings."""

from typing import Any

import numpy as np
from scipy import special

from jaffect.data import batches, whisper
from jaffect.engine.devices import Tree
from jaffect.tasks.ser.model import Classifier


def _parts(clips: batches.Clips) -> tuple[np.ndarray, np.ndarray]:
    """Each clip's means and its length, from the features of `whisper.means`."""
    rows = clips.frames[clips.starts]
    return rows[:, :-1], rows[:, -1]


def row_means(clips: batches.Clips) -> np.ndarray:
    """`[rows, features]`: the means over each whole recording."""
    means, lengths = _parts(clips)
    means *= (lengths / np.bincount(clips.rows, lengths)[clips.rows])[:, None]
    return np.add.reduceat(means, np.flatnonzero(np.diff(clips.rows, prepend=-1)))


def logits(head: Tree, means: np.ndarray) -> np.ndarray:
    return means @ head["kernel"].astype(np.float64) + head["bias"]


class WhisperEmotionModel(Classifier):
    """What `jaffect.load` gives for `ser_whisper`.

    Its scores are calibrated probabilities, and its embeddings are every layer's mean.
    """

    def __init__(self, description: dict[str, Any], weights: Tree) -> None:
        encoder = description["preprocessing"]["features"].partition(":")[2]
        super().__init__(description, weights, whisper.means(encoder))

    @property
    def embedding_size(self) -> int:
        return len(self.weights["kernel"])

    def _tally(self, clips: batches.Clips) -> np.ndarray:
        means, lengths = _parts(clips)  # The head is linear, so its mean is that of the mean.
        return np.column_stack([logits(self.weights, means) * lengths[:, None], lengths])

    def _scores(self, tallies: np.ndarray) -> np.ndarray:
        return special.softmax(tallies[..., :-1] / tallies[..., -1:], axis=-1)

    def _embeddings(self, clips: batches.Clips) -> tuple[np.ndarray, np.ndarray]:
        return _parts(clips)
