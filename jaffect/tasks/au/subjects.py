"""Subjects' mean faces, and the two networks: one that subtracts them and one that needs none."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaffect.data.face_sets import Faces
from jaffect.engine.devices import Tree
from jaffect.models import faces as normalisation
from jaffect.models.action_units import Network

SINGLE, CENTRED = "single_photo", "subject_mean"
_ENOUGH_PICTURES = 10
_LEAST_SPREAD = 2.0  # Grey levels. Copies of one picture differ by less, and leave only noise.
_CHUNK = 1024


def _chunks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[first : first + _CHUNK] for first in range(0, len(rows), _CHUNK))


def people(faces: Faces) -> np.ndarray:
    """[rows]: a number for each subject of each source and domain; -1 for an unknown face."""
    table = faces.table
    crowded = table.duplicated(["source", "row", "frame"], keep=False).to_numpy()
    known = faces.found & (faces.text("subject") != "") & ~crowded
    return np.where(known, table.groupby(["source", "domain", "subject"]).ngroup(), -1)


def least_pictures(persons: np.ndarray) -> int:
    """How many pictures a mean needs: as many as a training subject has, from 2 to 10."""
    counts = pd.Series(persons[persons >= 0]).value_counts()
    return int(np.clip(counts.median(), 2, _ENOUGH_PICTURES)) if len(counts) else 2


@dataclasses.dataclass(frozen=True, eq=False)
class Subjects:
    """Faces with their subjects' means.

    Attributes:
      means: [subjects + 1, side, side]; the last is zero.
      owner: [rows], an index into `means`; -1 for a face whose subject has none.
    """

    faces: Faces
    means: np.ndarray
    owner: np.ndarray

    @classmethod
    def of(cls, faces: Faces, persons: np.ndarray, least: int, contrast: float) -> "Subjects":
        """No label is used. A subject needs `least` pictures, which must not be all alike."""
        counts = np.bincount(persons + 1)
        rows = np.flatnonzero((persons >= 0) & (counts[persons + 1] >= least))
        owner, side = np.full(len(faces), -1), faces.store.shape[1]
        _, owner[rows], counts = np.unique(persons[rows], return_inverse=True, return_counts=True)
        sums, squares = np.zeros((2, len(counts) + 1, side**2)), np.zeros(len(counts) + 1)
        for chunk in _chunks(rows):
            crops, (own, index) = faces[chunk], np.unique(owner[chunk], return_inverse=True)
            shares = sparse.csr_array((1 / counts[owner[chunk]], (index, np.arange(len(chunk)))))
            pixels = crops.reshape(len(chunk), -1).astype(np.float64)
            sums[0, own] += shares @ normalisation.contrast(crops, contrast).reshape(pixels.shape)
            sums[1, own] += shares @ pixels
            squares[own] += shares @ np.mean(pixels**2, axis=1)
        alike = squares - np.mean(sums[1] ** 2, axis=1) < _LEAST_SPREAD**2
        means = sums[0].reshape(-1, side, side).astype(np.float32)
        return cls(faces, means, np.where(alike[owner], -1, owner))

    def rows(self, kind: str) -> np.ndarray:
        """A mask of the faces that this kind of network can take."""
        return self.faces.found if kind == SINGLE else self.owner >= 0

    def batch(self, rows: np.ndarray, kind: str) -> tuple[np.ndarray, np.ndarray]:
        """Crops, and what to subtract from them."""
        crops = self.faces[rows]
        if kind == SINGLE:
            return crops, np.zeros((len(rows), 1, 1), np.float32)
        return crops, self.means[self.owner[rows]]

    def global_means(self, masks: np.ndarray, kinds: list[str], contrast: float) -> np.ndarray:
        """`[members, side, side]`: the mean input of each of `masks`, `[members, rows]`."""
        total = np.zeros((len(masks), *self.means.shape[1:]))
        centred = np.equal(kinds, CENTRED)[:, None]
        for chunk in _chunks(np.flatnonzero(masks.any(axis=0))):
            (crops, references), own = self.batch(chunk, CENTRED), masks[:, chunk].astype("f")
            total += np.tensordot(own, normalisation.contrast(crops, contrast), 1)
            total -= np.tensordot(own * centred, references, 1)
        return (total / masks.sum(axis=1)[:, None, None]).astype(np.float32)


@dataclasses.dataclass(frozen=True, eq=False)
class Recogniser:
    """A trained network, of one kind."""

    kind: str
    network: Network
    weights: Tree

    def outputs(self, subjects: Subjects, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.network.outputs(
            self.weights, functools.partial(subjects.batch, kind=self.kind), rows
        )

    def scores(self, subjects: Subjects, rows: np.ndarray) -> np.ndarray:
        """`[rows, units]` from 0 to 1; NaN for a row that it cannot take."""
        found = np.full((len(rows), self.network.units), np.nan)
        if (able := subjects.rows(self.kind)[rows]).any():
            batch_at = functools.partial(subjects.batch, kind=self.kind)
            found[able] = self.network.scores(self.weights, batch_at, rows[able])
        return found.round(6)


def answers(pair: dict[str, Recogniser], subjects: Subjects, rows: np.ndarray) -> dict[str, Any]:
    """By kind, `[rows, units]`. Where a subject has no mean, both are the single photo's."""
    found = {kind: recogniser.scores(subjects, rows) for kind, recogniser in pair.items()}
    if CENTRED in found:
        found[CENTRED] = np.where(np.isnan(found[CENTRED]), found[SINGLE], found[CENTRED])
    return found
