"""Faces whose action units were coded with the Facial Action Coding System."""

import collections
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaffect.data import tables
from jaffect.data.corpora import Tree, corpus
from jaffect.errors import InputError

_DISFA = r"/(SN\d{3})_au(\d+)\.txt$"
_DISFA_FOLDS = ("01 02 09 10 16 26 27 30 32", "06 11 12 13 18 21 24 28 31")
_BP4D = r"/(?:AUCoding|AU_OCC)/([FM]\d{3})_(T\d)\.csv$"
_BP4D_UNITS = (1, 2, 4, 6, 7, 10, 12, 14, 15, 17, 23, 24)
_BP4D_FOLDS = (
    "F01 F02 F08 F09 F10 F16 F18 F23 M01 M04 M07 M08 M12 M14",
    "F03 F05 F11 F13 F20 F22 M02 M05 M10 M11 M13 M16 M17 M18",
)
_NOT_CODED = 9
_CK = r"/(S\d{3})_(\d{3})_(\d{8})_facs\.txt$"
_CK_EMOTIONS = (
    "neutral",
    "anger",
    "contempt",
    "disgust",
    "fear",
    "happiness",
    "sadness",
    "surprise",
)


def _fold(subject: str, first_two: tuple[str, str]) -> str:
    return next((str(i) for i, fold in enumerate(first_two, 1) if subject in fold.split()), "3")


def _intensities(tree: Tree, file: str) -> pd.Series:
    table = tables.read(tree.folder / file, {}, header=["frame", "intensity"])
    frames, values = table.numbers(table.columns).T
    table.refuse(pd.Index(frames).duplicated(), "its frame is listed twice")
    return pd.Series(values, frames.astype(int))


@corpus("DISFA", _DISFA, counts={"subject": 27}, facts={"present_from": 2}, subsets=("right",))
def disfa(tree: Tree) -> pd.DataFrame:
    """Every frame of the left camera's videos, or of the right's. Labels count frames from 1."""
    side = tree.subset or "left"
    videos = tree.index(rf"/{side}Video(SN\d{{3}})[^/]*\.(?:avi|mp4|mkv)$")
    subjects, parts = collections.defaultdict[str, dict](dict), []
    for file, name in tree.find(_DISFA):
        subjects[name[1].upper()][int(name[2])] = _intensities(tree, file)
    for subject, units in subjects.items():
        if not (video := videos.get(subject.lower())):
            raise InputError(f"{tree.folder} lacks {side.title()}Video{subject}_comp.avi")
        part = pd.DataFrame({f"au{unit}": units[unit] for unit in sorted(units)})
        fold = _fold(subject[3:], _DISFA_FOLDS)
        parts.append(part.assign(file=video, subject=subject, frame=part.index - 1, fold=fold))
    return pd.concat(parts)


@corpus(
    "BP4D",
    _BP4D,
    counts={"subject": 41, "sequence": 328},
    facts={"present_from": 1},
    subsets=("fera",),
)
def bp4d(tree: Tree) -> pd.DataFrame:
    """The coded excerpts. FERA 2015 trains on the odd subjects, and has no AU24."""
    images = {
        (name[1].upper(), name[2].upper(), int(name[3])): file
        for file, name in tree.find(r"/([FM]\d{3})/(T\d)/(\d+)\.(?:jpe?g|png)$")
    }
    units, parts = _BP4D_UNITS[:-1] if tree.subset else _BP4D_UNITS, []
    for file, name in tree.find(_BP4D):
        subject, task = name[1].upper(), name[2].upper()
        header = tree.lines(file)[0].replace('"', "").split(",")
        table = tables.read(tree.folder / file, {}, header=header)
        values = table.numbers(["0", *map(str, units)])[1:]
        frames, codes = values[:, 0].astype(int), values[:, 1:]
        part = pd.DataFrame(np.where(codes == _NOT_CODED, np.nan, codes), columns=units)
        part = part.add_prefix("au").assign(
            file=[images.get((subject, task, frame)) for frame in frames],
            subject=subject,
            sequence=f"{subject}_{task}",
            coded=[f"{subject}/{task}/{frame}" for frame in frames],
        )
        if tree.subset:
            parts.append(part.assign(split="train" if int(subject[1:]) % 2 else "test"))
        else:
            parts.append(part.assign(fold=_fold(subject[0] + subject[2:], _BP4D_FOLDS)))
    frame = pd.concat(parts)
    tree.left_out(list(frame["coded"][frame["file"].isna()]), "coded frames that have no image")
    return frame.dropna(subset="file").drop(columns="coded")


@corpus(
    "CK+", _CK, counts={"rows": 593, "labelled": 327, "subject": 123}, facts={"present_from": 1}
)
def cohn_kanade(tree: Tree) -> Iterator[dict]:
    """Each sequence's last frame. A listed unit is present, though its intensity may be 0."""
    number = r"(\d+(?:\.\d*)?(?:e[+-]?\d+)?)"
    unit, emotion = (
        re.compile(rf"\s*{number}\s+{number}\s*"),
        re.compile(r"\s*([0-7])(\.0*\S*)?\s*"),
    )
    images = tree.index(r"/(S\d{3}_\d{3}_\d{8})\.(?:png|jpe?g)$")
    emotions = tree.index(r"/(S\d{3}_\d{3})_\d{8}_emotion\.txt$")
    present = {
        name.groups(): {int(float(line[1])) for line in tree.parse(file, unit, form="AU intensity")}
        for file, name in tree.find(_CK)
    }
    units = sorted(set().union(*present.values()))
    for (subject, sequence, last), own in present.items():
        stem, file = f"{subject}_{sequence}_{last}", emotions.get(f"{subject}_{sequence}".lower())
        labels = tree.parse(file, emotion, form="0 to 7") if file else []
        yield {
            "file": images.get(stem.lower(), f"cohn-kanade-images/{subject}/{sequence}/{stem}.png"),
            "subject": subject.upper(),
            "sequence": f"{subject}_{sequence}",
            "label": _CK_EMOTIONS[int(labels[0][1])] if labels else "",
            **{f"au{number}": int(number in own) for number in units},
        }
