"""SEMAINE: people talk to four characters, and raters trace their emotion over time."""

import collections
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaffect.data.corpora import Tree, corpus, ratings

_WORDS = r"/(\d+)/wordLevel_alignedTranscript[^/]*_user(?:\.txt)?$"
_TRACE = r"/(\d+)/[AR]\d+[RS]\d+TUC(?:Ob|Po|Pr|Sp)2?D([VAP])\.txt$"
_DIMENSIONS = {"A": "arousal", "V": "valence", "P": "dominance"}
_NUMBER = r"(-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan)"
_SCALE = (-1, 1)


def _turns(tree: Tree) -> Iterator[tuple[dict, list[tuple[float, float, str]]]]:
    """Each of the user's turns, and its words with their times."""
    sounds = tree.index(r"/(\d+)/[^/]*User HeadMounted[^/]*\.wav$")
    descriptions, silent = tree.index(r"/(\d+)/session\.xml$"), []
    transcripts = tree.index(_WORDS)
    for session in sorted(descriptions | transcripts, key=int):
        xml = " ".join(tree.lines(descriptions[session])) if session in descriptions else ""
        about = dict(reversed(re.findall(r"\b(recording|character)=[\"']([^\"']*)", xml)))
        aside = about.get("character", "").lower() in ("beginning", "end", "forbidden")
        if aside or session not in transcripts:
            silent.append(session)
            continue
        row = {
            "file": sounds.get(session, f"Sessions/{session}/User HeadMounted.wav"),
            "speaker": f"recording {about['recording']}" if "recording" in about else session,
            "conversation": session,
        }
        text = "\n".join(tree.lines(transcripts[session]))
        for number, turn in enumerate(re.split(r"^---.*$", text, flags=re.M)):
            found = re.findall(r"^[ \t]*(\d+)[ \t]+(\d+)[ \t]+([^\s<]\S*)", turn, re.M)
            if words := [(int(a) / 1000, int(b) / 1000, word.lower()) for a, b, word in found]:
                yield row | {"utterance": f"{session}_{number}"}, words
    tree.left_out(silent, "sessions that are no conversation or have no word times")
    tree.note("Its files name no users, so a recording counts as a speaker.")


@corpus("SEMAINE", _WORDS, counts={"speaker": 24}, facts={"scale": _SCALE})
def semaine(tree: Tree) -> pd.DataFrame:
    """A turn's rating is the mean over the raters whose trace reaches it. Power is dominance."""
    traces, rows = collections.defaultdict(list), []
    point = re.compile(rf"\s*{_NUMBER}\s+{_NUMBER}\s*", re.I)
    for file, name in tree.find(_TRACE):
        lines = tree.parse(file, point, only=r"\s*[\d.]", form="seconds value")
        trace = np.array([line.groups() for line in lines], float).reshape(-1, 2)
        traces[name[1], name[2].upper()].append(trace[np.isfinite(trace[:, 1])].T)
    for row, words in _turns(tree):
        start, end = words[0][0], words[-1][1]
        row |= {"start": start, "end": end, "text": " ".join(word for *_, word in words)}
        for letter, attribute in _DIMENSIONS.items():
            own = traces[row["conversation"], letter]
            during = [values[(times >= start) & (times <= end)] for times, values in own]
            means = [values.mean() for values in during if len(values)]
            row[attribute] = np.mean(means) if means else np.nan
        rows.append(row)
    return ratings.clipped(tree, rows, _SCALE)


@corpus("SEMAINE", _WORDS, key="word", counts={"speaker": 24})
def semaine_words(tree: Tree) -> Iterator[dict]:
    for row, words in _turns(tree):
        yield from ({"word": word, "start": start, "end": end} | row for start, end, word in words)
