"""IMA on words paired with the non-verbal voice features of their utterances."""

from jaffect.tasks.ima_words.experiment import train
from jaffect.tasks.ima_words.model import SpokenWordsModel as load

__all__ = ["load", "train"]
