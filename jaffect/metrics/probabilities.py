"""Whether probabilities mean what they say."""

from typing import Any

import numpy as np

_BINS = 10


def calibration(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """Compares confidence with accuracy, in ten bins of the winning class's probability.

    Args:
      labels: [rows], indices of classes.
      probabilities: [rows, classes].

    Returns:
      `expected_error`, the mean gap between the two; `log_loss`; and the `bins` that have rows.
    """
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    places = np.minimum(confidence * _BINS, _BINS - 1).astype(int)
    bins = [
        {
            "from": place / _BINS,
            "to": (place + 1) / _BINS,
            "rows": int(np.sum(places == place)),
            "confidence": float(confidence[places == place].mean()),
            "accuracy": float(right[places == place].mean()),
        }
        for place in np.unique(places).tolist()
    ]
    gaps = np.abs(np.bincount(places, confidence - right)).sum()
    truth = np.maximum(probabilities[np.arange(len(labels)), labels], 1e-12)
    return {
        "expected_error": float(gaps / len(labels)),
        "log_loss": float(-np.log(truth).mean()),
        "bins": bins,
    }
