"""Quasi closed phase analysis (QCP; Airaksinen, Raitio, Story and Alku, 2014)."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaffect.dsp import filters, prediction
from jaffect.dsp.tiling import Clips
from jaffect.glottal import adaptive
from jaffect.glottal.adaptive import Source
from jaffect.glottal.cycles import LONGEST_PERIOD

_ORDER, _WINDOW, _HOP = 18, 512, 160
_PAST = _ORDER + 1
# The weight is 1 for this share of a cycle, with ramps inside both ends. It starts at the detected
# closure, which lies a few samples after the true one.
_DURATION, _RAMP = 0.7, 14
_ATTENUATED, _UNVOICED = 1e-5, 1e-2
_RIDGE = 1e-6
_RUMBLE_HZ = 40
_INTEGRATOR = filters.response(np.pad(adaptive.LEAK ** np.arange(1500), (1499, 0)))


def weights(samples: int, closures: np.ndarray) -> np.ndarray:
    """How much each sample's prediction error counts: next to nothing around each excitation."""
    edges = np.concatenate([[0], closures, [samples]]).astype(np.int32)
    spans = np.diff(edges)
    cycle = spans <= LONGEST_PERIOD
    cycle[[0, -1]] = False
    since = np.arange(samples, dtype=np.int32) - np.repeat(edges[:-1], spans)
    ramps = np.minimum(since, np.repeat(np.float32(_DURATION) * spans, spans) - since) / _RAMP
    return np.where(np.repeat(cycle, spans), np.clip(ramps, _ATTENUATED, 1), _UNVOICED)


def _formants_only(polynomial: Array) -> Array:
    """Drops low poles that are too damped to resonate, which belong to the glottis.

    The gain at 0 Hz becomes 1, as a vocal tract's is, so the flow's level follows the speech's.
    """
    poles = prediction.roots(polynomial)
    damping = -jnp.log(jnp.abs(poles) + 1e-9)
    glottal = (poles.real > 0) & (jnp.abs(jnp.angle(poles)) < jnp.maximum(damping, 0.04))
    tract = prediction.from_roots(jnp.where(glottal, 0, poles))
    return tract / jnp.maximum(tract.sum(axis=0), 1e-3)


def _method(speech: Array, integral: Array, weight: Array) -> tuple[Array, Array]:
    speech, integral, weight = speech.T, integral.T, weight.T[_PAST:]
    weight *= prediction.hann(_WINDOW)[:, None]
    sums = prediction.covariance(speech[1:] - speech[:-1], _ORDER, weight)
    taps = prediction.solve(sums[:, 1:, 1:], -sums[:, 0, 1:], _RIDGE).T
    tract = _formants_only(jnp.concatenate([jnp.ones_like(taps[:1]), taps]))
    flow, derivative = (prediction.prediction_error(tract, x[1:]) for x in (integral, speech))
    return flow, derivative


_over_clips = adaptive.overlap_added(_method, _PAST + _WINDOW, _HOP, frames=64)


def inverse_filter(clips: Clips, closures: Clips) -> list[Source]:
    """QCP on 16 kHz clips. Where there are no closures it is ordinary linear prediction."""
    speech = filters.convolve(clips, [filters.high_pass("butter", 4, _RUMBLE_HZ)] * len(clips))
    integrals = filters.convolve(speech, [_INTEGRATOR] * len(clips))
    weight = [weights(len(clip), own) for clip, own in zip(clips, closures, strict=True)]
    return _over_clips(speech, integrals, weight, lead=_WINDOW // 2)
