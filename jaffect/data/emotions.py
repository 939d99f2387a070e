"""The spellings that corpora use for one emotion."""

from collections.abc import Iterable, Sequence

from jaffect.data.manifest import folded

# Only forms of one word, and joy. Merging excitement into happiness, or calm into neutral, is a
# choice for the researcher; and a single letter means different things in different corpora.
_SPELLINGS = {
    "anger": ("ang", "angry", "angriness"),
    "boredom": ("bor", "bored"),
    "calm": ("cal", "calmness"),
    "contempt": ("con", "contemptuous"),
    "disgust": ("dis", "disgusted"),
    "excitement": ("exc", "excited"),
    "fear": ("fea", "fearful", "afraid", "anxiety/fear"),
    "frustration": ("fru", "frustrated"),
    "happiness": ("hap", "happy", "joy", "joyful"),
    "neutral": ("neu", "neutrality"),
    "sadness": ("sad",),
    "surprise": ("sur", "surprised"),
}
_USUAL = {other: usual for usual, others in _SPELLINGS.items() for other in others}


def usual(label: str) -> str:
    """`anger` for `ang`, `angry` and `Anger`. Other labels are only folded."""
    return _USUAL.get(folded(label), folded(label))


def match(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The class that each label spells, for those that spell exactly one."""
    found = {}
    for label in labels:
        alike = [name for name in classes if folded(name) == folded(label)]
        alike = alike or [name for name in classes if usual(name) == usual(label)]
        if len(alike) == 1:
            found[label] = alike[0]
    return found
