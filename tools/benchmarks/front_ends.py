"""Front ends over a corpus of EmoDB's size: 535 clips of 1.2 to 4.4 s, already in memory.

Both sides take them 160 s at a time and then let the features go, as writing them to a file does.
"""

import functools
from collections.abc import Callable
from concurrent import futures

import numpy as np

from benchmarks.harness import CORES, KEEP_MEMORY, Case, Side, Work

_LENGTHS = np.random.default_rng(0).integers(19_000, 70_000, 535)
_GROUP = 56
_BANDS = {"spectrogram": 128, "spectrogram513": 513, "logmel": 40, "mfcc": 40}


def _corpus() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(n, np.float32) for n in _LENGTHS]


def _in_groups(extract: Callable[[list[np.ndarray]], object]) -> Work:
    clips = _corpus()

    def work() -> None:
        for first in range(0, len(clips), _GROUP):
            extract(clips[first : first + _GROUP])

    return work


def _fft_size(kind: str) -> int:
    return 1024 if _BANDS[kind] > 257 else 512


def _jaffect(kind: str) -> Work:
    from jaffect import engine
    from jaffect.data import kinds

    engine.configure()
    return _in_groups(kinds.get(kind).extract)


def _librosa(kind: str, threads: int) -> Work:
    """Its fastest form: the filter bank is built once and is sparse, and there is no centring."""
    import librosa
    from librosa.filters import mel
    from scipy import sparse

    size = _fft_size(kind)  # Any bank of as many triangles costs the same.
    bank = sparse.csr_array(mel(sr=16_000, n_fft=size, n_mels=_BANDS[kind]))

    def one(clip: np.ndarray) -> np.ndarray:
        spectrum = librosa.stft(clip, n_fft=size, win_length=320, hop_length=160, center=False)
        decibels = librosa.power_to_db(bank @ np.abs(spectrum) ** 2, top_db=None)
        return librosa.feature.mfcc(S=decibels, n_mfcc=13) if kind == "mfcc" else decibels

    each = futures.ThreadPoolExecutor(threads).map if threads > 1 else map
    return _in_groups(lambda clips: list(each(one, clips)))


def _case(kind: str) -> Case:
    threaded = functools.partial(_librosa, kind, CORES)
    sides = {
        "jaffect": Side(functools.partial(_jaffect, kind)),
        "librosa": Side(functools.partial(_librosa, kind, 1)),
        "librosa, all cores, tuned allocator": Side(
            threaded, KEEP_MEMORY | {"OPENBLAS_NUM_THREADS": "1"}
        ),
    }
    # Four products of a quarter of the window and half of the bins, for the Fourier transform.
    flops = 2 * 320 * _fft_size(kind) / 4 * _LENGTHS.sum() / 160
    return Case(f"Front end: {kind}, 25 minutes of sound", sides, 1, flops, quick=kind == "logmel")


CASES = [_case(kind) for kind in _BANDS]
