"""Spoken digits."""

from collections.abc import Iterator

from jaffect.data.corpora import Tree, corpus

_FSDD = r"/(\d)_([a-z]+)_(\d+)\.(?:wav|flac)$"
_TIDIGITS = r"/(train|test)/(man|woman|boy|girl)/([a-z]{2})/([1-9zo]+)([ab])\.(?:wav|sph|flac)$"
_TI46 = r"/(0[0-9a-z]|en|er|go|hp|no|rb|rp|sp|st|ys)([fm][1-8])(s[e1-8])t(\d)\.(?:wav|sph|flac)$"


@corpus("FSDD", _FSDD, counts={"rows": 3000, "speaker": 6})
def fsdd(tree: Tree) -> Iterator[dict]:
    for file, name in tree.find(_FSDD):
        label, speaker, take = name.groups()
        split = "test" if int(take) < 5 else "train"
        yield {"file": file, "speaker": speaker, "label": label, "take": take, "split": split}


@corpus("TIDIGITS", _TIDIGITS, counts={"rows": 4950, "speaker": 225})
def tidigits(tree: Tree) -> Iterator[dict]:
    """The isolated digits. A name is its transcript, with `z` for zero and `o` for oh."""
    strings = []
    for file, name in tree.find(_TIDIGITS):
        split, group, speaker, digits, take = (part.lower() for part in name.groups())
        if len(digits) > 1:
            strings.append(file)
            continue
        yield {
            "file": file,
            "speaker": f"{group}/{speaker}",
            "label": "0" if digits in "zo" else digits,
            "take": take,
            "split": split,
        }
    tree.left_out(strings, "strings of several digits")


@corpus("TI46", _TI46, counts={"rows": 4160, "speaker": 16})
def ti46(tree: Tree) -> Iterator[dict]:
    """Word, speaker, session and token. Session `se` is for training, by the same speakers."""
    others = []
    for file, name in tree.find(_TI46):
        word, speaker, session, token = (part.lower() for part in name.groups())
        if not word.isdigit():
            others.append(file)
            continue
        yield {
            "file": file,
            "speaker": speaker,
            "label": word[1],
            "take": f"{session}t{token}",
            "split": "train" if session == "se" else "test",
        }
    tree.left_out(others, "letters and commands")
