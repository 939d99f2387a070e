"""A classifier that stands in for the thesis's raters. It knows nothing of any lexicon.

It is logistic regression on the words of a sentence, trained on GoEmotions by
`tools/train_judge.py`.
"""

import functools

import numpy as np
import pandas as pd
from scipy import sparse

from jaffect.data.text.corpus import Text
from jaffect.models.language import AFFECTS, END
from jaffect.tasks import saved

FILE = saved.SHIPPED / "goemotions-judge" / "weights.csv"


def features(text: Text) -> sparse.csr_array:
    """[utterances, types]: which words each has, scaled to unit length; and one for `END`."""
    shape, ones = (len(text.utterances), len(text.types)), np.ones(len(text.tokens))
    present = sparse.csr_array((ones, text.tokens, text.offsets), shape, copy=True)
    present.sum_duplicates()
    counts = np.diff(present.indptr)
    scales = np.repeat(np.maximum(counts - 1, 1) ** -0.5, counts)
    present.data = np.where(present.indices == END, 1, scales)
    return present


@functools.cache
def _weights() -> pd.DataFrame:
    return pd.read_csv(FILE, index_col="word", keep_default_na=False)[list(AFFECTS)]


def verdicts(text: Text) -> np.ndarray:
    """[utterances, 5]: whether each expresses each of `AFFECTS`."""
    return features(text) @ _weights().reindex(text.types, fill_value=0).to_numpy() > 0
