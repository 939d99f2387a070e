"""Batches of frame features. Each is a pure function of (seed, step), so resuming is exact."""

import bisect
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from jaffect.engine import own_rows

Batch = dict[str, np.ndarray]

_SHORTEST_BUCKET = 256
_INFERENCE_FRAMES, _SHORTEST_ROW, _MOST_ROWS = 16_384, 1024, 128


@dataclasses.dataclass(frozen=True)
class Clips:
    """Feature sequences laid end to end. A long recording is several clips.

    Attributes:
      frames: [all frames, bins].
      starts: [clips], each one's first frame.
      lengths: [clips].
      rows: [clips], the manifest row that each belongs to, in rising order.
    """

    frames: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, sequences: Sequence[np.ndarray]) -> "Clips":
        lengths = np.array([len(sequence) for sequence in sequences])
        starts = np.cumsum(lengths) - lengths
        return cls(np.concatenate(sequences), starts, lengths, np.arange(len(lengths)))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, clip: int) -> np.ndarray:
        return self.frames[self.starts[clip] : self.starts[clip] + self.lengths[clip]]

    def subset(self, chosen: np.ndarray) -> "Clips":
        return Clips(self.frames, self.starts[chosen], self.lengths[chosen], self.rows[chosen])

    def of_rows(self, mask: np.ndarray) -> "Clips":
        return self.subset(mask[self.rows])

    def moments(self, allowed: np.ndarray, floor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each member's mean and covariance over its `allowed` clips, `[members, clips]`.

        Values under `floor`, `[bins]`, count as that.
        """
        patterns, owners = np.unique(allowed, axis=1, return_inverse=True)
        bins = self.frames.shape[1]
        sums, products = np.zeros((len(allowed), bins)), np.zeros((len(allowed), bins, bins))
        for k, members in enumerate(patterns.T):  # Clips that serve the same members, together.
            total, product = np.zeros(bins), np.zeros((bins, bins))
            for clip in np.flatnonzero(owners.ravel() == k).tolist():
                frames = np.maximum(self[clip], floor, dtype=np.float64)
                total += frames.sum(axis=0)
                product += frames.T @ frames
            sums[members] += total
            products[members] += product
        counts = (allowed @ self.lengths)[:, None]
        mean = sums / counts
        return mean, products / counts[..., None] - mean[:, :, None] * mean[:, None, :]


def bucket(lengths: np.ndarray) -> np.ndarray:
    """The padded length of each clip: a power of two, so there are few shapes to compile."""
    padded = 2 ** np.ceil(np.log2(np.maximum(lengths, _SHORTEST_BUCKET))).astype(int)
    return np.where(lengths == 1, 1, padded)  # A summary of a recording is its only frame.


def packed(clips: Clips, stride: int, gap: int) -> Iterator[tuple[np.ndarray, Batch]]:
    """Every clip once, whole, for inference. Shorter clips fill what the longer leave of a row.

    Each starts at a multiple of `stride`, and at least `gap` frames after the one before it ends.

    Yields:
      `[clips, 3]`: the index, row and first frame of each clip in a batch; and that batch, of
      `frames` and their `mask`.
    """
    order = np.argsort(clips.lengths, kind="stable")
    lengths, firsts = np.unique(clips.lengths[order], return_index=True)
    waiting = {n: own.tolist() for n, own in zip(lengths, np.split(order, firsts[1:]), strict=True)}
    lengths = lengths.tolist()
    while lengths:
        size = 1 if lengths[-1] == 1 else max(_SHORTEST_ROW, int(bucket(np.array(lengths[-1]))))
        rows, places = int(np.clip(_INFERENCE_FRAMES // size, 1, _MOST_ROWS)), []
        frames = np.zeros((rows, size, clips.frames.shape[1]), np.float32)
        mask = np.zeros((rows, size), bool)
        for row in range(rows):
            at = 0
            while fitting := bisect.bisect_right(lengths, size - at):
                length = lengths[fitting - 1]
                places.append((clip := waiting[length].pop(), row, at))
                if not waiting[length]:
                    del lengths[fitting - 1]
                frames[row, at : at + length], mask[row, at : at + length] = clips[clip], True
                at += -(-(length + gap) // stride) * stride
        yield np.array(places), {"frames": frames, "mask": mask}


class Sequences:
    """Shuffled batches of clips, bucketed by length. Call it with a step.

    Args:
      clips: those that any member trains on.
      weights: [members, clips].
      targets: [clips, classes].
      size: the most clips in a batch.
      crop: longer clips give a random stretch of this many frames; 0 keeps them whole.
      seed: with the epoch it fixes the order, and with the step the crops.
      stretch: each clip is played up to this share faster or slower.
      mixup: blends each clip and its target with another, by a share from Beta(mixup, mixup).
    """

    def __init__(
        self,
        clips: Clips,
        weights: np.ndarray,
        targets: np.ndarray,
        *,
        size: int,
        crop: int,
        seed: int,
        stretch: float = 0.0,
        mixup: float = 0.0,
    ) -> None:
        self._weights, self._targets = weights.astype(np.float32), targets.astype(np.float32)
        self._clips, self._seed, self._stretch, self._mixup = clips, seed, stretch, mixup
        padded = np.minimum(bucket(clips.lengths), crop or np.inf).astype(int)
        self._buckets = [(int(n), np.flatnonzero(padded == n)) for n in np.unique(padded)]
        self._size = size
        self.steps_per_epoch = sum(-(-len(alike) // size) for _, alike in self._buckets)
        self._epoch = functools.lru_cache(maxsize=4)(self._plan)

    def _plan(self, epoch: int) -> list[tuple[int, int, np.ndarray]]:
        """(frames, rows, clips) for each step. A bucket's clips are shared evenly among batches."""
        rng = np.random.default_rng([self._seed, 0, epoch])
        plan = [
            (frames, min(self._size, len(alike)), chosen)
            for frames, alike in self._buckets
            for chosen in np.array_split(rng.permutation(alike), -(-len(alike) // self._size))
        ]
        return [plan[i] for i in rng.permutation(len(plan))]

    def __call__(self, step: int) -> Batch:
        frames, rows, chosen = self._epoch(step // self.steps_per_epoch)[
            step % self.steps_per_epoch
        ]
        real, chosen = np.arange(rows) < len(chosen), np.resize(chosen, rows)
        rng = np.random.default_rng([self._seed, 1, step])
        whole = self._clips.lengths[chosen]
        speed = (1 + self._stretch) ** rng.uniform(-1, 1, rows)
        lengths = np.clip(whole / speed, 1, frames).astype(np.int32)
        first = np.floor(rng.uniform(size=rows) * np.maximum(0, whole + 1 - lengths * speed))
        at = np.minimum(first[:, None] + np.arange(frames) * speed[:, None], whole[:, None] - 1)
        places = self._clips.starts[chosen, None] + at.astype(int)
        weight = self._weights[:, chosen] * real
        own = own_rows(weight)
        batch = {
            "frames": self._clips.frames[places[own]],
            "lengths": lengths * real,
            "target": self._targets[chosen],
            "weight": weight,
        }
        if self._mixup:
            other = (np.arange(rows) + 1) % real.sum()
            share = rng.beta(self._mixup, self._mixup, rows).astype(np.float32)
            share = np.minimum(share, 1 - share)[:, None]
            looped = places[other[:, None], np.arange(frames) % lengths[other, None]]
            difference = self._clips.frames[looped[own]]
            difference -= batch["frames"]
            difference *= share[own, None]
            batch["frames"] += difference
            batch["target"] += share * (batch["target"][other] - batch["target"])
            batch["weight"] *= batch["weight"][:, other] > 0  # Held-out clips teach nothing.
        return batch


class Windows:
    """Batches of `size` context windows of `width` frames, drawn evenly from all frames."""

    def __init__(
        self, clips: Clips, weights: np.ndarray, *, size: int, width: int, seed: int
    ) -> None:
        self._clips, self._weights = clips, weights.astype(np.float32)
        self._size, self._width, self._seed = size, width, seed
        self._ends = np.cumsum(clips.lengths)
        self.steps_per_epoch = -(-int(self._ends[-1]) // size)

    def __call__(self, step: int) -> Batch:
        draws = np.random.default_rng([self._seed, 2, step]).integers(
            self._ends[-1], size=self._size
        )
        chosen = np.searchsorted(self._ends, draws, side="right")
        lengths = self._clips.lengths[chosen, None]
        centres = draws[:, None] - self._ends[chosen, None] + lengths
        at = centres + np.arange(self._width) - self._width // 2
        inside, weight = np.clip(at, 0, lengths - 1), self._weights[:, chosen]
        places = self._clips.starts[chosen, None] + inside
        frames = self._clips.frames[places[own_rows(weight)]]
        return {"frames": frames, "inside": at == inside, "weight": weight}
