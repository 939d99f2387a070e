"""How well importances find the rows that are known to be noise (thesis section 5.4.3)."""

import numpy as np
from scipy import stats

THRESHOLD = 0.5


def _scores(found: np.ndarray, wanted: np.ndarray) -> tuple[float, float, float]:
    hits = np.sum(found & wanted)
    sizes = (found.sum(), wanted.sum(), (found.sum() + wanted.sum()) / 2)
    precision, recall, f1 = (float(hits / size) if size else 0.0 for size in sizes)
    return precision, recall, f1


def summarise(importance: np.ndarray, noise: np.ndarray) -> dict[str, float | None]:
    """Scores for the noise class at `THRESHOLD`, F1 for the other, and the area under the ROC.

    Both are `[rows]`. The area is None unless both classes occur.
    """
    rejected = importance < THRESHOLD
    precision, recall, f1 = _scores(rejected, noise)
    signal_f1, signals, noises = _scores(~rejected, ~noise)[2], np.sum(~noise), np.sum(noise)
    wins = stats.rankdata(importance.astype(np.float64))[~noise].sum() - signals * (signals + 1) / 2
    return {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "signal_f1": signal_f1,
        "mean_f1": (f1 + signal_f1) / 2,
        "auc": float(wins / (signals * noises)) if signals and noises else None,
    }
