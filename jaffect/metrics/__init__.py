"""Scores and their intervals: arrays in, arrays out."""

from jaffect.metrics.classification import confusion, recalls, summarise, unweighted, weighted
from jaffect.metrics.differences import paired
from jaffect.metrics.intervals import bootstrap
from jaffect.metrics.probabilities import calibration

__all__ = [
    "bootstrap",
    "calibration",
    "confusion",
    "paired",
    "recalls",
    "summarise",
    "unweighted",
    "weighted",
]
