"""CMU ARCTIC: read sentences, some with an electroglottograph in a second channel."""

import re
from collections.abc import Iterator

from jaffect.data.corpora import Tree, corpus

_ARCTIC = r"/cmu_us_([a-z]+)_arctic/(wav|orig)/(arctic_[ab]\d{4})\.wav$"


@corpus("CMU ARCTIC", _ARCTIC, counts={"utterance": 1132}, facts={"first_channel": True})
def arctic(tree: Tree) -> Iterator[dict]:
    """Each sentence once: from `wav`, or else from the first channel of `orig`."""
    prompt, texts = re.compile(r'\s*\(\s*(\w+)\s+"(.*)"\s*\)\s*'), dict[tuple, str]()
    for file, name in tree.find(r"/cmu_us_([a-z]+)_arctic/etc/txt\.done\.data$"):
        lines = tree.parse(file, prompt, form='( name "text" )')
        texts |= {(name[1].lower(), line[1].lower()): line[2] for line in lines}
    # In order of name, `wav` comes after `orig` and replaces it.
    files = {(name[1].lower(), name[3].lower()): file for file, name in tree.find(_ARCTIC)}
    for (speaker, utterance), file in sorted(files.items()):
        text = texts.get((speaker, utterance), "")
        yield {"file": file, "speaker": speaker, "utterance": utterance, "text": text}
