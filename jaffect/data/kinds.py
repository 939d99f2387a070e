"""The kinds of frame features, by the names that `--kind` and `config.features` take."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from jaffect.dsp import framing, spectra
from jaffect.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class Kind:
    """A front end.

    Attributes:
      name: its key in `KINDS`.
      columns: the features' names.
      extract: maps 16 kHz clips to `[frames, columns]` arrays.
      hz: for a spectrum in decibels, its bins' centres, which lets training augment it.
      window: the samples that one frame covers.
      hop: the samples between frames.
      version: raise it when the numbers change, so that cached features are not used.
    """

    name: str
    columns: tuple[str, ...]
    extract: Callable[[Sequence[np.ndarray]], list[np.ndarray]]
    hz: np.ndarray | None = None
    window: int = framing.WINDOW
    hop: int = framing.HOP
    version: int | str = 1


def _spectrum(name: str, front_end: Callable, hz: np.ndarray) -> Kind:
    return Kind(name, tuple(f"{centre:.1f}Hz" for centre in hz), framing.over_clips(front_end), hz)


def _spectrogram(name: str, bins: int) -> Kind:
    front_end = functools.partial(spectra.log_spectrogram, bins=bins)
    return _spectrum(name, front_end, spectra.log_frequencies(bins))


def _glottal(name: str) -> Kind:
    from jaffect.glottal import adaptive

    kind = _spectrogram(name, 128)
    return dataclasses.replace(kind, extract=lambda x: kind.extract(adaptive.flows(x)))


def _voice(name: str) -> Kind:
    from jaffect.glottal import voice

    return Kind(name, voice.COLUMNS, voice.voice_features, window=framing.HOP)


KINDS: dict[str, Callable[[str], Kind]] = {
    "spectrogram": lambda name: _spectrogram(name, 128),
    "spectrogram513": lambda name: _spectrogram(name, 513),
    "logmel": lambda name: _spectrum(name, spectra.log_mel, spectra.mel_edges(40)[1:-1]),
    "mfcc": lambda name: Kind(
        name, tuple(f"MFCC_{i}" for i in range(13)), framing.over_clips(spectra.mfcc)
    ),
    "glottal": _glottal,
    "voice": _voice,
}


@functools.cache
def get(name: str) -> Kind:
    if name.startswith("whisper"):
        from jaffect.data import whisper  # Other kinds need neither Flax nor a download.

        return whisper.frames(name)
    if name not in KINDS:
        known = ", ".join([*KINDS, "whisper"])
        raise InputError(f"there are no features called {name!r}; choose from {known}")
    return KINDS[name](name)
