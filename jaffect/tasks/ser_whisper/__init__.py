"""Speech emotion from a frozen Whisper encoder and a linear head."""

from jaffect.tasks.ser_whisper.experiment import train
from jaffect.tasks.ser_whisper.model import WhisperEmotionModel as load

__all__ = ["load", "train"]
