"""Flax modules and their losses: arrays in, arrays out."""

from jaffect.models.autoencoders import Autoencoder, Encoder, RecurrentAutoencoder
from jaffect.models.emotion import FrameClassifier
from jaffect.models.lstm import BLSTM

__all__ = ["BLSTM", "Autoencoder", "Encoder", "FrameClassifier", "RecurrentAutoencoder"]
