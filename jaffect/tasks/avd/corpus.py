"""Gathers the rated utterances of all sources: features, one rating scale, and folds."""

import dataclasses
import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaffect.data import cache, manifest, ratings, splits, vectors
from jaffect.data.manifest import Row
from jaffect.errors import InputError, refuse_rows

_log = logging.getLogger(__name__)

PROTOCOLS = (*splits.PROTOCOLS, "corpus")


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Checked rows.

    Attributes:
      rows: every one has a rating.
      digests: of each row's recording or features.
      features: [rows, columns].
      ratings: [rows, attributes], NaN for gaps.
      attributes: those that have ratings.
      scale: the ratings' lowest and highest values, if they were stated.
      preprocessing: how the features are made, as `model.json` records it.
      notes: what a reader of the results should know.
    """

    rows: list[Row]
    digests: list[str]
    features: np.ndarray
    ratings: np.ndarray
    attributes: list[str]
    scale: tuple[float, float] | None
    preprocessing: dict[str, Any]
    notes: list[str]

    @property
    def fingerprint(self) -> str:
        rows = cache.fingerprint(self.rows, self.digests) + f"{self.attributes} {self.scale}"
        return hashlib.sha256(rows.encode() + self.ratings.tobytes()).hexdigest()[:24]


def rows_of(found: Sequence[ratings.Source]) -> list[Row]:
    """Known corpora keep their speakers apart. Unknown speakers of one split count as one."""
    rows = []
    for source in found:
        prefix = f"{source.table.corpus}/" if source.table.corpus and len(found) > 1 else ""
        named = any(row.speaker for row in source.rows)
        for row in source.rows:
            speaker = row.speaker or (f"unknown ({row.split})" if named and row.split else "")
            rows.append(
                dataclasses.replace(
                    row,
                    speaker=speaker and prefix + speaker,
                    session=row.session and prefix + row.session,
                    source=row.source if "file" in source.table else Path(row.where),
                )
            )
    return manifest.unify_spelling(rows)


def features_of(
    found: Sequence[ratings.Source],
    rows: list[Row],
    preprocessing: dict[str, Any],
    problems: dict[int, str],
    notes: list[str],
    whose: str,
) -> tuple[np.ndarray, list[str]]:
    """`[rows, columns]`, and each row's digest."""
    name = preprocessing["features"]
    if name == ratings.COLUMNS:
        refuse_rows([f"{rows[i].where}: {problem}" for i, problem in problems.items()])
        return ratings.from_columns(found, preprocessing["columns"], whose, notes)
    for source in found:
        if "file" not in source.table:
            raise InputError(f"{source.table.name} has no `file` column to compute {name} from")
    _log.info("Reading %d recordings", len(rows))
    return ratings.from_sound(rows, ratings.front_end(name), preprocessing["levelled"], problems)


def _preprocessing(config: Any, first: ratings.Source, notes: list[str]) -> dict[str, Any]:
    name = ratings.choose_features(first) if config.features == "auto" else config.features
    own = [first.features.headers[column] for column in vectors.feature_columns(first.features)]
    if name == ratings.COLUMNS:
        if not own:
            raise InputError(f"{first.features.name} has no numeric feature columns")
        return {"features": name, "columns": own}
    if own and config.features == "auto":
        notes.append(f"Features come from the sound, and not from the columns {', '.join(own)}.")
    kind = ratings.front_end(name)
    return {
        "features": kind.name,
        "features_version": kind.version,
        "levelled": config.levelled,
        "columns": list(kind.columns),
    }


def _on_one_scale(found: Sequence[ratings.Source], notes: list[str]) -> np.ndarray:
    first, parts = found[0], []
    for source in found:
        parts.append(source.ratings)
        if source.scale == first.scale:
            continue
        if not (source.scale and first.scale):
            name = (first if source.scale else source).table.name
            raise InputError(f"state the scale of {name}, as in --config.scale=1,5")
        slope = np.ptp(first.scale) / np.ptp(source.scale)
        parts[-1] = first.scale[0] + (source.ratings - source.scale[0]) * slope
        notes.append(
            f"{source.table.name}'s ratings are mapped from {source.scale[0]:g}-"
            f"{source.scale[1]:g} to {first.scale[0]:g}-{first.scale[1]:g}."
        )
    return np.concatenate(parts)


def _split(config: Any, found: Sequence[ratings.Source], rows: list[Row]) -> splits.Splits:
    settings = config.split.to_dict() | {"seed": config.seed}
    if config.split.protocol != "corpus":
        return splits.make(rows, **settings)
    made = splits.make(rows, **settings | {"protocol": "given"})
    doubt = made.description.partition(",")[2] or made.description.partition(";")[2]
    description = f"across corpora, tested on {found[-1].table.name}" + f";{doubt}" * bool(doubt)
    return dataclasses.replace(made, description=description)


def _last_as_test(found: Sequence[ratings.Source], rows: list[Row]) -> list[Row]:
    if len(found) < 2:
        raise InputError("split.protocol=corpus tests on the last --data, so it needs two or more")
    first = len(rows) - len(found[-1].rows)
    known = ["validation" if row.split == "validation" else "train" for row in rows[:first]]
    parts = known + ["test"] * len(found[-1].rows)
    return [dataclasses.replace(row, split=part) for row, part in zip(rows, parts, strict=True)]


def _check_folds(data: Corpus, folds: Sequence[splits.Fold]) -> None:
    for number, fold in enumerate(folds, 1):
        for part in ("train", "validation"):
            for name, own in zip(data.attributes, data.ratings[getattr(fold, part)].T, strict=True):
                if len(np.unique(own[~np.isnan(own)])) < 2:
                    raise InputError(
                        f"fold {number} has fewer than two different {name} ratings in its {part} "
                        "rows; rate more rows, use fewer folds, or remove that column"
                    )
        digests = np.array(data.digests)
        if copies := np.isin(digests[fold.test], digests[fold.train]).sum():
            data.notes.append(
                f"Fold {number}: {copies} test rows have a copy among its train rows."
            )


def prepare(config: Any, paths: list[Path]) -> tuple[Corpus, splits.Splits]:
    notes, protocol = [config.note] if config.note else [], config.split.protocol
    found = ratings.read(paths, ratings.parse_scale(config.scale), notes)
    rows, values = rows_of(found), _on_one_scale(found, notes)
    if protocol == "corpus":
        rows, protocol = _last_as_test(found, rows), "given"
    preprocessing, problems = (
        _preprocessing(config, found[0], notes),
        splits.problems(rows, protocol),
    )
    whose = f"{found[0].features.name}'s"
    features, digests = features_of(found, rows, preprocessing, problems, notes, whose)
    rated = ~np.isnan(values).all(axis=0)
    attributes = np.array(vectors.ATTRIBUTES)[rated].tolist()
    data = Corpus(
        rows, digests, features, values[:, rated], attributes, found[0].scale, preprocessing, notes
    )
    made = _split(config, found, rows)
    _check_folds(data, made.folds)
    return data, made
