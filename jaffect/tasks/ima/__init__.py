"""The importance-based multimodal autoencoder on any paired modalities."""

from jaffect.tasks.ima.experiment import train
from jaffect.tasks.ima.model import MultimodalModel as load

__all__ = ["load", "train"]
