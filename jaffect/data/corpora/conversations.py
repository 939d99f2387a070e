"""Transcribed conversations: Fisher and DAIC-WOZ."""

import re
from collections.abc import Iterator

from jaffect.data import tables
from jaffect.data.corpora import Tree, corpus

_FISHER = r"^(?!.*/bbn_orig/).*/fe_03_(\d{5})\.txt$"
_FISHER_TURN = re.compile(r"\s*([\d.]+)\s+[\d.]+\s+([AB])\d?:(.*)")
_DAIC = r"/(\d{3})_TRANSCRIPT\.csv$"
_DAIC_COUNTS = {"conversation": 189}
_OUT_OF_STEP = ("318", "321", "341", "362")
_DEPRESSED_FROM = 10


def _callers(tree: Tree) -> dict[tuple[int, str], str]:
    """Each side of each call's speaker. People shared PINs, so the audited sex is part of it."""
    found: dict[tuple[int, str], str] = {}
    for file, _ in tree.find(r"/fe_03_p\d_calldata\.tbl$"):
        table = tables.read(tree.folder / file, {"call_id": ()})
        calls = table.numbers(["call_id"], dtype=float)[:, 0].astype(int)
        for side in "ab":
            people = zip(calls, table.text(f"{side}pin"), table.text(f"{side}sx.dl"), strict=True)
            found |= {(call, side.upper()): pin + sex[:1] for call, pin, sex in people if pin}
    return found


@corpus("Fisher", _FISHER, counts={"conversation": 11_699})
def fisher(tree: Tree) -> Iterator[dict]:
    """The transcripts. Doubtful words stay, without their double brackets."""
    callers, unlisted = _callers(tree), set()
    for call, file in sorted(tree.index(_FISHER).items()):
        for turn in tree.parse(file, _FISHER_TURN, only=r"\s*\d", form="start end A: words"):
            if not (speaker := callers.get((int(call), turn[2]))):
                speaker = f"{call}-{turn[2]}"
                unlisted.add(call)
            text = " ".join(turn[3].replace("((", " ").replace("))", " ").split())
            yield {"text": text, "speaker": speaker, "conversation": call}
    if unlisted:
        tree.note(
            f"{len(unlisted):,} calls are not in calldata.tbl; each side counts as a speaker."
        )


def _participants(tree: Tree) -> dict[str, dict[str, str]]:
    """The split of AVEC 2017. The label is from the score, as one given label contradicts it."""
    columns = {"participant_id": (), "score": ("phq8_score", "phq_score")}
    found: dict[str, dict[str, str]] = {}
    for file, name in tree.find(r"(train|dev|test)_split[^/]*\.csv$"):
        table = tables.read(tree.folder / file, columns)
        for person in table.text("participant_id"):
            found.setdefault(person, {})["split"] = name[1]
        if "score" in table:
            scores = table.numbers(["score"])[:, 0]
            for person, score in zip(table.text("participant_id"), scores, strict=True):
                found[person]["label"] = "phq8 high" if score >= _DEPRESSED_FROM else "phq8 low"
    return found


@corpus("DAIC-WOZ", _DAIC, counts=_DAIC_COUNTS)
def daic(tree: Tree) -> Iterator[dict]:
    """What the participants say. The interviewer has the same few lines in every session."""
    people, sounds = _participants(tree), tree.index(r"/(\d{3})_AUDIO\.wav$")
    columns = {"value": (), "speaker": (), "start": ("start_time",), "end": ("stop_time",)}
    for person, file in sorted(tree.index(_DAIC).items()):
        table = tables.read(
            tree.folder / file, columns, list(columns), separator="\t", quoted=False
        )
        sound = sounds.get(person, file.replace("TRANSCRIPT.csv", "AUDIO.wav"))
        for text, who, start, end in zip(*map(table.text, columns), strict=True):
            if who.lower() == "participant" and "scrubbed_entry" not in text:
                words = re.sub(r"<[^<>]*>|\bxxx\b", " ", text).split()
                row = {"text": " ".join(words), "speaker": person, "conversation": person}
                yield row | {"file": sound, "start": start, "end": end} | people.get(person, {})
    tree.note("The interviewer's lines and the scrubbed ones are not used.")


@corpus("DAIC-WOZ", _DAIC, key="file", counts={"conversation": 185})
def daic_sound(tree: Tree) -> Iterator[dict]:
    yield from (row for row in daic(tree) if row["speaker"] not in _OUT_OF_STEP)
    present = [person for person in tree.index(_DAIC) if person in _OUT_OF_STEP]
    tree.left_out(sorted(present), "sessions whose transcript is out of step with the sound")
