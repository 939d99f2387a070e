"""openSMILE's sets of functionals, through the optional `opensmile` package, on all cores."""

from collections.abc import Callable, Sequence
from concurrent import futures

import numpy as np

from jaffect import processor
from jaffect.dsp import tiling
from jaffect.dsp.framing import SAMPLE_RATE
from jaffect.errors import InputError

SETS = {"IS11": "IS11", "IS13": "IS13", "ComParE": "ComParE_2016", "eGeMAPS": "eGeMAPSv02"}
_SHORTEST = SAMPLE_RATE // 10  # It gives NaN for less than 70 ms.


def functionals(name: str) -> tuple[tuple[str, ...], Callable[[Sequence[np.ndarray]], np.ndarray]]:
    """A set's column names, and a function from 16 kHz clips to `[clips, columns]`."""
    try:
        import opensmile
    except ImportError:
        raise InputError(
            f"the {name} features need openSMILE: pip install 'jaffect[opensmile]'. Its licence "
            "forbids commercial use; the built-in `functionals` need none"
        ) from None
    smile = opensmile.Smile(opensmile.FeatureSet[SETS[name]], opensmile.FeatureLevel.Functionals)

    def one(clip: np.ndarray) -> np.ndarray:
        # Its conversion to 16 bits wraps round at full scale.
        samples = np.clip(tiling.padded(clip, max(_SHORTEST, len(clip))), -1, 1 - 2**-15)
        return smile(samples, SAMPLE_RATE).reshape(-1)

    def extract(clips: Sequence[np.ndarray]) -> np.ndarray:
        with futures.ThreadPoolExecutor(processor.cores()) as pool:  # It releases the GIL.
            return np.array(list(pool.map(one, clips)), np.float32)

    return tuple(smile.feature_names), extract
