"""Facial action units from photographs and video (thesis chapter 3)."""

from jaffect.tasks.au.experiment import train
from jaffect.tasks.au.model import ActionUnitModel as load

__all__ = ["load", "train"]
