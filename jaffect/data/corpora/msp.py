"""MSP-Podcast and MSP-IMPROV."""

import re

import numpy as np
import pandas as pd

from jaffect.data import tables
from jaffect.data.corpora import Tree, corpus, ratings

_LABELS = {"A": "anger", "S": "sadness", "H": "happiness", "N": "neutral"}
_MORE_LABELS = {"U": "surprise", "F": "fear", "D": "disgust", "C": "contempt"}

_CONSENSUS = r"/labels_con[sc]ensus\.csv$"
_COLUMNS = {
    "file": ("filename",),
    "label": ("emoclass",),
    "arousal": ("emoact",),
    "valence": ("emoval",),
    "dominance": ("emodom",),
    "speaker": ("spkrid",),
    "split": ("split_set",),
}
_RELEASE_1_12 = {"split=train": 112_712, "split=validation": 31_961, "split=test": 44_395}
_SUBSETS = ("test2", "four")


@corpus("MSP-Podcast", _CONSENSUS, counts=_RELEASE_1_12, facts={"scale": (1, 7)}, subsets=_SUBSETS)
def podcast(tree: Tree) -> pd.DataFrame:
    """The corpus's own split, with Test1 as the test set."""
    table = tables.read(tree.one(_CONSENSUS, "its labels"), _COLUMNS, need=list(_COLUMNS))
    parts = np.array([part.lower() for part in table.splits()], object)
    parts[parts == ("test2" if tree.subset == "test2" else "test1")] = "test"
    used = np.isin(parts, ["train", "validation", "test"])
    tree.left_out(list(table.text("file")[~used]), "rows of the other test sets")
    table, parts = table.take(used), parts[used]
    names, speakers = table.text("file"), table.text("speaker")
    unknown = np.flatnonzero([speaker.lower() in ("", "unknown") for speaker in speakers])
    speakers[unknown] = [f"unknown/{parts[i]}/{'_'.join(names[i].split('_')[:2])}" for i in unknown]
    if len(unknown):
        tree.note(f"{len(unknown):,} rows name no speaker, and are grouped by their podcast.")
    sounds = tree.index(r"/(MSP-PODCAST_[\d_]+\.wav)$")
    labels = _LABELS | ({} if tree.subset == "four" else _MORE_LABELS)
    frame = pd.DataFrame(
        table.numbers(ratings.ATTRIBUTES, gaps=True, dtype=float), columns=ratings.ATTRIBUTES
    )
    return frame.assign(
        file=[sounds.get(name.lower(), f"Audios/{name}") for name in names],
        speaker=speakers,
        label=[labels.get(letter, "") for letter in table.text("label")],
        split=parts,
    )


@corpus("MSP-Podcast", _CONSENSUS, key="word", subsets=_SUBSETS)
def podcast_words(tree: Tree) -> pd.DataFrame:
    frame, grids = podcast(tree), tree.index(r"/(MSP-PODCAST_[\d_]+)\.TextGrid$")
    stems = [file.rpartition("/")[2].rpartition(".")[0].lower() for file in frame["file"]]
    frame = frame.drop(columns=ratings.ATTRIBUTES).assign(alignment=list(map(grids.get, stems)))
    tree.left_out(list(frame["file"][frame["alignment"].isna()]), "rows that have no TextGrid")
    return frame.dropna(subset="alignment")


_IMPROV = r"/MSP-IMPROV-(S\d\d[AHNS]-[FM]\d\d-[PRST]-[FM]{2}\d\d)\.(?:wav|flac)$"
_TURN = re.compile(
    r"UTD-IMPROV-(S\d\d\w-([FM]0(\d))-(\w)-\w+)\.avi;\s*(\w);\s*A:([\d.]+|NaN)\s*;"
    r"\s*V:([\d.]+|NaN)\s*;\s*D:([\d.]+|NaN)\s*;.*"
)


@corpus(
    "MSP-IMPROV",
    _IMPROV,
    counts={"rows": 8438, "labelled": 7798, "speaker": 12},
    facts={"scale": (1, 5)},
    subsets=("improvised",),
)
def improv(tree: Tree) -> pd.DataFrame:
    """The perceived emotion, not the intended one that the file's name has."""
    sounds, evaluation = tree.index(_IMPROV), tree.one(r"/Evalua?tion\.txt$", "Evalution.txt")
    turns = tree.parse(evaluation, _TURN, only="UTD-", form="UTD-IMPROV-....avi; H; A:2; V:4; D:3;")
    rows = [
        {
            "file": sounds.get(turn[1].lower(), f"MSP-IMPROV-{turn[1]}.wav"),
            "speaker": turn[2],
            "session": turn[3],
            "label": _LABELS.get(turn[5], ""),
            "arousal": 6 - float(turn[6]),  # Its raters' 1 is excited, and 5 is calm.
            "valence": turn[7],
            "dominance": turn[8],
        }
        for turn in turns
        if not tree.subset or turn[4] == "S"
    ]
    rated = {turn[1].lower() for turn in turns}
    tree.left_out([file for name, file in sounds.items() if name not in rated], "unrated files")
    return ratings.clipped(tree, rows, (1, 5))
