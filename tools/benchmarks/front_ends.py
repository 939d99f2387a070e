"""Front ends over a corpus of EmoDB's size: 535 clips of 1.2 to 4.4 s, already in memory."""

import functools
from concurrent import futures

import numpy as np

from benchmarks.harness import CORES, KEEP_MEMORY, Case, Side, Work

_LENGTHS = np.random.default_rng(0).integers(19_000, 70_000, 535)
_BANDS = {"spectrogram": 128, "spectrogram513": 513, "logmel": 40, "mfcc": 40}


def _corpus() -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(n, np.float32) for n in _LENGTHS]


def _jaffect(kind: str) -> Work:
    from jaffect import engine
    from jaffect.data import kinds

    engine.configure()
    return functools.partial(kinds.get(kind).extract, _corpus())


def _librosa(kind: str, threads: int) -> Work:
    """Its fastest form: the filter bank is built once, and there is no centring."""
    import librosa
    from librosa.filters import mel

    bank, clips = mel(sr=16_000, n_fft=512, n_mels=_BANDS[kind]), _corpus()  # Any bank costs so.

    def one(clip: np.ndarray) -> np.ndarray:
        spectrum = librosa.stft(clip, n_fft=512, win_length=320, hop_length=160, center=False)
        decibels = librosa.power_to_db(bank @ np.abs(spectrum) ** 2, top_db=None)
        return librosa.feature.mfcc(S=decibels, n_mfcc=13) if kind == "mfcc" else decibels

    each = futures.ThreadPoolExecutor(threads).map if threads > 1 else map
    return lambda: list(each(one, clips))


def _case(kind: str) -> Case:
    threaded = functools.partial(_librosa, kind, CORES)
    sides = {
        "jaffect": Side(functools.partial(_jaffect, kind)),
        "librosa": Side(functools.partial(_librosa, kind, 1)),
        "librosa, all cores, tuned allocator": Side(
            threaded, KEEP_MEMORY | {"OPENBLAS_NUM_THREADS": "1"}
        ),
    }
    # Two half-size products for the Fourier transform, and one for the bank.
    flops = 2 * 257 * (320 + _BANDS[kind]) * _LENGTHS.sum() / 160
    return Case(f"Front end: {kind}, 25 minutes of sound", sides, 1, flops, quick=kind == "logmel")


CASES = [_case(kind) for kind in _BANDS]
