"""Glottal inverse filtering of recordings, and the dictionary model (thesis section 4.3)."""

from jaffect.tasks.glottal.experiment import train
from jaffect.tasks.glottal.model import DictionaryModel as load
from jaffect.tasks.glottal.recordings import inverse_filter

__all__ = ["inverse_filter", "load", "train"]
