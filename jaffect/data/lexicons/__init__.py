"""Affect lexicons: the built-in one, and users' own in LIWC's formats."""

from pathlib import Path

from jaffect.data.lexicons import builtin
from jaffect.data.lexicons.matching import Lexicon

__all__ = ["Lexicon", "load"]


def load(source: str = "") -> Lexicon:
    """The lexicon in a `.dic` or `.dicx` file; without one, the built-in lexicon."""
    from jaffect.data.lexicons import liwc  # It imports pandas, which `generate` is spared.

    return liwc.read(Path(source).expanduser()) if source else builtin.lexicon()
