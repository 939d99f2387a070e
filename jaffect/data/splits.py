"""Folds in which no speaker is in two of train, validation and test."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jaffect.data.manifest import Row
from jaffect.errors import InputError

PROTOCOLS = ("auto", "speaker", "session", "kfold", "given", "rows")
_PARTS = ("train", "validation", "test")
_VALIDATION_SHARE = 0.1


@dataclasses.dataclass(frozen=True)
class Fold:
    """Masks over the rows. `train` includes the unlabelled rows that pre-training may use."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


@dataclasses.dataclass(frozen=True)
class Splits:
    """A protocol applied to a corpus.

    Attributes:
      description: the protocol, in words for a report.
      unit: what the groups are: `speaker`, `session` or `row`.
      groups: [rows], each row's group; intervals resample these.
      folds: every labelled row is tested at most once.
    """

    description: str
    unit: str
    groups: np.ndarray
    folds: list[Fold]

    def as_json(self) -> list[dict[str, list[str]]]:
        return [
            {part: np.unique(self.groups[getattr(fold, part)]).tolist() for part in _PARTS}
            for fold in self.folds
        ]


def _column(rows: Sequence[Row], name: str) -> np.ndarray:
    return np.array([getattr(row, name) for row in rows], dtype=str)


def grouping(rows: Sequence[Row]) -> tuple[str, np.ndarray]:
    """The best unit that the labelled rows have, and each row's group."""
    for unit in ("speaker", "session"):
        if any(getattr(row, unit) for row in rows if row.label):
            return unit, _column(rows, unit)
    return "row", np.array([f"{row.where}: {row.file}" for row in rows])


def overlap(
    unit: str, groups: np.ndarray, trained_on: Sequence[str], person: str = "speaker"
) -> list[str]:
    """A note, if a saved model is scored on groups with the names of its training groups."""
    if not (both := sorted(set(groups.tolist()) & set(trained_on))):
        return []
    return [
        f"The training data also had {unit} {', '.join(both[:20])}. "
        f"If those are the same people, this score is not {person}-independent."
    ]


def problems(rows: Sequence[Row], protocol: str) -> dict[int, str]:
    """Labelled rows that lack what the protocol needs, by index."""
    needed = set() if protocol == "rows" else {grouping(rows)[0]} - {"row"}
    given = protocol in ("auto", "given") and any(row.split for row in rows)
    needed |= {"split"} if given else {"session"} if protocol == "session" else set()
    needed = {name for name in needed if any(getattr(row, name) for row in rows)}
    found = {}
    for i, row in enumerate(rows):
        if empty := [name for name in sorted(needed) if row.label and not getattr(row, name)]:
            found[i] = f"it has a label but no {' or '.join(empty)}"
        elif given and row.split not in ("", *_PARTS):
            found[i] = f"its split is {row.split!r}, not train, validation or test"
    return found


def _shared(inner: np.ndarray, outer: np.ndarray) -> list[str]:
    """The values of `inner` that occur with more than one value of `outer`."""
    known = (inner != "") & (outer != "")
    pairs = set(zip(inner[known].tolist(), outer[known].tolist(), strict=True))
    names, counts = np.unique([name for name, _ in pairs], return_counts=True)
    return names[counts > 1].tolist()


def _validation_count(groups: int) -> int:
    return max(1, round(_VALIDATION_SHARE * groups))


def _rotate(
    keys: np.ndarray, labelled: np.ndarray, count: int | None, seed: int, unit: str
) -> list[Fold]:
    """Tests each of `count` sets of keys, or each key, and validates on the keys that follow it."""
    names = np.unique(keys[labelled])
    if len(names) < 3:
        raise InputError(
            f"the data has {len(names)} labelled {unit}(s), and needs one each to train, validate "
            "and test on; --config.split.protocol=rows scores without that independence"
        )
    if count and count < len(names):
        names = np.random.default_rng(seed).permutation(names)
    folds = []
    for places in np.array_split(np.arange(len(names)), min(count or len(names), len(names))):
        after = places[-1] + 1 + np.arange(_validation_count(len(names) - len(places)))
        if len(places) + len(after) >= len(names):
            raise InputError(f"{count} folds of {len(names)} {unit}s leave none to train on")
        test, validation = np.isin(keys, names[places]), np.isin(keys, names[after % len(names)])
        folds.append(Fold(~test & ~validation & (keys != ""), validation, test))
    return folds


def _halve_sessions(folds: list[Fold], speakers: np.ndarray, labelled: np.ndarray) -> list[Fold]:
    """The thesis's protocol: test on one speaker of a held-out session, validate on the other."""
    halved = []
    for fold in folds:
        present = np.unique(speakers[fold.test & labelled])
        if len(present) < 2:
            halved.append(fold)
            continue
        first, train = np.isin(speakers, present[::2]), fold.train | fold.validation
        halved += [Fold(train, fold.test & ~half, fold.test & half) for half in (first, ~first)]
    return halved


def _given(split: np.ndarray, groups: np.ndarray, labelled: np.ndarray, seed: int) -> Fold:
    train, validation, test = (split == part for part in _PARTS)
    if not (train & labelled).any() or not (test & labelled).any():
        raise InputError(
            "the `split` column needs labelled rows in both train and test; "
            "--config.split.protocol=kfold sets it aside"
        )
    if not (validation & labelled).any():
        names = np.random.default_rng(seed).permutation(np.unique(groups[train & labelled]))
        if len(names) < 2:
            raise InputError("the `split` column has no validation rows, and one group to train on")
        validation = train & np.isin(groups, names[: _validation_count(len(names))])
    unplaced = (split == "") & (groups != "") & ~np.isin(groups, groups[validation | test])
    return Fold((train & ~validation) | unplaced, validation, test)


def _choose(rows: Sequence[Row], labelled: np.ndarray, most: int) -> str:
    unit, groups = grouping(rows)
    split, sessions = _column(rows, "split"), _column(rows, "session")
    if (split != "").any():
        if shared := _shared(groups, split):
            raise InputError(
                f"the `split` column puts {unit} {', '.join(shared[:8])} in more than one part. "
                "Use --config.split.protocol=kfold for independent folds, or "
                "--config.split.protocol=given to keep that split"
            )
        return "given"
    if (
        (sessions[labelled] != "").all()
        and 3 <= len(set(sessions[labelled])) <= most
        and not _shared(groups, sessions)
    ):
        return "session"
    few = len(set(groups[labelled])) <= most
    return "speaker" if few and unit == "speaker" else "kfold"


def make(
    rows: Sequence[Row],
    protocol: str = "auto",
    folds: int = 5,
    most_groups_left_out: int = 12,
    seed: int = 0,
) -> Splits:
    """Splits `rows`; see docs/evaluation.md.

    An unlabelled row goes with its group. One that has no group could be a test speaker's, so no
    fold trains on it.
    """
    labelled, (unit, groups) = _column(rows, "label") != "", grouping(rows)
    protocol = _choose(rows, labelled, most_groups_left_out) if protocol == "auto" else protocol
    if protocol == "rows":
        unit, groups = "row", np.array([f"{row.source} {row.start or 0}" for row in rows])
        description = f"{folds}-fold by row: NOT speaker-independent"
        made = _rotate(groups, labelled, folds, seed, unit)
    elif protocol == "given":
        split = _column(rows, "split")
        description, made = "the data's own split", [_given(split, groups, labelled, seed)]
        if unit == "row":
            description += "; it names no speakers, so their independence is unchecked"
        elif _shared(groups, split):
            description += f", which shares {unit}s between its parts: NOT speaker-independent"
    elif unit == "row" or (protocol == "speaker" and unit != "speaker"):
        raise InputError(
            "the data has no `speaker` column, so a score could not be speaker-independent. Add "
            "one, or a `split` column, or ask for --config.split.protocol=rows"
        )
    elif protocol == "session":
        sessions = _column(rows, "session")
        if shared := _shared(groups, sessions):
            raise InputError(
                f"speaker {', '.join(shared[:8])} is in several sessions, so a held-out session "
                "would not be unseen; use --config.split.protocol=speaker"
            )
        known = dict(zip(groups[labelled], sessions[labelled], strict=True))
        if (sessions[labelled] == "").any():
            raise InputError("leaving out sessions needs a `session` column")
        unknown = np.where((sessions == "") & (groups != ""), "\tunlabelled", sessions)
        sessions = np.array([known.get(g, s) for g, s in zip(groups, unknown, strict=True)])
        description = "leave one session out"
        made = _halve_sessions(_rotate(sessions, labelled, None, seed, "session"), groups, labelled)
    else:
        made = _rotate(groups, labelled, folds if protocol == "kfold" else None, seed, unit)
        description = (
            f"{len(made)}-fold by {unit}" if protocol == "kfold" else "leave one speaker out"
        )
    kept = [Fold(f.train, f.validation & labelled, f.test & labelled) for f in made]
    return Splits(description, unit, groups, kept)
