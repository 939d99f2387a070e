"""Reads the five affect categories from a dictionary in LIWC's `.dic` or `.dicx` format."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from jaffect.data import tables
from jaffect.data.lexicons.matching import Lexicon, Phrase, bits
from jaffect.data.text import tokens
from jaffect.errors import InputError
from jaffect.models.language import AFFECTS

# The names in LIWC 2001, 2007, 2015 and 22. The first of a row that the file has is used.
_NAMES = {
    "positive": ("posemo", "emo_pos", "positive", "tone_pos"),
    "negative": ("negemo", "emo_neg", "negative", "tone_neg"),
    "anger": ("anger", "emo_anger", "angry"),
    "sad": ("sad", "emo_sad", "sadness"),
    "anxiety": ("anx", "emo_anx", "anxiety", "anxious"),
}
_FIELD = re.compile(r"(?:\(([\d ]+)\)|<([^<>]+)>)(\d+)(?:/(\d+))?|(\d+)")
_PLACE = re.compile(r"\(([^()]+)\)|(\S+)")


class _Entry(NamedTuple):
    text: str  # A word, a stem or a phrase. Parentheses hold context: words, or a category's id.
    categories: Collection[str]


def _affect_bits(path: Path, names: Mapping[str, str]) -> dict[str, int]:
    """The bit of each affect category, by its id in the file."""
    ids = {re.split(r"[\s(]", name.strip().lower())[0]: key for key, name in names.items()}
    found = {a: next((ids[name] for name in _NAMES[a] if name in ids), "") for a in AFFECTS}
    if missing := [f"`{_NAMES[affect][0]}`" for affect, key in found.items() if not key]:
        raise InputError(
            f"{path} has no category named {' or '.join(missing)}; it needs posemo, negemo, anger, "
            "sad and anx, or LIWC-22's emo_pos, emo_neg, emo_anger, emo_sad and emo_anx"
        )
    return {key: bits(affect) for affect, key in found.items()}


def _line_entries(line: str, where: str) -> Iterator[_Entry]:
    """A line's entry, and one more for each conditional field, as LIWC 2007 has them."""
    if "\t" in line:
        text, _, rest = line.partition("\t")
    else:  # An editor has turned the tabs into spaces.
        text, rest = (*re.split(r" +(?=\d+(?: |$)|<|\([\d ]+\)\d)", line, maxsplit=1), "")[:2]
    if not text.strip() or _FIELD.sub("", rest).strip(" \t,") or not rest.strip():
        raise InputError(f"{where}: {line[:60]!r} is not an entry followed by category numbers")
    fields = _FIELD.findall(rest)
    plain = [field[4] for field in fields if field[4]]
    yield _Entry(text, plain + [field[3] for field in fields if field[3]])
    for i, (before, after, then, _, _) in enumerate(fields):
        if then:
            others = [field[3] for k, field in enumerate(fields) if field[3] and k != i]
            phrase = f"({before}) {text}" if before else f"{text} ({after})"
            yield _Entry(phrase, [*plain, *others, then])


def _dic(path: Path) -> tuple[dict[str, str], list[_Entry]]:
    names, entries, marks = {}, list[_Entry](), 0
    for number, line in enumerate(tables.read_text(path).splitlines(), 1):
        if (line := line.strip()) == "%" and marks < 2:
            marks += 1
        elif marks == 1 and (category := re.match(r"(\d+)\s+(\S.*)", line)):
            names[str(int(category[1]))] = category[2]
        elif marks == 2 and line:
            entries += _line_entries(line, f"{path}, line {number}")
    if marks < 2:
        raise InputError(f"{path} is not a LIWC .dic: its categories stand between two lines of %")
    return names, [_Entry(text, {str(int(key)) for key in keys}) for text, keys in entries]


def _dicx(path: Path) -> tuple[dict[str, str], list[_Entry]]:
    table = tables.read(path, {"dicterm": ("entry", "term", "word")})
    names = {column: table.headers[column] for column in table.columns if column != "dicterm"}
    marked = {
        column: [not re.fullmatch(r"[0.,]*", cell) for cell in table.labels(column)]
        for column in names
    }
    return names, [
        _Entry(text, {column for column in names if marked[column][i]})
        for i, text in enumerate(table.text("dicterm"))
    ]


def _spelt(word: str) -> list[str]:
    """An entry as the text's words are spelt; nothing for an emoticon, which no text keeps."""
    plain = "".join(tokens.split(word, "spaces"))
    stem = plain.rstrip("*").rstrip("'-")
    whole = stem and tokens.split(stem) == [stem]
    return [plain] if whole else []


def _phrase(text: str, categories: int, members: Mapping[str, list[str]]) -> Phrase | None:
    places, taken = list[list[str]](), []
    for context, word in _PLACE.findall(text):
        if word:
            taken.append(len(places))
        if re.fullmatch(r"[\d ]+", context):
            places.append([e for key in context.split() for e in members.get(str(int(key)), [])])
        else:
            places += map(_spelt, (context or word).split())
    return Phrase(places, taken[0], taken[-1] + 1, categories) if taken and all(places) else None


def read(path: Path) -> Lexicon:
    if not path.is_file():
        raise InputError(f"the lexicon {path} does not exist; give a LIWC .dic or .dicx file")
    names, entries = (_dicx if path.suffix.lower() in (".dicx", ".csv", ".xlsx") else _dic)(path)
    known, words, longer = _affect_bits(path, names), dict[str, int](), []
    members: dict[str, list[str]] = {}
    for text, keys in entries:
        categories = sum(known.get(key, 0) for key in keys)
        if len(text.split()) > 1:
            longer.append((text, categories))
            continue
        for word in _spelt(text):
            words[word] = words.get(word, 0) | categories
            for key in keys:
                members.setdefault(key, []).append(word)
    if not any(words.values()):
        raise InputError(f"{path} has no word in any of the five affect categories")

    # An entry without affect matters only where it overrules one that has some.
    affective = Lexicon(path.name, {word: own for word, own in words.items() if own})

    def overrules(entries: list[str]) -> bool:
        stems = tuple(entry[:-1] for entry in entries if entry.endswith("*"))
        covers = len(entries) > 1 and any(word.startswith(stems) for word in affective.words)
        return covers or any(affective.categories([entry.rstrip("*") for entry in entries]))

    phrases = [
        phrase
        for phrase in (_phrase(text, categories, members) for text, categories in longer)
        if phrase and (phrase.categories or overrules([e for p in phrase.places for e in p]))
    ]
    phrases.sort(key=lambda phrase: (len(phrase.places), -len(phrase.places[0])))
    kept = {word: own for word, own in words.items() if own or overrules([word])}
    return Lexicon(path.name, kept, phrases)
