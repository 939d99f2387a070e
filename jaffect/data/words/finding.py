"""Finds the words in what the user names, and pairs them with their recordings."""

import collections
import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaffect.data import manifest, sources, tables
from jaffect.data.manifest import Row
from jaffect.data.words import alignments, helsinki, utterances
from jaffect.data.words.alignments import Word
from jaffect.data.words.files import SOUND, Files
from jaffect.data.words.utterances import Utterance
from jaffect.errors import InputError, refuse_rows

SPELLINGS = {
    "word": ("token", "words"),
    **manifest.SPELLINGS,
    "file": (*manifest.SPELLINGS["file"], "recording"),
    "utterance": ("utterance_id", "utt", "utt_id", "sentence", "sentence_id", "turn", "turn_id"),
    "conversation": ("conversation_id", "dialog", "dialogue", "call"),
    "alignment": ("textgrid", "ctm", "json", "alignments"),
}
_NO_FEATURE = re.compile(
    r"unnamed.*|(.*_)?(id|index|number)|position|channel|conf(idence)?|probability|score"
)


@dataclasses.dataclass
class Found:
    """Utterances, with the names of their own `values` and what was passed over."""

    utterances: list[Utterance] = dataclasses.field(default_factory=list)
    columns: tuple[str, ...] = ()
    notes: list[str] = dataclasses.field(default_factory=list)


def _rows(table: tables.Table) -> list[Row]:
    conversations = table.text("conversation")
    return [
        dataclasses.replace(row, session=conversation or row.session)
        for row, conversation in zip(manifest.rows(table), conversations, strict=True)
    ]


def _own_columns(table: tables.Table) -> tuple[str, ...]:
    others = [c for c in table.columns if c not in SPELLINGS and not _NO_FEATURE.fullmatch(c)]
    return tuple(filter(table.is_numeric, others))


def _word_table(table: tables.Table, files: Files, with_values: bool, whole: bool) -> Found:
    if "file" not in table and "utterance" not in table and not whole:
        raise InputError(f"{table.name} needs a `file` or an `utterance` column beside `word`")
    spelt = np.array([utterances.spelling(token) for token in table.text("word")], object)
    if not any(spelt):
        raise InputError(f"{table.name} holds no words")
    table, spelt = table.take(spelt != ""), spelt[spelt != ""]
    starts, ends = table.seconds("start"), table.seconds("end")
    speakers = manifest.unify(table.text("speaker"))
    if "duration" in table and "end" not in table:
        ends = starts + table.seconds("duration")
    found = Found(columns=_own_columns(table), notes=list(table.notes))
    values = table.numbers(found.columns) if with_values and found.columns else None
    keys = [table.text("file"), table.text("utterance"), table.splits()]
    keys += [manifest.unify(table.text(name)) for name in ("conversation", "label")]
    marked = "utterance" in table
    if marked:
        table.refuse(keys[1] == "", "its `utterance` is empty")
    groups = collections.defaultdict(list)
    for i, key in enumerate(zip(*keys, speakers if marked else keys[0], strict=True)):
        groups[key].append(Word(spelt[i], starts[i], ends[i], table.where(i), speakers[i], row=i))
    firsts = table.take(np.array([words[0].row for words in groups.values()]))
    for row, (key, words) in zip(_rows(firsts), groups.items(), strict=True):
        name, source = key[0] or key[1], row.source
        if "start" in table and not (isinstance(source, Path) and source.is_file()):
            near = source.parent if key[0] and isinstance(source, Path) else table.folder
            source = files.find(name, SOUND, near) or table.folder / name
        row = dataclasses.replace(row, file=name, source=source, problem="")
        for part in utterances.of_recording(row, words, marked or whole):
            own = None if values is None else values[[word.row for word in part.words]]
            found.utterances.append(dataclasses.replace(part, values=own))
    return found


def _by_recording(path: Path) -> dict[str, list[Word]]:
    found = collections.defaultdict(list)
    for word in utterances.spoken(alignments.read(path)):
        found[word.recording or path.stem].append(word)
    return found


def _manifest(table: tables.Table, files: Files) -> Found:
    found, problems, read = Found(notes=list(table.notes)), [], functools.cache(_by_recording)
    named = zip(table.text("alignment"), table.files("alignment"), table.files(), strict=True)
    for row, (cell, given, sound) in zip(_rows(table), named, strict=True):
        path = given if cell else files.find(sound.stem, alignments.SUFFIXES, sound.parent)
        if row.problem or path is None:
            lacking = "no word times: put a .TextGrid, .ctm or .json of its name beside it"
            problems.append(f"{row.where}: {row.file}: {row.problem or lacking}")
            continue
        recordings = read(path)
        only = next(iter(recordings)) if len(recordings) == 1 else sound.stem
        words = recordings.get(only) or recordings.get(sound.name, [])
        words = [word for word in words if word.speaker == row.speaker] or words
        if stretch := row.start is not None or row.end is not None:
            first, last = row.start or 0, row.end or np.inf
            words = [word for word in words if first <= (word.start + word.end) / 2 < last]
        if words:
            found.utterances += utterances.of_recording(row, words, stretch)
        else:
            problems.append(f"{row.where}: {row.file}: {path.name} has no words for it")
    refuse_rows(problems)
    return found


def _aligned(paths: Sequence[Path], files: Files, folders: Sequence[Path], whole: bool) -> Found:
    """Alignment files, with their recordings. A subfolder names a speaker, as aligners have it."""
    found, seen = Found(), dict[Path, Path]()
    for path in paths:
        if not (recordings := _by_recording(path)):
            found.notes.append(f"{path.name} holds no words.")
        for name, words in recordings.items():
            sound = files.find(name, SOUND, path.parent)
            if len(recordings) == 1:
                sound = sound or files.find(path.stem, SOUND, path.parent)
            sound = sound or path.with_name(Path(name).name + ".wav")
            if seen.setdefault(sound, path) != path:
                raise InputError(f"{seen[sound]} and {path} both align {sound.name}; keep one")
            within = [sound.relative_to(f) for f in folders if sound.is_relative_to(f)]
            relative = within[0] if within else Path(sound.name)
            speaker = "" if utterances.names_its_speaker(sound.name) else relative.parent.name
            row = Row(relative.as_posix(), sound, path.name, speaker)
            found.utterances += utterances.of_recording(row, words, whole)
    if len({u.row.speaker for u in found.utterances}) == 1:  # A folder such as `wav` names nobody.
        found.utterances = [
            dataclasses.replace(u, row=dataclasses.replace(u.row, speaker=u.words[0].speaker))
            if not utterances.names_its_speaker(u.row.file)
            else u
            for u in found.utterances
        ]
    return found


def word_table_in(folder: Path) -> Path | None:
    return next(filter(sources.is_table, sorted(folder.glob("[Ww]ords.*"))), None)


def _one(path: Path, folders: Sequence[Path], with_values: bool, whole: bool) -> Found:
    if corpus := helsinki.files(path):
        found = Found(columns=helsinki.COLUMNS)
        found.utterances = [u for file in corpus for u in helsinki.read(file, found.notes)]
        return found
    source = word_table_in(path) or path
    if sources.is_table(source) or sources.corpus_name(path):
        table = sources.table(source, SPELLINGS, need=())
        files = Files([table.folder, *folders])
        if "word" in table:
            return _word_table(table, files, with_values, whole)
        if "file" not in table:
            raise InputError(f"{table.name} has neither a `word` column nor a `file` column")
        return _manifest(table, files)
    if path.is_dir():
        aligned = list(filter(alignments.is_alignment, Files([path]).all))
        return _aligned(aligned, Files(folders), folders, whole)
    files = Files([path.parent, *folders])
    if path.suffix.lower() in SOUND:
        if not (beside := files.find(path.stem, alignments.SUFFIXES, path.parent)):
            raise InputError(
                f"{path} has no word times: put {path.stem}.TextGrid, .ctm or .json beside it"
            )
        path = beside
    return _aligned([path], files, folders, whole)


def find(paths: Sequence[Path], with_values: bool, whole: bool = False) -> Found:
    """Every source's utterances. One folder may hold the sound for another's word times.

    Args:
      paths: the sources.
      with_values: reads the tables' own numeric columns too.
      whole: does not divide a recording into turns.
    """
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
    folders = [path for path in paths if path.is_dir()]
    parts = [_one(path, folders, with_values, whole) for path in paths]
    found = Found(notes=[note for part in parts for note in part.notes])
    found.utterances = [u for part in parts for u in part.utterances]
    if not found.utterances:
        raise InputError(
            f"{', '.join(map(str, paths))}: no words were found. Give sound files with a "
            ".TextGrid, .ctm or .json each, or a table with the columns file, word, start and end"
        )
    columns = {part.columns for part in parts if part.utterances}
    found.columns = columns.pop() if len(columns) == 1 else ()
    used = {u.row.source for u in found.utterances}
    if left := [f for f in Files(folders).all if f.suffix.lower() in SOUND and f not in used]:
        found.notes.append(f"{len(left)} recordings have no words, such as {left[0].name}.")
    return found
