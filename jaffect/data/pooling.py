"""One vector for each recording, from any kind of frame features."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jaffect.data import cache, corpus, extraction, kinds
from jaffect.data.manifest import Row
from jaffect.errors import InputError

MIDDLE = "mfcc_middle"
_MIDDLE_FRAMES = 58


def middle(mfcc: np.ndarray) -> np.ndarray:
    """The 58 frames round the midpoint, without the energy term (thesis section 5.3.5).

    A shorter clip repeats its end frames.
    """
    frames = np.arange(_MIDDLE_FRAMES) + (len(mfcc) - _MIDDLE_FRAMES) // 2
    return mfcc[np.clip(frames, 0, len(mfcc) - 1), 1:].ravel()


def is_kind(name: str) -> bool:
    return name in (*kinds.KINDS, MIDDLE) or name.startswith("whisper")


def _front_end(name: str) -> tuple[str, kinds.Kind, Callable[[np.ndarray], np.ndarray]]:
    """The features' full name, their kind, and what pools a recording's frames."""
    if name == MIDDLE:
        return name, kinds.get("mfcc"), middle
    if name.partition(":")[0] == "whisper":
        from jaffect.data import whisper  # Other kinds need no download.

        kind = whisper.means(name.partition(":")[2] or whisper.DEFAULT)
        full = f"whisper:{kind.name.partition(':')[2]}"
        return full, kind, lambda means: np.average(means[:, :-1], 0, means[:, -1])
    kind = kinds.get(name)
    return kind.name, kind, lambda frames: np.append(frames.mean(axis=0), frames.std(axis=0))


def frames(rows: Sequence[Row], kind: kinds.Kind, strict: bool) -> Any:
    """Yields each row's frames, or the reason why it has none.

    If `strict`, as for training, features are cached, and bad or leaking rows are refused.
    """
    if strict:
        digests = cache.digests(rows)
        clips = corpus.load(rows, digests, kind, corpus.conflicts(rows, digests))
        for _, own in itertools.groupby(range(len(clips)), clips.rows.__getitem__):
            yield np.concatenate([clips[i] for i in own])
        return
    groups = extraction.groups(rows, kind, extraction.for_models())
    for pieces in extraction.by_row(itertools.chain.from_iterable(groups)):
        found = [piece.data for piece in pieces if piece.data is not None]
        yield np.concatenate(found) if found else extraction.status(pieces)


def vectors(
    rows: Sequence[Row], origin: Mapping[str, Any], strict: bool
) -> tuple[np.ndarray, dict[str, Any], dict[int, str]]:
    """`[rows, size]`; the `origin` in full, to save with a model; and the problems by row.

    `whisper` gives every layer's mean, `mfcc_middle` is `middle`, and any other kind gives each
    column's mean and standard deviation.
    """
    name, kind, pool = _front_end(origin["features"])
    # A version in text is a digest of the front end's own pretrained weights.
    if isinstance(known := origin.get("version"), str) and known != kind.version:
        raise InputError(f"the model was trained on other weights than {name} now has")
    size = len(pool(np.ones((1, len(kind.columns)))))
    found, problems = np.zeros((len(rows), size), np.float32), {}
    for i, own in enumerate(frames(rows, kind, strict)):
        if isinstance(own, str):
            problems[i] = own
        else:
            found[i] = pool(own.astype(np.float64))
    return found, {"features": name, "version": kind.version}, problems
