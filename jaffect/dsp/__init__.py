"""Signal processing: arrays in, arrays out."""

from jaffect.dsp.framing import HOP, SAMPLE_RATE, WINDOW, context_windows, frame, frame_count
from jaffect.dsp.spectra import log_mel, log_spectrogram, mfcc

__all__ = [
    "HOP",
    "SAMPLE_RATE",
    "WINDOW",
    "context_windows",
    "frame",
    "frame_count",
    "log_mel",
    "log_spectrogram",
    "mfcc",
]
