"""Other voices and other microphones, imitated on a spectrogram in decibels."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.models.noise import Noise


def shift_frequency(spectra: Array, noise: Noise, hz: np.ndarray, octaves: float) -> Array:
    """Moves each of `[clips, frames, bins]` up or down by as much as `octaves`.

    `hz` gives the bins' centres. Pitch and formants move together, as between speakers.
    """
    bins = jnp.arange(len(hz), dtype=jnp.float32)
    factor = 2 ** noise.uniform("shift", 1, low=-octaves, high=octaves)
    source = jnp.interp(hz * factor, hz, bins)
    return spectra @ jnp.maximum(0, 1 - jnp.abs(source[:, None, :] - bins[:, None]))


def colour(spectra: Array, noise: Noise, decibels: float) -> Array:
    """Adds a smooth random frequency response to each clip, as a change of microphone does."""
    order = np.arange(6)[:, None]
    ripples = np.cos(np.pi * order * np.linspace(0, 1, spectra.shape[-1])) / np.sqrt(3)
    return spectra + (decibels * noise.normal("colour", 6) @ ripples.astype(np.float32))[:, None]


def hide_band(frames: Array, noise: Noise, share: float) -> Array:
    """Sets to zero, in each clip, one band of at most `share` of the bins."""
    position = np.linspace(0, 1, frames.shape[-1], dtype=np.float32)
    centre, width = noise.uniform("band centre", 1, 1), noise.uniform("band", 1, 1, high=share)
    return jnp.where(jnp.abs(position - centre) < width / 2, 0, frames)


def degrade(spectra: Array, noise: Noise, hz: np.ndarray, floor: Array, share: float) -> Array:
    """Cuts the treble of a `share` of the clips, as a low sample rate does; adds hiss to as many.

    `floor`, `[bins]`, is the level that counts as no sound.
    """
    cutoff = 3400 * 2 ** (noise.uniform("cutoff", 1, 1) ** 3)  # Mostly near a telephone's.
    narrow = (noise.uniform("narrow", 1, 1) < share) & (hz > cutoff)
    hiss = jnp.where(
        noise.uniform("hissing", 1, 1) < share, noise.uniform("hiss", 1, 1, high=20), 0
    )
    return jnp.where(narrow, floor, jnp.maximum(spectra, floor + hiss))
