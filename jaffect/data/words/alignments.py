"""Files of word times: TextGrid, CTM, Whisper's JSON and the Montreal Forced Aligner's."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from jaffect.data import tables
from jaffect.errors import InputError

SUFFIXES = frozenset({".textgrid", ".ctm", ".json"})
_WORD_TIER = re.compile(r"(?:(.+?)\s*[-_:/ ]\s*)?(?:words?|ort(?:-mau)?)", re.I)


class Word(NamedTuple):
    """A token as its source has it. Unknown text is empty, and unknown times are NaN.

    Attributes:
      where: names it in messages.
      recording: its recording's name, in a file that covers several.
      channel: counted from 0; None is the mean of all.
      segment: the recogniser's stretch of speech that it lies in.
      row: its index in a table.
    """

    text: str
    start: float
    end: float
    where: str
    speaker: str = ""
    recording: str = ""
    channel: int | None = None
    segment: int = 0
    row: int = 0


def _textgrid(path: Path, text: str) -> Iterator[Word]:
    from praatio.utilities import errors, textgrid_io

    try:
        grid = textgrid_io.parseTextgridStr(text.replace("\r\n", "\n").rstrip() + "\n", True)
    except errors.PraatioException as error:
        raise ValueError(error) from error
    tiers = [tier for tier in grid["tiers"] if tier["class"] == "IntervalTier"]
    named = [tier for tier in tiers if _WORD_TIER.fullmatch(tier["name"].strip())]
    if not named and len(tiers) != 1:
        raise InputError(
            f"{path} has no interval tier named `words` or `SPEAKER - words`; "
            f"its tiers are {[tier['name'] for tier in grid['tiers']]}"
        )
    for tier in named or tiers:
        name, entries = _WORD_TIER.fullmatch(tier["name"].strip()), tier["entries"]
        # Praat's intervals fill their tier, and the parser takes half a file without complaint.
        if "ooTextFile" in text and not _has_all(text, tier["name"], len(entries)):
            raise ValueError(f"tier {tier['name']!r} is cut off")
        for number, (start, end, label) in enumerate(entries, 1):
            where = f"{path.name}, tier {tier['name']}, interval {number}"
            yield Word(label, float(start), float(end), where, (name and name[1]) or "")


def _has_all(text: str, tier: str, intervals: int) -> bool:
    """Whether the tier's header, in the long form or the short, promises no more intervals."""
    number = r"[^\d\"]*([\d.e+-]+)"
    header = re.search(rf'"IntervalTier"[^"]*"{re.escape(tier)}"{number * 3}', text)
    return not header or float(header[3]) <= intervals


def _ctm(path: Path, text: str) -> Iterator[Word]:
    for number, line in enumerate(text.splitlines(), 1):
        if not (fields := line.split()) or fields[0].startswith((";;", "#")):
            continue
        where = f"{path.name}, line {number}"
        try:
            recording, side, word = fields[0], fields[1].upper(), fields[4]
            start, duration = (float(field.replace(",", ".")) for field in fields[2:4])
        except (ValueError, IndexError):
            raise InputError(f"{where} is not `recording channel start duration word`") from None
        yield Word(word, start, start + duration, where, side, recording)


def _with_channels(words: list[Word]) -> list[Word]:
    """A CTM recording with several channels is a call, which has a speaker on each."""
    sides: dict[str, set[str]] = {}
    for word in words:
        sides.setdefault(word.recording, set()).add(word.speaker)
    return [
        word._replace(
            speaker=f"{word.recording}-{word.speaker}",
            channel=sorted(sides[word.recording]).index(word.speaker),
        )
        if len(sides[word.recording]) > 1
        else word._replace(speaker="", channel=1 if word.speaker in ("B", "2") else None)
        for word in words
    ]


def _whisper(path: Path, result: Any) -> Iterator[Word]:
    segments = result.get("segments") or []
    if not any("words" in segment for segment in segments):
        segments = [result]
    time = 0.0
    for number, segment in enumerate(segments):
        if "words" not in segment:
            raise InputError(f"{path} has no word times; run Whisper with --word_timestamps True")
        for i, word in enumerate(segment["words"], 1):
            # WhisperX cannot align numerals, and leaves their times out.
            start, time = float(word.get("start", time)), float(word.get("end", time))
            voice = word.get("speaker", segment.get("speaker"))
            yield Word(
                str(word["word"] if "word" in word else word["text"]),
                start,
                time,
                f"{path.name}, segment {number + 1}, word {i}",
                "" if voice is None else f"{path.stem}-{voice}",  # Each file has a SPEAKER_00.
                segment=number,
            )


def is_alignment(path: Path) -> bool:
    """By its name; and for JSON, which corpora also use for other things, by its keys."""
    if path.suffix.lower() == ".json" and path.is_file():
        return bool(re.search(r'"(segments|words|tiers)"\s*:', tables.read_text(path)))
    return path.suffix.lower() in SUFFIXES


def read(path: Path) -> list[Word]:
    """Every token in the file, pauses too."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    text = tables.read_text(path).lstrip("\ufeff")
    try:
        if path.suffix.lower() == ".ctm":
            words = _with_channels(list(_ctm(path, text)))
        elif path.suffix.lower() == ".json" and "tiers" not in (result := json.loads(text)):
            words = list(_whisper(path, result))
        else:
            words = list(_textgrid(path, text))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(
            f"{path} is damaged, or is not a TextGrid, a CTM or Whisper's JSON ({error!r})"
        ) from error
    for word in words:
        if not math.isfinite(word.start + word.end):
            raise InputError(f"{word.where}: its times are not finite")
    return words
