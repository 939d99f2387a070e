"""What the corpora with ratings of arousal, valence and dominance have in common."""

from collections.abc import Iterable

import pandas as pd

from jaffect.data import tables
from jaffect.data.corpora.tree import Tree

ATTRIBUTES = ["arousal", "valence", "dominance"]


def clipped(tree: Tree, rows: Iterable[dict], scale: tuple[float, float]) -> pd.DataFrame:
    """The rows with their ratings as numbers. The few that overshoot the scale are put on it."""
    if not len(frame := pd.DataFrame(list(rows))):
        return frame
    table = tables.from_frame(frame[ATTRIBUTES], {}, name=str(tree.folder))
    values = table.numbers(ATTRIBUTES, gaps=True, dtype=float)
    if outside := ((values < scale[0]) | (values > scale[1])).sum():
        tree.note(f"{outside:,} ratings outside {scale[0]} to {scale[1]} were moved to its ends.")
    frame[ATTRIBUTES] = values.clip(*scale)
    return frame
