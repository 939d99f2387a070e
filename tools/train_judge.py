"""Trains the classifier that judges generated sentences, and scores it and the built-in lexicon.

python tools/train_judge.py GOEMOTIONS            # prints F1 on the validation and test sets
python tools/train_judge.py GOEMOTIONS --write    # and replaces the shipped weights
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve

from jaffect.data import lexicons, sources, tables
from jaffect.data.text import reading
from jaffect.models.language import AFFECTS, END
from jaffect.tasks.lm import judge

# Positive and negative are the corpus's own groups.
EMOTIONS = {
    "positive": "admiration amusement approval caring desire excitement gratitude joy love "
    "optimism pride relief",
    "negative": "anger annoyance disappointment disapproval disgust embarrassment fear grief "
    "nervousness remorse sadness",
    "anger": "anger annoyance",
    "sad": "sadness grief disappointment remorse",
    "anxiety": "fear nervousness",
}
_LEAST_COMMENTS = 5


def truth(table: tables.Table) -> np.ndarray:
    """[comments, 5]: whether the raters found each category."""
    labels = [set(cell.split()) for cell in table.text("emotions")]
    return np.array([[not own.isdisjoint(EMOTIONS[a].split()) for a in AFFECTS] for own in labels])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goemotions")
    parser.add_argument("--write", action="store_true")
    flags = parser.parse_args()
    table = sources.table(flags.goemotions, {"text": ()})
    text, parts = reading.typed(table.text("text").tolist(), "words"), table.splits()
    wanted = truth(table)

    if flags.write:
        features, (train, validation) = (
            judge.features(text),
            (parts == "train", parts == "validation"),
        )
        kept = np.flatnonzero((features[train] > 0).sum(axis=0) >= _LEAST_COMMENTS)[1:]
        features, weights = features[:, kept], {}
        for affect, own in zip(AFFECTS, wanted.T, strict=True):
            fitted = LogisticRegression(C=10, max_iter=1000).fit(features[train], own[train])
            scores = features[validation] @ fitted.coef_[0]
            precision, recall, cuts = precision_recall_curve(own[validation], scores)
            best = np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])
            weights[affect] = [-cuts[best], *fitted.coef_[0]]
        words = pd.Index([text.types[i] for i in (END, *kept)], name="word")
        judge.FILE.parent.mkdir(exist_ok=True)
        pd.DataFrame(weights, words).sort_index().to_csv(judge.FILE, float_format="%.2f")

    states = lexicons.load().states(text.types, text.tokens)[text.offsets[1:] - 2]
    states = states * (text.utterances["words"].to_numpy() > 0)
    found = {"judge": judge.verdicts(text), "lexicon": states[:, None] >> np.arange(5) & 1}
    scores = {
        (name, part): f1_score(wanted[parts == part], own[parts == part], average=None)
        for name, own in found.items()
        for part in ("validation", "test")
    }
    print(pd.DataFrame(scores, AFFECTS).T.round(3))


if __name__ == "__main__":
    main()
