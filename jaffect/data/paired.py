"""Rows of several modalities, and batches of them. Each is a pure function of (seed, step)."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Mapping

import numpy as np

from jaffect.data.batches import Batch
from jaffect.engine import own_rows

PARTS = ("train", "validation", "test")
_GOLDEN = (math.sqrt(5) - 1) / 2


@dataclasses.dataclass(frozen=True)
class Paired:
    """Rows that point at items, so that an item which many rows share is held once.

    Attributes:
      items: for each modality, `[items, columns]`, or `[items]` classes.
      index: [rows, modalities], each row's item; -1 where the modality is missing.
      contexts: [rows], in rising order. If given, there are two modalities, and a row's first is
        paired with the second of every row in its context (thesis section 5.3.9).
    """

    items: dict[str, np.ndarray]
    index: np.ndarray
    contexts: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def present(self) -> np.ndarray:
        return self.index >= 0

    @property
    def firsts(self) -> np.ndarray:
        """The first row of each context. Without contexts, each row is its own."""
        if self.contexts is None:
            return np.arange(len(self))
        return np.unique(self.contexts, return_index=True)[1]

    def subset(self, rows: np.ndarray) -> "Paired":
        contexts = None if self.contexts is None else self.contexts[rows]
        return Paired(self.items, self.index[rows], contexts)

    def take(self, rows: np.ndarray) -> Batch:
        """`rows` is `[n]`, or `[n, modalities]` to take each modality from a row of its own."""
        index = self.index[rows.reshape(len(rows), -1), np.arange(len(self.items))]
        batch = {
            f"input_{j}": items.take(np.maximum(index[:, j], 0), axis=0)
            for j, items in enumerate(self.items.values())
        }
        return batch | {"present": (index >= 0).astype(np.float32)}

    def partners(self, codes: np.ndarray) -> np.ndarray:
        """For each of `[rows, modalities, dimensions]`, the mean of those that it is paired with.

        It is NaN where there are none.
        """
        counts = self.present[..., None].astype(np.float32)
        others, present = [], codes.astype(np.float32)  # Laid out in memory as `codes` are.
        present *= counts
        for sums in (present, counts):
            if self.contexts is not None:
                starts = self.firsts
                sums = np.add.reduceat(sums, starts).repeat(np.diff(starts, append=len(self)), 0)
            others.append(np.subtract(sums.sum(axis=1, keepdims=True), sums, out=sums))
        others[0] /= np.where(others[1] > 0, others[1], np.nan)
        return others[0]


class Shuffled:
    """Batches of at most `size` that pass over every pair once an epoch. Call it with a step.

    Args:
      data: the rows.
      weights: [members, rows].
      size: the most pairs in a batch. An epoch's pairs are shared evenly among its batches.
      seed: with the epoch, it fixes the order.
      extras: further arrays to pass on.
      places: [rows], each row's place in those arrays.
    """

    def __init__(
        self,
        data: Paired,
        weights: np.ndarray,
        size: int,
        seed: int,
        extras: Mapping[str, np.ndarray] | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        self._places = np.arange(len(data)) if places is None else places
        self._data, self._weights, self._seed, self._extras = data, weights, seed, extras or {}
        self.pairs = len(data)
        if data.contexts is not None:
            _, self._starts, self._sizes = np.unique(
                data.contexts, return_index=True, return_counts=True
            )
            self._ends = np.cumsum(self._sizes**2)
            self.pairs = int(self._ends[-1])
        self.steps_per_epoch = -(-self.pairs // size)
        self._size = -(-self.pairs // self.steps_per_epoch)
        self._order = functools.lru_cache(maxsize=2)(
            lambda epoch: np.random.default_rng([seed, epoch]).permutation(len(data))
        )

    def _all_pairs(self, epoch: int, first: int) -> np.ndarray:
        """`[size, 2]` rows. A stride coprime to the count visits every pair, and lists none."""
        rng = np.random.default_rng([self._seed, epoch])
        near = int(self.pairs * _GOLDEN) + int(rng.integers(1 + self.pairs // self._size**2))
        stride = next(s for s in itertools.count(near) if math.gcd(s, self.pairs) == 1)
        start = (int(rng.integers(self.pairs)) + first * stride) % self.pairs
        numbers = (start + np.arange(self._size) * stride) % self.pairs
        context = np.searchsorted(self._ends, numbers, side="right")
        within = np.divmod(self._ends[context] - 1 - numbers, self._sizes[context])
        return self._starts[context, None] + np.stack(within, axis=1)

    def __call__(self, step: int, whole: bool = False) -> Batch:
        """Unless `whole`, it gathers only this host's rows."""
        epoch, number = divmod(step, self.steps_per_epoch)
        places = number * self._size + np.arange(self._size)
        if self._data.contexts is None:
            rows = self._order(epoch)[places % self.pairs, None]
        else:
            rows = self._all_pairs(epoch, int(places[0]))
        weight = self._weights[:, rows[:, 0]] * (places < self.pairs)
        rows = rows if whole else rows[own_rows(weight)]
        at = self._places[rows[:, 0]]
        extras = {name: array.take(at, axis=0) for name, array in self._extras.items()}
        return self._data.take(rows) | extras | {"weight": weight.astype(np.float32)}
