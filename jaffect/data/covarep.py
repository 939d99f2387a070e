"""The feature files that COVAREP writes, in place of features of our own."""

import functools
import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from jaffect.data.manifest import Row
from jaffect.errors import BadRecording

COLUMNS = (
    *("F0", "VUV", "NAQ", "QOQ", "H1H2", "PSP", "MDQ", "peakSlope", "Rd", "Rd_conf", "creak"),
    *(f"MCEP_{i}" for i in range(25)),
    *(f"HMPDM_{i}" for i in range(25)),
    *(f"HMPDD_{i}" for i in range(13)),
)
FRAMES_PER_SECOND = 100
_END_TOLERANCE_FRAMES = 10


def is_features(path: Path) -> bool:
    return path.name.lower().endswith((".mat", "_covarep.csv"))


def _beside(sound: Path) -> Path:
    """COVAREP names its file after the recording; DAIC-WOZ, after the participant."""
    stem = re.sub("_AUDIO$", "", sound.stem)
    for path in (sound.with_suffix(".mat"), sound.with_name(f"{stem}_COVAREP.csv")):
        if path.is_file():
            return path
    raise BadRecording(f"missing: there is no {sound.stem}.mat from COVAREP beside it")


def _named_columns(path: Path) -> pd.DataFrame:
    if path.suffix.lower() == ".mat":
        import scipy.io

        found = scipy.io.loadmat(path, variable_names=["features", "names"])
        names = [str(np.squeeze(name)).strip() for name in found["names"].ravel()]
        return pd.DataFrame(found["features"], columns=names)
    if "F0" in pd.read_csv(path, nrows=0).columns:
        return pd.read_csv(path)
    return pd.read_csv(path, header=None).set_axis(COLUMNS, axis=1)


@functools.lru_cache(maxsize=4)  # Many rows may be stretches of one long file.
def _read(path: Path, changed: int) -> np.ndarray:
    from scipy.io.matlab import MatReadError

    try:
        values = _named_columns(path)[list(COLUMNS)].to_numpy(np.float32)
    except NotImplementedError as error:
        raise BadRecording("unsupported format: save it with MATLAB's -v7, not -v7.3") from error
    except (MatReadError, zlib.error, OSError, LookupError, TypeError, ValueError) as error:
        raise BadRecording(f"corrupt: not COVAREP's 74 features ({str(error)[:80]})") from error
    return np.nan_to_num(values, posinf=0, neginf=0)  # COVAREP itself writes 0 for NaN.


def frames(row: Row) -> np.ndarray:
    """[frames, 74] of the row's stretch. Its file is COVAREP's, or a recording that has one."""
    if not isinstance(row.source, Path):
        raise BadRecording("unsupported format: these features come from COVAREP's files")
    path = row.source if is_features(row.source) else _beside(row.source)
    if not path.is_file():
        raise BadRecording("missing: the file does not exist")
    values = _read(path, path.stat().st_mtime_ns)
    first = round((row.start or 0) * FRAMES_PER_SECOND)
    last = len(values) if row.end is None else round(row.end * FRAMES_PER_SECOND)
    if first > len(values) or last > len(values) + _END_TOLERANCE_FRAMES:
        seconds = len(values) / FRAMES_PER_SECOND
        raise BadRecording(f"outside the recording: it lasts {seconds:.2f} s (times are seconds)")
    return values[first:last]
