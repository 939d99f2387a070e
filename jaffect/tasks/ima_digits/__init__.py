"""IMA and its baselines on images paired with spoken digits."""

from jaffect.tasks.ima import load
from jaffect.tasks.ima_digits.experiment import train

__all__ = ["load", "train"]
