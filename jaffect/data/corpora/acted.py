"""Corpora of acted emotion whose file names say all."""

from collections.abc import Iterator

from jaffect.data import audio
from jaffect.data.corpora import Tree, corpus

SOUND = rf"\.(?:{'|'.join(sorted(suffix[1:] for suffix in audio.SUFFIXES))})$"

_EMODB = rf"/(\d\d)[ab]\d\d([wleaftn])[a-z]{SOUND}"
_EMODB_LABELS = {
    "w": "anger",
    "l": "boredom",
    "e": "disgust",
    "a": "fear",
    "f": "happiness",
    "t": "sadness",
    "n": "neutral",
}
_RAVDESS = rf"/03-0[12]-0([1-8])-0[12]-0[12]-0[12]-(\d\d){SOUND}"
_RAVDESS_LABELS = ("neutral", "calm", "happy", "sad", "angry", "fearful", "disgust", "surprised")


def _strays(tree: Tree, pattern: str, name: str) -> Iterator[dict]:
    named = {file for file, _ in tree.find(pattern)}
    for file, _ in tree.find(SOUND):
        if file not in named:
            yield {"file": file, "problem": f"not named as {name}'s files are"}


@corpus("EmoDB", _EMODB, counts={"rows": 535, "speaker": 10})
def emodb(tree: Tree) -> Iterator[dict]:
    """Speaker, text, the emotion's German initial, and the take: `03a01Fa`."""
    for file, name in tree.find(_EMODB):
        yield {"file": file, "speaker": name[1], "label": _EMODB_LABELS[name[2].lower()]}
    yield from _strays(tree, _EMODB, "EmoDB")


@corpus("RAVDESS", _RAVDESS, counts={"rows": 1440, "speaker": 24})
def ravdess(tree: Tree) -> Iterator[dict]:
    """Modality, channel, emotion, intensity, statement, repetition and actor."""
    for file, name in tree.find(_RAVDESS):
        yield {"file": file, "speaker": name[2], "label": _RAVDESS_LABELS[int(name[1]) - 1]}
    yield from _strays(tree, _RAVDESS, "RAVDESS")
