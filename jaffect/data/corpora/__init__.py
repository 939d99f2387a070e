"""Corpora that are recognised by their layout.

A corpus is one function under `@corpus`, in any module of this package.
"""

from jaffect.data.corpora.catalogue import corpus, read, recognise
from jaffect.data.corpora.tree import Tree

__all__ = ["Tree", "corpus", "read", "recognise"]
