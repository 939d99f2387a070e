"""Linear prediction. Time is the first axis, so that vector instructions run across frames."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_STRIDE = 24  # Samples in one turn of a loop over time.
_TINY = 1e-30


def hann(length: int) -> np.ndarray:
    """MATLAB's `hanning`, which has no zero end points."""
    return np.hanning(length + 2)[1:-1].astype(np.float32)


def _pad_time(frames: Array, before: int, after: int) -> Array:
    """Adds zeros by plain copying: XLA does not vectorise a pad that it has fused."""
    zeros = [jnp.zeros((size, *frames.shape[1:]), frames.dtype) for size in (before, after)]
    return jnp.concatenate([zeros[0], frames, zeros[1]])


def _lagged_sums(short: Array, long: Array, turns: int, order: int) -> Array:
    def add(turn: Array, sums: Array) -> Array:
        def part(signal: Array, size: int) -> Array:
            # Fused with the sums, a dynamic slice would stop them from being vectorised.
            return lax.optimization_barrier(lax.dynamic_slice_in_dim(signal, turn * _STRIDE, size))

        more = part(long, _STRIDE + order)
        few = more if short is long else part(short, _STRIDE)
        return sums + sum(few[n] * more[n : n + order + 1] for n in range(_STRIDE))

    return lax.fori_loop(0, turns, add, jnp.zeros_like(long[: order + 1]))


def correlation(short: Array, long: Array) -> Array:
    """`[lags, ...]`: the sums of `short[n] * long[n + lag]`, for each lag at which `short` fits."""
    spare = -len(short) % _STRIDE
    padded = _pad_time(short, 0, spare), _pad_time(long, 0, spare)
    return _lagged_sums(*padded, len(padded[0]) // _STRIDE, len(long) - len(short))


def autocorrelation(frames: Array, order: int) -> Array:
    """`[samples, ...]` to `[order + 1, ...]`: sums of products at lags 0 to `order`."""
    padded = _pad_time(frames, 0, _STRIDE + order)
    return _lagged_sums(padded, padded, -(-len(frames) // _STRIDE), order)


def total(frames: Array) -> Array:
    """The sum over time. As a product it runs several times faster on a CPU than `sum` does."""
    return jnp.tensordot(jnp.ones(len(frames), frames.dtype), frames, 1, precision="highest")


def energy(frames: Array) -> Array:
    return total(frames**2)


def statistics(frames: Array, order: int) -> Array:
    """What `levinson` needs, `[order + 1, ...]`; its first rows serve any lower order.

    That is the frames' energy, then the autocorrelation of their first difference. It says as much
    as their own autocorrelation, which in float32 loses speech's weak high frequencies.
    """
    padded = lax.optimization_barrier(_pad_time(frames, 1, _STRIDE + order))
    difference = padded[1:] - padded[:-1]
    lags = _lagged_sums(difference, difference, len(frames) // _STRIDE + 1, order - 1)
    return jnp.concatenate([energy(padded)[None], lags])


def levinson(sums: Array) -> Array:
    """The prediction-error filter `[1, a1, ..., ap]` from `statistics`, `[p + 1, ...]`.

    Predicting x[n] from its past is predicting the difference u[n] from u[n - 1] to u[n - p + 1]
    and x[n - p]. Levinson's recursion does the differences, and the last term is projected on
    what they leave. A frame that is silent, or predictable to within rounding, stops early.
    """
    lags = sums[1:] / jnp.maximum(sums[0], _TINY)
    cross = (lags[0] / 2 - jnp.cumsum(lags, axis=0))[::-1]  # Of u[n - i] with x[n - p].

    def grow(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        forward, backward, fitted, error = state
        backward = _pad_time(backward[:-1], 1, 0)
        fitted += backward * (jnp.sum(backward * cross, axis=0) / error)
        reflection = -jnp.sum(backward * lags, axis=0) / error
        stable = jnp.abs(reflection) < 1
        reflection = jnp.where(stable, reflection, 0)
        error = jnp.where(stable, error * (1 - reflection**2), jnp.inf)
        return forward + reflection * backward, backward + reflection * forward, fitted, error

    unit = jnp.zeros_like(lags).at[0].set(1)
    start = (unit, unit, jnp.zeros_like(lags), jnp.maximum(lags[0], _TINY))
    forward, _, fitted, _ = lax.fori_loop(0, len(lags) - 1, grow, start)
    unexplained = 1 - jnp.sum(fitted * cross, axis=0)
    last = -jnp.sum(forward * cross, axis=0) / jnp.where(unexplained > 1e-6, unexplained, jnp.inf)
    taps = forward - last * fitted
    # Silence has nothing to difference.
    return jnp.concatenate([taps, last[None]]) - _pad_time(taps, 1, 0) * (sums[0] > 0)


def lpc(frames: Array, order: int) -> Array:
    """The autocorrelation method: windowed `[samples, ...]` to `[order + 1, ...]`."""
    if order == 1:
        tap = -total(frames[1:] * frames[:-1]) / jnp.maximum(energy(frames), _TINY)
        return jnp.stack([jnp.ones_like(tap), tap])
    return levinson(statistics(frames, order))


def prediction_error(polynomial: Array, frames: Array) -> Array:
    """FIR filtering, `[p + samples, ...]` to `[samples, ...]`: the first p samples are the past."""
    order, size = len(polynomial) - 1, len(frames)
    polynomial, frames = lax.optimization_barrier((polynomial, frames))
    terms = [polynomial[k] * frames[order - k : size - k] for k in range(order + 1)]
    return lax.optimization_barrier(functools.reduce(jnp.add, terms))


def inverse_filter(polynomial: Array, frames: Array) -> Array:
    """`prediction_error` with silence for a past, so the length is kept."""
    return prediction_error(polynomial, _pad_time(frames, len(polynomial) - 1, 0))


def integrate(frames: Array, leak: float) -> Array:
    """y[n] = x[n] + leak * y[n - 1], from rest."""
    size, turns = len(frames), -(-len(frames) // _STRIDE)
    parts = _pad_time(frames, 0, turns * _STRIDE - size).reshape(turns, _STRIDE, -1)
    ages = np.arange(_STRIDE)
    decay = np.tril(leak ** np.abs(ages[:, None] - ages)).astype(frames.dtype)

    def advance(last: Array, part: Array) -> tuple[Array, Array]:
        sums = jnp.matmul(decay, part, precision="highest") + leak * decay[:, :1] * last
        return sums[-1], sums

    sums = lax.scan(advance, jnp.zeros_like(parts[0, 0]), parts)[1]
    return sums.reshape(-1, *frames.shape[1:])[:size]


def covariance(frames: Array, order: int, weights: Array | None = None) -> Array:
    """The covariance method's weighted sums of x[n - i] x[n - j].

    Args:
      frames: [order + samples, frames].
      order: the longest lag.
      weights: [samples, frames], for each sample's squared error.

    Returns:
      [frames, order + 1, order + 1].
    """
    rows, size = frames.T, len(frames)
    lagged = jnp.stack([rows[:, order - k : size - k] for k in range(order + 1)], axis=1)
    weighted = lagged if weights is None else lagged * weights.T[:, None]
    return jnp.einsum("fit,fjt->fij", weighted, lagged, precision="highest")


def solve(grams: Array, moments: Array, ridge: float) -> Array:
    """Solves `[frames, p, p]` normal equations, adding `ridge` times their mean diagonal.

    This is Gauss-Jordan elimination, across frames. `jnp.linalg.solve` would call LAPACK, whose
    batches wait on XLA's thread pool and can deadlock when every core is a device.
    """
    size = grams.shape[-1]
    scale = jnp.maximum(jnp.trace(grams, axis1=1, axis2=2) / size, _TINY)
    system = jnp.concatenate([grams, moments[..., None]], axis=2).transpose(1, 2, 0) / scale
    system += ridge * jnp.eye(size, size + 1)[..., None]

    def eliminate(k: Array, system: Array) -> Array:
        pivot = system[k, k]  # At least `ridge`, unless rounding has swamped this unknown.
        row = jnp.where(pivot > ridge / 2, system[k] / pivot, 0)
        row, column = lax.optimization_barrier((row, system[:, k]))
        return jnp.where(
            (jnp.arange(size) == k)[:, None, None], row, system - column[:, None] * row
        )

    return lax.fori_loop(0, size, eliminate, system)[:, size].T


def roots(polynomial: Array, steps: int = 24) -> Array:
    """The zeros of monic `[p + 1, frames]` filters, `[p, frames]`, by Aberth's iteration."""
    order = len(polynomial) - 1
    start = 0.9 * np.exp(2j * np.pi * (np.arange(order) + 0.3) / order)[:, None]

    def inverse(z: Array) -> Array:
        return z.conj() / (z.real**2 + z.imag**2 + _TINY)

    def improve(_: Array, zeros: Array) -> Array:
        def horner(k: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
            return sums[0] * zeros + polynomial[k], sums[1] * zeros + sums[0]

        value, slope = lax.fori_loop(0, order + 1, horner, (0 * zeros, 0 * zeros))
        repulsion = inverse(zeros - zeros[:, None]).sum(axis=0)
        moved = zeros - value * inverse(slope - value * repulsion)
        return jnp.where(jnp.abs(moved) < 4, moved, zeros / 2)

    return lax.fori_loop(0, steps, improve, start.astype(np.complex64) + 0 * polynomial[1:])


def from_roots(zeros: Array) -> Array:
    """Undoes `roots`. It multiplies on the unit circle, where nothing cancels."""
    size = 2 * (len(zeros) // 2 + 1)
    delays = np.exp(-2j * np.pi * np.fft.rfftfreq(size)).astype(np.complex64)[:, None, None]
    return jnp.fft.irfft(jnp.prod(1 - zeros * delays, axis=1), axis=0)[: len(zeros) + 1]
