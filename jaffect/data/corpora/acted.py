"""Corpora of acted emotion whose file names say all."""

from collections.abc import Iterator

from jaffect.data import audio, tables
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
_CREMA = rf"/((10\d\d)_[A-Z]{{3}}_(ANG|DIS|FEA|HAP|NEU|SAD)_(?:LO|MD|HI|XX?)){SOUND}"
_SAVEE = rf"/(DC|JE|JK|KL)[/_](a|d|f|h|n|sa|su)\d\d{SOUND}"
_LETTERS = {
    "a": "anger",
    "d": "disgust",
    "f": "fear",
    "h": "happiness",
    "n": "neutral",
    "s": "sadness",
}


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


@corpus("CREMA-D", _CREMA, counts={"rows": 7441, "speaker": 91}, subsets=("voted",))
def crema(tree: Tree) -> Iterator[dict]:
    """The acted emotion; or what most listeners heard in the voice, where they do not tie."""
    votes = {}
    if tree.subset:
        table = tables.read(
            tree.one(r"/summaryTable\.csv$", "processedResults/summaryTable.csv"),
            {"filename": (), "voicevote": ()},
            need=["filename", "voicevote"],
        )
        votes = dict(zip(table.text("filename"), table.text("voicevote"), strict=True))
        votes = {name.lower().replace("_xx", "_x"): vote.lower() for name, vote in votes.items()}
    # In order of name, AudioWAV comes after AudioMP3 and replaces it.
    clips = {name[1].lower(): (file, name) for file, name in tree.find(_CREMA)}
    if silent := clips.pop("1076_mti_sad_xx", None):
        tree.left_out([silent[0]], "silent file")
    for stem, (file, name) in clips.items():
        letter = votes.get(stem.replace("_xx", "_x"), "") if tree.subset else name[3][0].lower()
        yield {"file": file, "speaker": name[2], "label": _LETTERS.get(letter, "")}


@corpus("SAVEE", _SAVEE, counts={"rows": 480, "speaker": 4})
def savee(tree: Tree) -> Iterator[dict]:
    labels = _LETTERS | {"sa": "sadness", "su": "surprise"}
    for file, name in tree.find(_SAVEE):
        yield {"file": file, "speaker": name[1].upper(), "label": labels[name[2].lower()]}
