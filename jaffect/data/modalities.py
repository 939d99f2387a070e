"""What a user's paired data holds, and how its values become the inputs of the networks."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaffect.data.paired import Paired
from jaffect.errors import InputError
from jaffect.models.ima import LIKELIHOODS

MOST_COLUMNS = MOST_CLASSES = 100_000
_MOST_LISTED = 10


@dataclasses.dataclass(frozen=True)
class Collection:
    """Rows as they were read. Text that is unknown is empty.

    Attributes:
      values: for each modality, `[rows, ...]`.
      present: for each modality, `[rows]`.
      noise: for the modalities where it is known, which rows are noise.
      facts: `[rows]` text for each of `file`, `label`, `group` and `split`.
      where: names a row in messages.
      origins: for each modality from a table or from sound, how to get it from other data.
      problems: why rows cannot be used, by index.
      notes: for the report.
    """

    values: dict[str, np.ndarray]
    present: dict[str, np.ndarray]
    noise: dict[str, np.ndarray]
    facts: dict[str, np.ndarray]
    where: Callable[[int], str]
    origins: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    problems: dict[int, str] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(self.facts["file"])

    def refuse(self, problems: Mapping[int, str]) -> None:
        if problems:
            lines = [f"{self.where(i)}: {problems[i]}" for i in sorted(problems)[:_MOST_LISTED]]
            rest = [f"and {len(problems) - len(lines)} more"] * (len(problems) > len(lines))
            raise InputError(
                "\n  ".join([f"{len(problems)} row(s) cannot be used:", *lines, *rest])
            )


def fingerprint(*arrays: np.ndarray) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        hashed = pd.util.hash_array(array.astype(object)) if array.dtype.kind in "OU" else array
        digest.update(str(array.shape).encode())
        digest.update(np.ascontiguousarray(hashed).data)
    return digest.hexdigest()[:24]


def as_text(values: np.ndarray) -> np.ndarray:
    """`[rows]` of `str`, in which 3 and 3.0 are one name, and NaN is empty."""
    codes, distinct = pd.factorize(values)
    whole = [int(x) if isinstance(x, float) and x.is_integer() else x for x in distinct.tolist()]
    return np.array([*(str(x).strip() for x in whole), ""], object)[codes]


def _is_bytes(values: np.ndarray) -> bool:
    """Whether these are 8-bit intensities, and not counts."""
    if values.dtype.kind not in "iu" or values.min() < 0 or not 1 < values.max() <= 255:
        return False
    return values.ndim > 2 or (values.dtype == np.uint8 and values.max() == 255)


def _guess(values: np.ndarray) -> str:
    if values.dtype.kind in "OU" or (values.dtype.kind in "iu" and values[0].size == 1):
        return "categorical"
    if _is_bytes(values):
        return "bernoulli"
    # Features that merely lie between 0 and 1 could leave that range in other data.
    ends = np.count_nonzero(values == 0) + np.count_nonzero(values == 1)
    inside = not np.any(values < 0) and not np.any(values > 1)
    return "bernoulli" if inside and 2 * ends > values.size else "gaussian"


def schema(collection: Collection, chosen: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Each modality's likelihood, shape and classes, as JSON. `chosen` overrides the guesses."""
    for name, likelihood in chosen.items():
        if name not in collection.values or likelihood not in LIKELIHOODS:
            raise InputError(
                f"likelihoods has {name}={likelihood}; the modalities are "
                f"{', '.join(collection.values)}, and the likelihoods {', '.join(LIKELIHOODS)}"
            )
    found = {}
    for name, values in collection.values.items():
        present = collection.present[name]
        if not present.any():
            raise InputError(f"`{name}` is missing in every row")
        values = values if present.all() else values[present]
        if not 0 < values[0].size <= MOST_COLUMNS:
            raise InputError(f"`{name}` has {values[0].size} values a row, not 1 to {MOST_COLUMNS}")
        origin = collection.origins.get(name, {})
        likelihood = chosen.get(name) or ("gaussian" if "features" in origin else _guess(values))
        own = {"likelihood": likelihood, "shape": list(values.shape[1:])} | origin
        if likelihood == "categorical":
            if values[0].size != 1:
                raise InputError(f"`{name}` is {values.shape}; classes need one value a row")
            own["classes"] = sorted(set(as_text(values.ravel())) - {""})
            if len(own["classes"]) > min(MOST_CLASSES, max(2, len(values) // 2)):
                raise InputError(
                    f"`{name}` has {len(own['classes'])} classes in {len(values)} rows. If it "
                    "names the rows, call it `file`, or leave it out with --config.modalities; if "
                    f"it is a quantity, give --config.likelihoods={name}=gaussian"
                )
        found[name] = own | {"bytes": likelihood == "bernoulli" and _is_bytes(values)}
    return found


def _encoded(name: str, own: Mapping[str, Any], values: np.ndarray) -> tuple[np.ndarray, dict]:
    """A modality's items, and a mask of rows for each thing that can be wrong."""
    if values[0].size != np.prod(own["shape"]) or (
        min(values.ndim - 1, len(own["shape"])) > 1
        and values[0].squeeze().shape != tuple(n for n in own["shape"] if n != 1)
    ):
        raise InputError(f"a row of `{name}` is {values.shape[1:]}, not {tuple(own['shape'])}")
    flat, likelihood = values.reshape(len(values), -1), own["likelihood"]
    if likelihood == "categorical":
        text = as_text(flat[:, 0])
        items = pd.Index(own["classes"]).get_indexer(text).astype(np.int32)
        fraction = flat[:, 0] % 1 > 0 if flat.dtype.kind == "f" else np.zeros(len(flat), bool)
        faults = {"is a class that training never saw": items < 0, "is no whole number": fraction}
        return items.clip(0), faults | {"is empty or NaN": text == ""}
    if flat.dtype.kind not in "biuf":
        raise InputError(f"`{name}` holds {flat.dtype}, but a {likelihood} modality needs numbers")
    top = 255 if own["bytes"] and flat.dtype.kind in "iu" else 1
    low, high = flat.min(axis=1).astype(np.float64), flat.max(axis=1).astype(np.float64)
    faults = {"has a value that is infinite, or beyond 1e30": np.maximum(-low, high) > 1e30}
    if likelihood == "bernoulli":
        why = f"has a value outside 0 to {top}, the range of its Bernoulli likelihood"
        faults[why] = (low < 0) | (high > top)
        with np.errstate(over="ignore"):
            flat = flat.astype(np.uint8 if top == 255 else np.float32, copy=False)
    why = f"has a NaN (fill it, or mark rows that lack the modality in `present_{name}`)"
    return flat, faults | {why: np.isnan(low)}


def encode(described: Mapping[str, Any], collection: Collection) -> tuple[Paired, dict[int, str]]:
    """The rows as a `schema` describes them, and their problems. A bad row has no modality."""
    items, index = {}, np.full((len(collection), len(described)), -1)
    problems = dict(collection.problems)
    for j, (name, own) in enumerate(described.items()):
        rows = np.flatnonzero(collection.present.get(name, []))
        width = () if own["likelihood"] == "categorical" else (int(np.prod(own["shape"])),)
        items[name] = np.zeros((1, *width), np.float32 if width else np.int32)
        if len(rows):
            found, faults = _encoded(name, own, collection.values[name])
            for why, mask in faults.items():
                problems |= dict.fromkeys(rows[mask[rows]].tolist(), f"`{name}` {why}")
            rows = rows[~np.any(list(faults.values()), axis=0)[rows]]
            if len(rows):
                items[name] = found if len(rows) == len(found) else found[rows]
                index[rows, j] = np.arange(len(rows))
    for i in np.flatnonzero((index < 0).all(axis=1)).tolist():
        problems.setdefault(i, "every modality is missing")
    problems |= collection.problems
    index[list(problems)] = -1
    return Paired(items, index), problems
