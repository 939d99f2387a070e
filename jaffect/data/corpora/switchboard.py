"""The Switchboard Dialog Act corpus, as one table of utterances beside one of conversations."""

import dataclasses

from jaffect.data import tables
from jaffect.data.corpora import Tree, corpus

_UTTERANCES = r"^/[^/]*/utterances\.tsv(\.gz)?$"


@corpus("SwDA", _UTTERANCES, counts={"conversation": 1155, "speaker": 440})
def swda(tree: Tree) -> tables.Table:
    """Its customary split is set aside: 19 test conversations hold too few emotional words."""
    spellings = dict.fromkeys(("text", "speaker", "conversation"), ())
    file = tree.one(_UTTERANCES, "utterances.tsv.gz")
    table = tables.read(file, spellings, list(spellings), separator="\t", quoted=False)
    return dataclasses.replace(table, cells=table.cells[list(spellings)])
