"""The kinds of features, by the names that `--kind` and `config.features` take."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import numpy as np

from jaffect.data import covarep, smile
from jaffect.data.manifest import Row
from jaffect.dsp import framing, functionals, spectra
from jaffect.errors import InputError

_WHISPER_SAMPLES = 30 * framing.SAMPLE_RATE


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
      summary: a recording has one row, however long. `window` is then the least it may last.
      stored: reads a row's frames from another program's file, and no sound is opened.
    """

    name: str
    columns: tuple[str, ...]
    extract: Callable[[Sequence[np.ndarray]], list[np.ndarray]]
    hz: np.ndarray | None = None
    window: int = framing.WINDOW
    hop: int = framing.HOP
    version: int | str = 1
    summary: bool = False
    stored: Callable[[Row], np.ndarray] | None = None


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

    return Kind(name, voice.COLUMNS, voice.voice_features, window=framing.HOP, version=2)


def _summary(
    name: str, columns: tuple[str, ...], summarise: Callable[[Sequence[np.ndarray]], np.ndarray]
) -> Kind:
    def extract(clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        return list(summarise(clips)[:, None])

    least = framing.SAMPLE_RATE // 10
    return Kind(name, columns, extract, window=least, hop=least, summary=True)


def _whisper_pooled(model: str) -> Kind:
    from jaffect.data import whisper

    kind = whisper.means(model or whisper.DEFAULT)

    def summarise(clips: Sequence[np.ndarray]) -> np.ndarray:
        parts = [np.array_split(clip, -(-len(clip) // _WHISPER_SAMPLES)) for clip in clips]
        means = iter(kind.extract([part for own in parts for part in own]))
        return np.array([np.mean([next(means)[0, :-1] for _ in own], axis=0) for own in parts])

    name = f"whisper_pooled:{kind.name.partition(':')[2]}"
    return dataclasses.replace(_summary(name, kind.columns[:-1], summarise), version=kind.version)


KINDS: dict[str, Callable[[str], Kind]] = {
    "spectrogram": lambda name: _spectrogram(name, 128),
    "spectrogram513": lambda name: _spectrogram(name, 513),
    "logmel": lambda name: _spectrum(name, spectra.log_mel, spectra.mel_edges(40)[1:-1]),
    "mfcc": lambda name: Kind(
        name, tuple(f"MFCC_{i}" for i in range(13)), framing.over_clips(spectra.mfcc)
    ),
    "glottal": _glottal,
    "voice": _voice,
    "covarep": lambda name: Kind(
        name, covarep.COLUMNS, list, window=framing.HOP, stored=covarep.frames
    ),
    "functionals": lambda name: _summary(
        name, functionals.UTTERANCE.columns, functionals.UTTERANCE
    ),
    **dict.fromkeys(smile.SETS, lambda name: _summary(name, *smile.functionals(name))),
}


@functools.cache
def get(name: str) -> Kind:
    family, _, model = name.partition(":")
    if family == "whisper_pooled":
        return _whisper_pooled(model)
    if name.startswith("whisper"):
        from jaffect.data import whisper  # Other kinds need neither Flax nor a download.

        return whisper.frames(name)
    name = {known.casefold(): known for known in KINDS}.get(name.casefold(), name)
    if name not in KINDS:
        known = ", ".join([*KINDS, "whisper", "whisper_pooled"])
        raise InputError(f"there are no features called {name!r}; choose from {known}")
    return KINDS[name](name)
