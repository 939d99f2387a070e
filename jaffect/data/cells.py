"""Numbers, times and gaps, as people and their programs write them in cells."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# How R, pandas, databases and spreadsheets write an empty cell. A speaker may be called NA.
EMPTY = frozenset({"", "na", "n/a", "#n/a", "nan", "nat", "null", "<na>", "-", "?"})
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$"
_REWRITES = (
    ("\u2212", "-"),
    ("^true$", "1"),
    ("^false$", "0"),
    (r"^([+-]?\d{1,3}),(\d{3})(\.\d+)$", r"\1\2\3"),
    (r"^([+-]?\d{1,3})[. '\x{a0}\x{202f}](\d{3})(,\d+)$", r"\1\2\3"),
    (",", "."),
)


def _mask(flags: pa.Array) -> np.ndarray:
    return flags.to_numpy(zero_copy_only=False)


def is_empty(texts: pa.Array) -> np.ndarray:
    return _mask(pc.is_in(pc.utf8_lower(texts), pa.array(sorted(EMPTY), texts.type)))


def numbers(texts: pa.Array) -> np.ndarray:
    """Each cell's value as float64: NaN if it is empty, and infinite if it is no finite number."""
    try:
        return pc.cast(pc.replace_substring(texts, ",", "."), pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        plain = pc.utf8_lower(pc.replace_substring(texts, ",", "."))
    good = _mask(pc.match_substring_regex(plain, _PLAIN))
    values = np.full(len(texts), np.inf)
    values[good] = pc.cast(plain.filter(good), pa.float64()).to_numpy()
    places, odd = np.flatnonzero(~good), pc.utf8_lower(texts.filter(~good))
    values[places[is_empty(odd)]] = np.nan
    for pattern, replacement in _REWRITES:
        odd = pc.replace_substring_regex(odd, pattern, replacement)
    good = _mask(pc.match_substring_regex(odd, _PLAIN))
    values[places[good]] = pc.cast(odd.filter(good), pa.float64()).to_numpy()
    return values


def ambiguous(texts: pa.Array) -> np.ndarray:
    """Cells such as `1,204`, where the rest of the column does not tell 1204 from 1.204."""
    commas = _mask(pc.match_substring(texts, ","))
    if not commas.any():
        return commas
    points = _mask(pc.match_substring(texts, "."))
    grouped = _mask(pc.match_substring_regex(texts, r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"))
    if (commas & ~points & ~grouped).any():  # Decimal commas, so a point may group thousands.
        return points & grouped
    return commas & grouped & (~commas & ~is_empty(texts)).any()


def seconds(cell: str) -> float | None:
    """Reads `1.5`, `1,5`, `1.5 s`, `01:02.5` and `0 days 00:01:02.5`."""
    if cell.casefold() in EMPTY:
        return None
    number = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d{1,2})?"
    clock = r"(?:(\d{1,9}) days?,? )?(?:(?:(\d{1,9}):)?(\d{1,9}):)?"
    parts = re.fullmatch(rf"{clock}\+?({number})\s*s?", cell, re.I) if len(cell) < 99 else None
    if not parts:
        raise ValueError(f"{cell!r} is not a time in seconds")
    days, hours, minutes = (int(part or 0) for part in parts.groups()[:3])
    return ((days * 24 + hours) * 60 + minutes) * 60 + float(parts[4].replace(",", "."))
