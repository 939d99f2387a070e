"""Scores and their intervals: arrays in, arrays out."""

from jaffect.metrics.classification import confusion, recalls, summarise, unweighted, weighted
from jaffect.metrics.intervals import bootstrap

__all__ = ["bootstrap", "confusion", "recalls", "summarise", "unweighted", "weighted"]
