"""Glottal inverse filtering and voice quality: arrays in, arrays out."""

from jaffect.glottal.adaptive import Source, iaif_frames
from jaffect.glottal.closures import excitation
from jaffect.glottal.signals import iaif, qcp
from jaffect.glottal.sparse import ista, soft_threshold
from jaffect.glottal.voice import voice_features

__all__ = [
    "Source",
    "excitation",
    "iaif",
    "iaif_frames",
    "ista",
    "qcp",
    "soft_threshold",
    "voice_features",
]
