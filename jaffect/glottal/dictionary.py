"""A dictionary of vocal tracts (thesis section 4.3): its frames, their atoms, and inference.

An atom h predicts each sample of a frame from the P before it: y = X h + w + e.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaffect.dsp import pitch, prediction, residual, tiling
from jaffect.dsp.framing import HOP, SAMPLE_RATE
from jaffect.dsp.tiling import Clips
from jaffect.glottal import adaptive, sparse
from jaffect.glottal.adaptive import Source

WINDOW, _INFERENCE_HOP = adaptive.frame_size(SAMPLE_RATE)
_ROUNDS = 2  # Of choosing the atom, on new speech.
# Added to each Gram matrix, as a share of its diagonal. Every update minimises the objective plus
# this much of its own squared length, which outweighs float32's errors in the matrix.
_DAMPING = 1e-6


class Dictionary(NamedTuple):
    """A trained model.

    Attributes:
      atoms: [K, P].
      sparsity: λ in equation 4.9.
      raw: the atoms were fitted to raw frames, as the thesis prints it.
    """

    atoms: np.ndarray
    sparsity: float
    raw: bool = False


class Choice(NamedTuple):
    """What one visit to some frames gives.

    Attributes:
      atom: [frames], the best atom for each.
      moment: [P, frames], X'(y - X h - w) for that atom.
      objective: [frames], equation 4.9's terms before the atom changed.
    """

    atom: Array
    moment: Array
    objective: Array


def gram_places(order: int, entries: int) -> np.ndarray:
    """`[P, P]`: where each entry of X'X is kept. A Toeplitz matrix needs only P."""
    row, column = np.indices((order, order))
    low, high = np.minimum(row, column), np.maximum(row, column)
    return high - low if entries == order else high * (high + 1) // 2 + low


def _examples(frames: Array, order: int, raw: bool) -> tuple[Array, Array, Array]:
    """For `[frames, WINDOW]`: the speech to filter, the samples to predict, and their X'X."""
    if raw:
        rows, columns = np.tril_indices(order)
        grams = prediction.covariance(frames.T, order)[:, rows + 1, columns + 1].T
        return frames.T, frames.T, grams * (1 + _DAMPING * (rows == columns)[:, None])
    # Left in, the glottal spectrum would be learnt by the atoms and filtered out of the flow.
    speech = adaptive.high_passed(frames, SAMPLE_RATE)
    tract, _ = adaptive.without_glottis(speech, prediction.hann(WINDOW)[:, None], SAMPLE_RATE)
    tract = jnp.pad(tract, [(order, order), (0, 0)])
    # Each frame is weighted so that its own best filter leaves an error of unit power. Loud frames
    # then count for no more than soft ones, and λ has one meaning for all.
    least = prediction.energy(prediction.prediction_error(prediction.lpc(tract, order), tract))
    tract *= jnp.where(least > 1e-30, jax.lax.rsqrt(least / WINDOW), 0)
    grams = prediction.autocorrelation(tract, order - 1)
    return speech, tract, grams.at[0].multiply(1 + _DAMPING)


@functools.cache
def _example_rows(order: int, raw: bool) -> Callable[[np.ndarray], list[np.ndarray]]:
    return tiling.over_rows(lambda frames: [x.T for x in _examples(frames, order, raw)[1:]])


def voiced_frames(clip: np.ndarray, track: pitch.Pitch) -> np.ndarray:
    """`[frames, WINDOW]`: the whole frames of a clip whose middles are voiced, every 10 ms."""
    starts = np.flatnonzero(track.voiced) * HOP - WINDOW // 2
    starts = starts[(starts >= 0) & (starts + WINDOW <= len(clip))]
    return clip[starts[:, None] + np.arange(WINDOW)]


def examples(clips: Clips, order: int, raw: bool) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """What training needs of the voiced frames of 16 kHz clips.

    Returns:
      `[frames, P + T]` samples, `[frames, entries]` Gram matrices, and each clip's count of frames.
    """
    clips = [residual.at_full_scale(clip)[0] for clip in clips]
    frames = list(map(voiced_frames, clips, pitch.track(clips)))
    samples, grams = _example_rows(order, raw)(np.concatenate(frames))
    return samples, grams, [len(own) for own in frames]


def _error_filter(taps: Array) -> Array:
    return jnp.concatenate([jnp.ones_like(taps[:1]), -taps])


def chooser(atoms: Array, entries: int, sparsity: Array | float) -> Callable[..., Choice]:
    """Algorithm 1's step 3 for each frame's present atom, and then step 1.

    In that order w need not be stored: it follows from the atom.

    Returns:
      A function of `[frames, P + T]` samples, `[entries, frames]` Gram matrices, `[frames]` present
      atoms, and whether this is the first visit, when w is zero.
    """
    order = atoms.shape[1]
    places = gram_places(order, entries)
    products = (atoms[:, :, None] * atoms[:, None]).reshape(len(atoms), -1)
    quadratic = jnp.zeros((len(atoms), entries)).at[:, places.ravel()].add(products)
    table = jnp.concatenate([quadratic, -2 * atoms], axis=1)

    def choose(samples: Array, grams: Array, present: Array, first: ArrayLike) -> Choice:
        old, matrices = atoms[present].T, jax.lax.optimization_barrier(grams[places])

        def times(taps: Array) -> Array:
            return jax.lax.optimization_barrier(sum(matrices[k] * taps[k] for k in range(order)))

        error = jax.vmap(prediction.prediction_error)(_error_filter(old).T, samples)
        excitation = jnp.where(first, 0, jax.vmap(sparse.ista, (0, None))(error, sparsity))
        noise = error - excitation
        objective = (noise**2 + sparsity * jnp.abs(excitation)) @ jnp.ones(noise.shape[1])
        moment = prediction.correlation(noise.T, samples.T[:-1])[::-1]
        # |y - w - X h|² is h'X'X h - 2 h'X'(y - w) and a constant: one product for all the atoms.
        best = tiling.first_minimum(table @ jnp.concatenate([grams, moment + times(old)]), 0)
        move = jax.lax.optimization_barrier(atoms[best].T - old)
        rest = moment - times(move)
        better = jnp.sum(move * (moment + rest), axis=0) > 0  # The gain, with less cancellation.
        return Choice(jnp.where(better, best, present), jnp.where(better, rest, moment), objective)

    return choose


@functools.cache
def _over_clips(raw: bool) -> Callable[..., list[Source]]:
    def method(frames: Array, atoms: Array, sparsity: Array) -> tuple[Array, Array]:
        speech, samples, grams = _examples(frames, atoms.shape[1], raw)
        choose = chooser(atoms, len(grams), sparsity)
        start = jnp.zeros(len(frames), int)
        chosen = jax.lax.fori_loop(
            0, _ROUNDS, lambda i, present: choose(samples.T, grams, present, i == 0).atom, start
        )
        return adaptive.source_of(_error_filter(atoms[chosen].T), speech)

    return adaptive.overlap_added(method, WINDOW, _INFERENCE_HOP)


def inverse_filter(clips: Clips, dictionary: Dictionary) -> list[Source]:
    """Filters each frame of 16 kHz clips with its best atom. The clips should peak near 1."""
    atoms, sparsity, raw = dictionary
    return _over_clips(raw)(clips, atoms=atoms, sparsity=np.float32(sparsity))
