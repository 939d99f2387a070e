"""Speech emotion recognition (thesis section 4.2)."""

from jaffect.tasks.ser.experiment import train
from jaffect.tasks.ser.model import SpeechEmotionModel as load

__all__ = ["load", "train"]
