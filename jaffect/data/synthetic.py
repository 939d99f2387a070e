"""A synthetic corpus: invented speakers say vowels in four caricatures of emotion."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import soundfile

from jaffect import storage
from jaffect.data import tables
from jaffect.dsp import synthesis
from jaffect.dsp.framing import SAMPLE_RATE


class Manner(NamedTuple):
    pitch_semitones: float
    range_semitones: float
    rd: float
    syllable_seconds: float
    breath: float


MANNERS = {
    "angry": Manner(5, 3.0, 0.5, 0.15, 0.01),
    "happy": Manner(6, 5.0, 1.0, 0.17, 0.02),
    "neutral": Manner(0, 1.5, 1.2, 0.20, 0.02),
    "sad": Manner(-2, 0.7, 2.1, 0.28, 0.05),
}
_WIDTHS_HZ = np.array([80, 100, 140, 200, 250])


def utterance(rng: np.random.Generator, manner: Manner, f0_hz: float, tract: float) -> np.ndarray:
    """About a second of syllables. `tract` scales the formants, as a shorter vocal tract does."""
    rd = float(np.clip(manner.rd * rng.lognormal(0, 0.15), 0.3, 2.6))
    level, syllables = manner.pitch_semitones + rng.normal(0, 1), []
    for _ in range(round(rng.uniform(0.8, 1.4) / manner.syllable_seconds)):
        time = np.linspace(
            0, 1, round(manner.syllable_seconds * rng.uniform(0.8, 1.2) * SAMPLE_RATE)
        )
        semitones = level + manner.range_semitones * np.polyval(rng.uniform(-1, 1, 2), time)
        source = synthesis.glottal_source(f0_hz * 2 ** (semitones / 12), rd)
        source += manner.breath * rng.normal(size=len(time))
        formants = np.append(rng.choice(synthesis.VOWELS_HZ), [3500, 4500]) * tract
        vowel = synthesis.vocal_tract(source, formants, _WIDTHS_HZ)
        syllables.append(vowel / vowel.std() * np.sqrt(4 * time * (1 - time)))
    sound = np.concatenate(syllables)
    return 0.5 * sound / np.abs(sound).max() + rng.normal(0, 3e-4, len(sound))


def write_corpus(folder: Path, speakers: int = 12, takes: int = 4, seed: int = 0) -> Path:
    """Writes `takes` clips of each manner by each speaker, and returns their manifest's path."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(speakers):
        size = rng.uniform()
        voice = (100 * 2**size, 0.92 + 0.25 * size + rng.normal(0, 0.02))
        for label, manner in MANNERS.items():
            for take in range(takes):
                speaker = f"voice{number + 1:02}"
                file = f"{speaker}/{label}_{take + 1}.wav"
                with storage.atomic(folder / file) as draft:
                    soundfile.write(draft, utterance(rng, manner, *voice), SAMPLE_RATE)
                rows.append({"file": file, "speaker": speaker, "label": label})
    tables.write(folder / "manifest.csv", pd.DataFrame(rows))
    return folder / "manifest.csv"
