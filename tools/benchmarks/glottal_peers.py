"""IAIF, QCP and Algorithm 1 in plain NumPy and SciPy: peers to time, and references for tests."""

import functools

import numpy as np
from scipy import linalg, signal, sparse


def hann(length: int) -> np.ndarray:
    return np.hanning(length + 2)[1:-1]


def lpc(frame: np.ndarray, order: int) -> np.ndarray:
    lags = np.correlate(np.concatenate([frame, np.zeros(order)]), frame)
    return np.concatenate([[1], -linalg.solve_toeplitz(lags[:-1], lags[1:], check_finite=False)])


@functools.cache
def _high_pass() -> np.ndarray:
    return signal.firls(301, [0, 40, 70, 8000], [0, 0, 1, 1], fs=16_000)


def iaif_frame(frame: np.ndarray, window: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flow and its derivative for one frame at 16 kHz."""
    frame = np.convolve(frame, _high_pass())[150:-150]
    ramped = np.concatenate([np.linspace(-frame[0], frame[0], 21), frame])

    def removed(polynomial: np.ndarray) -> np.ndarray:
        return np.convolve(ramped, polynomial)[: len(ramped)]

    def integrated(samples: np.ndarray) -> np.ndarray:
        return signal.lfilter([1], [1, -0.99], samples)[21:]

    tract = lpc(window * removed(lpc(window * frame, 1))[21:], 20)
    glottis = lpc(window * integrated(removed(tract)), 8)
    derivative = removed(lpc(window * integrated(removed(glottis)), 20))
    return integrated(derivative), derivative[21:]


def iaif(samples: np.ndarray) -> np.ndarray:
    """`[2, samples]`: the flow and its derivative by overlap-add, a frame at a time."""
    window, sums = hann(400), np.zeros((3, len(samples)))
    for start in range(0, len(samples) - 399, 79):
        flow, derivative = iaif_frame(samples[start : start + 400], window)
        sums[:, start : start + 400] += flow * window, derivative * window, window
    return sums[:2] / np.maximum(sums[2], 1e-12)


def qcp(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`[2, samples]`, as `iaif` gives, by weighted prediction of order 18 in frames of 32 ms."""
    speech = signal.sosfiltfilt(signal.butter(4, 40, "high", fs=16_000, output="sos"), samples)
    both = np.stack([signal.lfilter([1], [1, -0.99], speech), speech])
    pasts = np.lib.stride_tricks.sliding_window_view(np.diff(speech, prepend=[0] * 19), 19)[:, ::-1]
    window, sums = hann(512), np.zeros((3, len(samples)))
    for start in range(64, len(samples) - 511, 160):
        span = slice(start, start + 512)
        past = np.ascontiguousarray(pasts[span])
        moments = past.T @ (past * (window * weights[span])[:, None])
        gram = moments[1:, 1:] + 1e-6 * np.trace(moments[1:, 1:]) / 18 * np.eye(18)
        poles = np.roots(np.r_[1, np.linalg.solve(gram, -moments[0, 1:])])
        damped = np.abs(np.angle(poles)) < np.maximum(-np.log(np.abs(poles)), 0.04)
        tract = np.poly(np.where(damped & (poles.real > 0), 0, poles)).real
        tract /= max(tract.sum(), 1e-3)
        for total, x in zip(sums, both, strict=False):
            total[span] += window * np.convolve(x[start - 18 : start + 512], tract, "valid")
        sums[2, span] += window
    return sums[:2] / np.maximum(sums[2], 1e-12)


def lagged(frames: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
    """The thesis's y, `[frames, T]`, and a view of its X, `[frames, T, P]`."""
    views = np.lib.stride_tricks.sliding_window_view(frames[:, :-1], order, axis=1)
    return frames[:, order:], views[..., ::-1]


def literal_algorithm(
    frames: np.ndarray, atoms: np.ndarray, sparsity: float, passes: int
) -> tuple[np.ndarray, list[float]]:
    """Algorithm 1, frame by frame, with step 3 in closed form: the atoms and the objectives."""
    targets, views = lagged(frames, atoms.shape[1])
    atoms, excitations, objectives = atoms.copy(), np.zeros_like(targets), []
    for _ in range(passes):
        members = np.zeros(len(frames), int)
        for i, (y, x, w) in enumerate(zip(targets, views, excitations, strict=True)):
            members[i] = np.argmin(np.linalg.norm(y - w - atoms @ x.T.copy(), axis=1))
        for j in np.unique(members):
            own = np.flatnonzero(members == j)
            gram = sum(views[i].T @ views[i] for i in own)
            moment = sum(views[i].T @ (targets[i] - excitations[i]) for i in own)
            atoms[j] = np.linalg.solve(gram, moment)
        objectives.append(0.0)
        for i, (y, x) in enumerate(zip(targets, views, strict=True)):
            error = y - x @ atoms[members[i]]
            w = excitations[i] = error - np.clip(error, -sparsity / 2, sparsity / 2)
            objectives[-1] += np.sum((error - w) ** 2) + sparsity * np.abs(w).sum()
    return atoms, objectives


def vectorised_algorithm(
    frames: np.ndarray, lags: np.ndarray, atoms: np.ndarray, sparsity: float, passes: int
) -> np.ndarray:
    """Algorithm 1 over all frames at once. Like jaffect, it is given Toeplitz Gram matrices."""
    count, (size, order) = len(frames), atoms.shape
    targets, views = lagged(frames, order)
    # In this order the views run forwards in memory, which lets einsum use vector instructions.
    views, atoms, cleaned = views[..., ::-1].swapaxes(1, 2), atoms.copy(), targets
    places = linalg.toeplitz(np.arange(order))
    diagonals = np.eye(order, dtype="f")[places.ravel()]
    for _ in range(passes):
        terms = np.hstack([lags, np.einsum("npt,nt->np", views, cleaned)[:, ::-1]])
        quadratic = (atoms[:, :, None] * atoms[:, None]).reshape(size, -1) @ diagonals
        members = np.argmin(terms @ np.hstack([quadratic, -2 * atoms]).T, axis=1)
        ones = sparse.csr_array((np.ones(count, "f"), (members, np.arange(count))), (size, count))
        used, sums = np.unique(members), ones @ terms
        atoms[used] = np.linalg.solve(sums[used][:, places], sums[used, order:, None])[..., 0]
        predicted = np.einsum("npt,np->nt", views, atoms[members, ::-1].copy())
        cleaned = predicted + np.clip(targets - predicted, -sparsity / 2, sparsity / 2)
    return atoms
