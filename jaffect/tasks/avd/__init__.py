"""Arousal, valence and dominance by multi-task learning."""

from jaffect.tasks.avd.experiment import train
from jaffect.tasks.avd.model import DimensionalModel as load

__all__ = ["load", "train"]
