"""Corpora that are recognised by their file names."""

import re
from collections.abc import Callable

# Each reader maps a file's stem to (speaker, label), or to None if it is not that corpus's.
Reader = Callable[[str], tuple[str, str] | None]

_EMODB = {
    "w": "anger",
    "l": "boredom",
    "e": "disgust",
    "a": "fear",
    "f": "happiness",
    "t": "sadness",
    "n": "neutral",
}
_RAVDESS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")


def _emodb(stem: str) -> tuple[str, str] | None:
    """Speaker, text, the emotion's German initial, and the take: `03a01Fa`."""
    name = re.fullmatch(r"(\d\d)[ab]\d\d([wleaftn])[a-z]", stem.lower())
    return (name[1], _EMODB[name[2]]) if name else None


def _ravdess(stem: str) -> tuple[str, str] | None:
    """Modality, channel, emotion, intensity, statement, repetition and actor."""
    name = re.fullmatch(r"03-0[12]-0([1-8])-0[12]-0[12]-0[12]-(\d\d)", stem)
    return (name[2], _RAVDESS[int(name[1]) - 1]) if name else None


READERS: dict[str, Reader] = {"EmoDB": _emodb, "RAVDESS": _ravdess}
