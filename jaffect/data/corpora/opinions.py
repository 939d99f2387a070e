"""Opinions from the web: CMU-MOSI's videos and GoEmotions' comments."""

import re
from collections.abc import Iterator

import numpy as np

from jaffect.data import tables
from jaffect.data.corpora import Tree, corpus
from jaffect.errors import InputError

_MOSI = r"/Segmented/([^/]+)\.annotprocessed$"
# The standard split's 52, 10 and 31 videos follow each other in the ASCII order of their ids.
_FIRST_VALIDATION, _FIRST_TEST = "WKA5OygbEKI", "c7UH_rxdZv4"
_GOEMOTIONS = r"/(?:emotions|labels)\.txt$"
_COMMENTS = r"/(train|dev|test)\.tsv(?:\.gz)?$"


def _sentiments(tree: Tree) -> dict[tuple[str, str], float]:
    for file, name in tree.find(r"/(OpinionLevelSentiment|label)\.csv$"):
        columns = {"video_id": (), "clip_id": (), "label": ()}
        header = [] if name[1].lower() == "label" else ["start", "end", *columns]
        table = tables.read(tree.folder / file, columns, list(columns), header)
        clips = zip(table.text("video_id"), table.text("clip_id"), strict=True)
        return dict(zip(clips, table.numbers(["label"], dtype=float)[:, 0], strict=True))
    return {}


@corpus("CMU-MOSI", _MOSI, counts={"rows": 2199, "conversation": 93}, facts={"scale": (-3, 3)})
def mosi(tree: Tree) -> Iterator[dict]:
    """Sentiment is given as `valence`, and its sign as the label. A video counts as a speaker."""
    sentiments, sounds = _sentiments(tree), tree.index(r"/Segmented/([^/]+)\.wav$")
    for file, name in tree.find(_MOSI):
        video = name[1]
        split = "test" if video >= _FIRST_TEST else "validation"
        for line in tree.parse(file, re.compile(r"\s*(\d+)_(?:DELIM_)?(.*)"), form="3_DELIM_WORDS"):
            clip, score = f"{video}_{line[1]}", sentiments.get((video, line[1]), np.nan)
            yield {
                "text": line[2].lower(),
                "file": sounds.get(clip.lower(), f"Audio/WAV_16000/Segmented/{clip}.wav"),
                "speaker": video,
                "conversation": video,
                "split": "train" if video < _FIRST_VALIDATION else split,
                "valence": score,
                "label": "positive" if score > 0 else "negative" if score < 0 else "",
            }


@corpus("GoEmotions", _GOEMOTIONS, _COMMENTS, counts={"rows": 54_263})
def goemotions(tree: Tree) -> Iterator[dict]:
    """`emotions` lists all of a comment's; `label` is set if there is only one."""
    names = tables.read_text(tree.one(_GOEMOTIONS, "emotions.txt")).split()
    files = tree.index(_COMMENTS)
    for split in (part for part in ("train", "dev", "test") if part in files):
        path = tree.folder / files[split]
        table = tables.read(path, {}, header=["text", "emotions", "id"], separator="\t")
        for i, (text, ids) in enumerate(zip(*map(table.text, ("text", "emotions")), strict=True)):
            try:
                own = [names[int(number)] for number in ids.split(",")]
            except (ValueError, IndexError):
                raise InputError(f"{table.where(i)}: {ids!r} are not emotions' numbers") from None
            label = own[0] if len(own) == 1 else ""
            yield {"text": text, "split": split, "label": label, "emotions": " ".join(own)}
