"""Which rows train, validate and test."""

import dataclasses

import numpy as np
import pandas as pd

from jaffect.data.paired import PARTS
from jaffect.errors import InputError

_VALIDATION_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Split:
    """A division of rows.

    Attributes:
      parts: [rows], indices into `PARTS`.
      groups: [rows], the names of what intervals resample.
      description: in words for a report.
    """

    parts: np.ndarray
    groups: np.ndarray
    description: str

    @classmethod
    def for_evaluation(cls, given: np.ndarray, groups: np.ndarray) -> "Split":
        """Tests the rows that are marked so; if none is, all of them."""
        return cls(2 * ((given == "test") | ("test" not in given)), groups, "")

    def __getitem__(self, part: str) -> np.ndarray:
        return self.parts == PARTS.index(part)

    @property
    def scored(self) -> np.ndarray:
        """The test rows; without any, the validation rows."""
        return self["test"] if self["test"].any() else self["validation"]

    def as_json(self) -> dict[str, list[str]]:
        return {part: sorted(pd.unique(self.groups[self[part]]).tolist()) for part in PARTS}


def _some(units: np.ndarray, among: np.ndarray, share: float, seed: int) -> np.ndarray:
    """The rows of a random `share` of the units that occur `among` some rows."""
    names = np.random.default_rng(seed).permutation(np.unique(units[among]))
    return among & np.isin(units, names[: np.clip(round(share * len(names)), 1, len(names) - 1)])


def make(
    given: np.ndarray, groups: np.ndarray, names: np.ndarray, test_share: float, seed: int
) -> Split:
    """The `given` parts if there are any; else `test_share` of the groups; else of the rows.

    All are `[rows]` of text, which may be empty throughout. `names` stand in for absent groups.
    """
    grouped, rows = bool((groups != "").any()), np.arange(len(groups))
    units = pd.factorize(groups, sort=True)[0] if grouped else rows
    if (given != "").any():
        parts, description = pd.Index(PARTS).get_indexer(given), "the data's own split"
        if not (parts == 0).sum() > 1:
            raise InputError("the data's `split` leaves nothing to train on")
        shared = len(np.unique(units)) < len(np.unique(units * len(PARTS) + parts))
        if shared:
            description += ", which shares groups between its parts: NOT independent of them"
        elif not grouped:
            description += "; it names no groups, so their independence is unchecked"
        by_group = not shared and len(np.unique(units[parts == 0])) > 2
    else:
        by_group = grouped and units.max() >= 2
        parts, description = np.zeros(len(rows), int), "by group"
        if not by_group:
            description = "by row, as the data names fewer than three groups"
            description += ": NOT speaker-independent" if test_share else ""
        if test_share:
            parts[_some(units if by_group else rows, parts == 0, test_share, seed)] = 2
            by_group = by_group and len(np.unique(units[parts == 0])) > 1
    if not (parts == 1).any():
        parts[_some(units if by_group else rows, parts == 0, _VALIDATION_SHARE, seed)] = 1
    return Split(parts, groups if grouped else names, description)
