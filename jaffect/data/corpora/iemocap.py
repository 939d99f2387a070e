"""IEMOCAP: acted dialogues, with categories, dimensions, transcripts and word times."""

import re
from collections.abc import Iterator

import pandas as pd

from jaffect.data.corpora import Tree, corpus, ratings

_DIALOG = r"(Ses0(\d)[FM]_(impro|script)\w+)"
_EVALUATION = rf"/EmoEvaluation/{_DIALOG}\.txt$"  # Subfolders hold single raters' files.
_TURN = re.compile(r"\[([\d.]+) - [\d.]+\]\s+(\w+_([FM])\d+)\s+(\w+)\s+\[(.*),(.*),(.*)\]\s*")
_LABELS = {"ang": "anger", "hap": "happiness", "neu": "neutral", "sad": "sadness"}
_SCALE = (1, 5)
_SUBSETS = ("improvised", "scripted", "unmerged")


def _transcripts(tree: Tree) -> dict[str, str]:
    files = [file for file, _ in tree.find(rf"/transcriptions/{_DIALOG}\.txt$")]
    lines = (line for file in files for line in tree.lines(file))
    said = (re.fullmatch(r"(\w+) \[.*?\]:(.*)", line) for line in lines)
    return {turn[1].lower(): turn[2] for turn in said if turn}


def _turns(tree: Tree) -> Iterator[dict]:
    sounds = tree.index(r"/(Ses0\d[FM]_\w+_[FM]\d+)\.(?:wav|flac)$")
    labels = _LABELS | ({} if tree.subset == "unmerged" else {"exc": "happiness"})
    unwanted = {"improvised": "script", "scripted": "impro"}.get(tree.subset)
    for file, name in tree.find(_EVALUATION):
        dialog, session, kind = name.groups()
        if kind.lower() == unwanted:
            continue
        turns = tree.parse(file, _TURN, only=r"\[", form="[start - end] turn emotion [V, A, D]")
        for turn in sorted(turns, key=lambda turn: float(turn[1])):
            usual = f"Session{session}/sentences/wav/{dialog}/{turn[2]}.wav"
            yield {
                "file": sounds.get(turn[2].lower(), usual),
                "utterance": turn[2],
                # Both actors speak in a dialogue, whichever letter its own name has.
                "speaker": f"Ses0{session}{turn[3]}",
                "session": session,
                "conversation": dialog,
                "label": labels.get(turn[4], ""),
                **dict(zip(("valence", "arousal", "dominance"), turn.groups()[4:], strict=True)),
            }


@corpus(
    "IEMOCAP",
    _EVALUATION,
    counts={"rows": 10_039, "labelled": 5531, "speaker": 10},
    facts={"scale": _SCALE},
    subsets=_SUBSETS,
)
def iemocap(tree: Tree) -> pd.DataFrame:
    """Every turn. Four classes are labelled, with excitement as happiness."""
    texts = _transcripts(tree)
    rows = [turn | {"text": texts.get(turn["utterance"].lower(), "")} for turn in _turns(tree)]
    return ratings.clipped(tree, rows, _SCALE)


@corpus("IEMOCAP", _EVALUATION, key="word", counts={"utterance": 10_037}, subsets=_SUBSETS)
def iemocap_words(tree: Tree) -> Iterator[dict]:
    """Frames are 10 ms from the start of the turn, and a word includes its last one."""
    alignments, unaligned = tree.index(r"/(\w+)\.wdseg$"), []
    word = re.compile(r"\s*(\d+)\s+(\d+)\s+\S+\s+(\S+?)(?:\(\d+\))?\s*")
    kept = ("file", "utterance", "speaker", "session", "conversation", "label")
    for turn in _turns(tree):
        file = alignments.get(turn["utterance"].lower())
        found = tree.parse(file, word, only=r"\s*\d", form="first last score word") if file else []
        if not (found := [one for one in found if not one[3].startswith(("<", "++"))]):
            unaligned.append(turn["utterance"])
        for one in found:
            times = {"start": int(one[1]) / 100, "end": (int(one[2]) + 1) / 100}
            yield {"word": one[3].lower(), **times} | {name: turn[name] for name in kept}
    tree.left_out(unaligned, "turns that have no aligned words")
