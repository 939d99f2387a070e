"""Utterances with ratings of arousal, valence and dominance, and a feature vector for each."""

import dataclasses
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaffect.data import cache, corpus, extraction, kinds, manifest, tables, vectors
from jaffect.data.manifest import Row
from jaffect.data.vectors import ATTRIBUTES
from jaffect.errors import InputError, refuse_rows

Scale = tuple[float, float]

COLUMNS = "columns"  # In place of a kind's name: the features are the table's own.
_FEWEST_COLUMNS = 10  # Fewer numeric columns than this, beside sound, describe the recording.
_STRAY_SPANS = 3


@dataclasses.dataclass(frozen=True)
class Source:
    """One table's rated rows, before any sound is read.

    Attributes:
      table: the rows that have a rating.
      rows: the same. All have a `label`, so that `splits` tests them.
      ratings: [rows, ATTRIBUTES], NaN for gaps.
      scale: the ratings' lowest and highest values, if the source or the user states them.
      features: where the rows' feature columns are, in step with `table`; that, unless joined.
    """

    table: tables.Table
    rows: list[Row]
    ratings: np.ndarray
    scale: Scale | None
    features: tables.Table


def parse_scale(text: str) -> Scale | None:
    """Reads `1,7` or `(-3, 3)`. `auto` is None."""
    if text == "auto":
        return None
    ends = re.fullmatch(r"[(\[]?\s*(-?\d*\.?\d+)\s*,\s*(-?\d*\.?\d+)\s*[)\]]?", text)
    if not ends or float(ends[1]) >= float(ends[2]):
        raise InputError(f"scale is `auto`, or the lowest and highest rating, as 1,7; not {text!r}")
    return float(ends[1]), float(ends[2])


def refuse_outside(
    source: Source, low: np.ndarray | float, high: np.ndarray | float, why: str
) -> None:
    """Names the ratings that are not between `low` and `high`, or `[ATTRIBUTES]` of each."""
    outside = np.argwhere((source.ratings < low - 1e-6) | (source.ratings > high + 1e-6))
    refuse_rows(
        [
            f"{source.rows[i].where}: {ATTRIBUTES[k]} is {source.ratings[i, k]:g}, {why}"
            for i, k in outside.tolist()
        ]
    )


def _check_scale(source: Source) -> None:
    if source.scale and not source.table.corpus:
        low, high = source.scale
        refuse_outside(source, low, high, f"outside the scale {low:g} to {high:g}")
    elif not source.scale:  # A code for "no rating", such as -999, would otherwise set the scale.
        filled = np.where(np.isnan(source.ratings).all(axis=0), 0, source.ratings)
        ends = np.nanquantile(filled, [0.1, 0.9], axis=0, method="nearest")
        reach = np.where(ends[1] > ends[0], _STRAY_SPANS * (ends[1] - ends[0]), np.inf)
        why = "far from the other ratings; empty the cell, or state the scale"
        refuse_outside(source, ends[0] - reach, ends[1] + reach, why)


def _source(
    table: tables.Table, features: tables.Table | None, scale: Scale | None, notes: list[str]
) -> Source:
    present = [name in table for name in ATTRIBUTES]
    ratings = np.full((len(table), len(ATTRIBUTES)), np.nan)
    ratings[:, present] = table.numbers(np.array(ATTRIBUTES)[present].tolist(), True, np.float64)
    if not (rated := ~np.isnan(ratings).all(axis=1)).any():
        raise InputError(f"{table.name} has no ratings: its cells are all empty")
    notes += table.notes
    if not rated.all():
        notes.append(f"{table.name}: {np.sum(~rated)} rows have no rating, and were not used.")
        table, ratings = table.take(rated), ratings[rated]
    if "scale_min" in table and "scale_max" in table:
        ends = table.numbers(["scale_min", "scale_max"], dtype=np.float64)
        table.refuse((ends != ends[0]).any(axis=1), "its scale is not that of the first row")
        scale = parse_scale(f"{ends[0, 0]:f},{ends[0, 1]:f}")
    rows = [
        dataclasses.replace(row, label="rated", file=row.file or row.where)
        for row in manifest.rows(table)
    ]
    scale = table.facts.get("scale", scale)
    own = table if features is None else vectors.joined(table, features)
    _check_scale(source := Source(table, rows, ratings, scale, own))
    return source


def read(paths: Sequence[Path], scale: Scale | None, notes: list[str]) -> list[Source]:
    """The sources that have ratings. One that has none holds the features of the one before it."""
    found = [vectors.read(path) for path in paths]
    rated = [any(name in table for name in ATTRIBUTES) for table in found]
    if not any(rated):
        has = ", ".join(list(found[0].headers.values())[:8])
        raise InputError(
            f"{found[0].name} has no column or array named arousal, valence or dominance (it has "
            f"{has}). Add them, or give a table of `file` and ratings as another --data"
        )
    if all(rated):
        return [_source(table, None, scale, notes) for table in found]
    ratings, features = (
        [t for t, r in zip(found, rated, strict=True) if r is k] for k in (True, False)
    )
    if len(features) not in (1, len(ratings)):
        raise InputError("give one table of features, or one for each table of ratings, in order")
    features *= len(ratings) // len(features)
    return [_source(*pair, scale, notes) for pair in zip(ratings, features, strict=True)]


def front_end(name: str) -> kinds.Kind:
    """A kind with one row for each recording. `whisper` is the mean of every layer."""
    kind = kinds.get(re.sub(r"^whisper(?=:|$)", "whisper_pooled", name))
    if not kind.summary:
        raise InputError(
            f"{name} has a row for each frame; choose from auto, columns, functionals, IS13, "
            "ComParE, eGeMAPS, IS11 and whisper"
        )
    return kind


def choose_features(source: Source) -> str:
    """The table's own columns; or `functionals`, if it lists sound and little else."""
    count = len(vectors.feature_columns(source.features))
    heard = any(isinstance(row.source, Path) and row.source.is_file() for row in source.rows)
    own = source.features is not source.table or count >= (_FEWEST_COLUMNS if heard else 1)
    return COLUMNS if own else "functionals"


def from_columns(
    found: Sequence[Source], columns: list[str], whose: str, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """`[rows, columns]`, and a digest of each row."""
    parts = []
    for source in found:
        refuse_rows([f"{r.where}: {r.problem}" for r in source.rows if r.problem[:3] == "bad"])
        table = source.features
        names = vectors.matching(table, columns, whose)
        used = {*names, *vectors.SPELLINGS}
        if others := [table.headers[name] for name in table.columns if name not in used]:
            notes.append(f"{table.name}: not used as features: {', '.join(others[:10])}.")
        parts.append(table.numbers(names))
    values = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)
    return values, [hashlib.sha256(row.tobytes()).hexdigest()[:16] for row in values]


def from_sound(
    rows: Sequence[Row], kind: kinds.Kind, levelled: bool, problems: dict[int, str]
) -> tuple[np.ndarray, list[str]]:
    """`[rows, kind.columns]`, and a digest of each recording."""
    digests = cache.digests(rows)
    problems = corpus.conflicts(rows, digests) | problems
    if not levelled:  # It names the cache's folder.
        kind = dataclasses.replace(kind, name=f"recorded_{kind.name}")
    clips = corpus.load(rows, digests, kind, problems, extraction.for_models(levelled=levelled))
    values = clips.frames[clips.starts]
    bad = np.argwhere(~np.isfinite(values)).tolist()
    refuse_rows(
        [f"{rows[i].where}: {rows[i].file}: {kind.columns[k]} is not finite" for i, k in bad]
    )
    return values, digests
